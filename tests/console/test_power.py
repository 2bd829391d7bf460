import json
import socket
import threading
import time

import pytest

from hil.config import load
from hil.errors import LabFault, UsageError
from hil.lab.transports.power import cycle, switch
from hil.lab.transports.power.config import PowerConfig
from tests.support.web_relay import web_relay


def power(**keys):
    return PowerConfig(off_s=0, **keys)


def test_commands_run_off_then_on(tmp_path):
    log = tmp_path / "log"
    cycle(power(on=f"echo on >>{log}", off=f"echo off >>{log}"))
    assert log.read_text() == "off\non\n"


def test_ctrl_c_in_a_cycle_leaves_the_board_on(tmp_path, monkeypatch):
    def interrupt(seconds):
        if seconds == 77:
            raise KeyboardInterrupt

    monkeypatch.setattr(time, "sleep", interrupt)
    with pytest.raises(KeyboardInterrupt):
        cycle(PowerConfig(on=f"touch {tmp_path}/on", off="true", off_s=77))
    assert (tmp_path / "on").exists()


@pytest.mark.parametrize(
    ("command", "timeout_s", "message"),
    [("echo no hub >&2; exit 3", 60, "status 3: no hub"), ("sleep 600; true", 0.2, "within 0.2 s")],
)
def test_a_command_that_fails_is_a_lab_fault(command, timeout_s, message):
    with pytest.raises(LabFault, match=f"cannot switch the power on: .*{message}"):
        switch(power(on=command, off="true", timeout_s=timeout_s), "on")


def test_a_relay_gets_its_method_body_and_login():
    with web_relay() as relay:
        url = f"{relay.url}/relay?id=1"
        keys = {"method": "PUT", "on_body": "1", "off_body": "0", "user": "lab", "password": "relay-secret"}
        cycle(power(http={"on": url, "off": url, **keys}))
    assert relay.requests == [("PUT", "/relay?id=1", body, "Basic bGFiOnJlbGF5LXNlY3JldA==") for body in "01"]


@pytest.mark.parametrize("status", [302, 401, 500])
def test_a_relay_that_refuses_is_a_lab_fault_that_shows_no_query(status):
    with web_relay(status) as relay, pytest.raises(LabFault, match=f"answered {status}") as fault:
        switch(power(http={"on": f"{relay.url}/on?key=hidden", "off": relay.url}), "on")
    assert "hidden" not in str(fault.value)


def test_qemu_that_refuses_is_a_lab_fault():
    def serve():
        with server.accept()[0] as link, link.makefile("rw") as qmp:
            print('{"QMP": {}}', file=qmp, flush=True)
            for line in qmp:
                refuse = json.loads(line)["execute"] == "cont"
                print(
                    '{"event": "STOP"}',
                    '{"error": "busy"}' if refuse else '{"return": {}}',
                    sep="\n",
                    file=qmp,
                    flush=True,
                )

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        with pytest.raises(LabFault, match="QEMU refused `cont`: busy"):
            switch(power(qemu=f"127.0.0.1:{server.getsockname()[1]}"), "on")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("on: a", "both `on` and `off`"),
        ("{on: a, off: b, qemu: 'lab.example:1'}", "either"),
        ("qemu: lab.example", "HOST:PORT"),
        ("http: {on: 'file:///on', off: 'http://relay.example'}", "starts with http"),
        ("http: {on: 'http://a:hunter2@relay.example', off: 'http://relay.example'}", "not in the URL"),
    ],
)
def test_bad_settings_name_the_line_and_the_fix(tmp_path, text, message):
    (path := tmp_path / "power.yaml").write_text(text)
    with pytest.raises(UsageError, match=f"power.yaml:1: .*{message}") as error:
        load(path, PowerConfig)
    assert "hunter2" not in str(error.value)
