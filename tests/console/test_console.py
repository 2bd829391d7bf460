"""The console on a pseudo-terminal, a socket and RFC 2217. tests/virtual_board has a real getty and kernel."""

import os
import re
import select
import socket
import subprocess
import threading
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest
import serial.rfc2217
from serial.urlhandler import protocol_loop

from hil.errors import LabFault
from hil.lab.transports.console import Console, SerialConfig, capture
from tests.support.waiting import wait_until

GETTY = r"""
trap : INT
while [ "$FIRST" = loader ] && printf 'u-boot=> ' && { read -r line; [ "$line" != boot ]; }; do :; done
while :; do
    printf '\nboard login: '; read -r user
    [ -z "$user" ] && [ "$FIRST" = twice ] && printf '\nboard login: ' && sleep 0.5
    [ "$user" ] || continue
    [ "$FIRST" = twice ] && sleep 0.5
    printf 'Password: '; read -r password
    [ "$user:$password" = root:open-sesame ] && break
    echo 'Login incorrect'
done
echo 'Last login: today'
PS1='\[\e[1m\]# \[\e[0m\]' exec bash --norc -i
"""


@contextmanager
def opened(url, **keys):
    with closing(Console(SerialConfig(url=url, **keys))) as console:
        console.open()
        yield console


@pytest.fixture
def terminal():
    board_end, host_end = os.openpty()
    yield SimpleNamespace(board_end=board_end, device=os.ttyname(host_end))
    os.close(board_end)
    os.close(host_end)


@contextmanager
def getty(first="login"):
    """The device of a null-modem cable to a login prompt and a real shell."""
    (near, device), (far, tty) = os.openpty(), os.openpty()
    env = {"PATH": os.defpath, "FIRST": first, "HISTFILE": ""}
    processes = [
        subprocess.Popen(["setsid", "--ctty", "sh", "-c", GETTY], stdin=tty, stdout=tty, stderr=tty, env=env),
        subprocess.Popen(["cat"], stdin=near, stdout=far),
    ]
    try:
        assert select.select([far], [], [], 60)[0]  # until its first prompt, Ctrl-C would end the script for good
        with serial.Serial(os.ttyname(device)):  # raw from the start, or the device would echo to the board
            processes.append(subprocess.Popen(["cat"], stdin=far, stdout=near))
        yield os.ttyname(device)
    finally:
        for process in processes:
            process.kill()
            process.wait()
        for descriptor in (near, device, far, tty):
            os.close(descriptor)


def test_each_mark_gets_its_own_slice(terminal):
    with opened(terminal.device) as console:
        os.write(terminal.board_end, b"\x1b[1mfirst\x1b[0m\r\n")
        wait_until(lambda: console.since(0) == "first\n")
        mark = console.mark()
        os.write(terminal.board_end, b"noise \xff\0 caf\xc3")
        wait_until(lambda: "caf" in console.since(mark))
        os.write(terminal.board_end, b"\xa9\r\n")
        wait_until(lambda: console.since(mark) == "noise \ufffd caf\xe9\n")


def test_marks_outlive_old_text_and_reopening(terminal, monkeypatch):
    monkeypatch.setattr(capture, "KEPT_CHARACTERS", 10)
    with opened(terminal.device) as console:
        os.write(terminal.board_end, b"x" * 50)
        wait_until(lambda: console.mark() == 50)
        console.close()
        console.open()
        os.write(terminal.board_end, b"new")
        wait_until(lambda: console.since(50) == "new")
        assert console.since(0) == "xxxxxxxnew"


def test_a_fatal_line_outlives_a_flood(terminal, monkeypatch):
    monkeypatch.setattr(capture, "KEPT_CHARACTERS", 100)
    alarms, flood = "WARNING: Microcode version mismatch!\n[ 9.1] BUG: soft lockup - CPU#0\n", "frame done\n" * 30
    with opened(terminal.device) as console:
        for _job in range(2):
            mark = console.mark()
            end = mark + os.write(terminal.board_end, (flood + alarms + flood).encode())
            wait_until(lambda end=end: console.mark() == end)
            assert console.since(mark) == alarms + "frame done\n" * 9
            assert console.since(console.mark() - len(flood)) == "frame done\n" * 9


def test_a_device_has_one_reader(terminal):
    with opened(terminal.device), pytest.raises(LabFault, match="no terminal program holds the port"):
        Console(SerialConfig(url=terminal.device)).open()


@pytest.mark.parametrize("url", ["/dev/no-such-tty", "loop://?no-such-option"])
def test_a_port_that_cannot_be_opened_is_a_lab_fault(url):
    with pytest.raises(LabFault, match=re.escape(f"cannot open the console {url}")):
        Console(SerialConfig(url=url)).open()


def test_a_misspelt_kind_of_url_is_refused_at_once():
    with pytest.raises(ValueError, match="no such kind of URL"):
        SerialConfig(url="sockt://127.0.0.1:4001")


def test_capture_resumes_when_a_dropped_port_comes_back():
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        opened(f"socket://127.0.0.1:{server.getsockname()[1]}") as console,
    ):
        with server.accept()[0] as link:
            link.sendall(b"last words\n")
        with server.accept()[0] as link:
            wait_until(lambda: link.sendall(b"U-Boot\n") or console.since(0).startswith("last words\nU-Boot\n"))


@pytest.mark.filterwarnings("ignore::DeprecationWarning:serial")
def test_rfc2217_sets_the_baud_rate_and_is_captured():
    def serve():
        with server.accept()[0] as link:
            manager = serial.rfc2217.PortManager(uart, SimpleNamespace(write=link.sendall))
            links.append(link)
            while data := link.recv(1024):
                list(manager.filter(data))

    links, uart = [], serial.serial_for_url("loop://")
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        with opened(f"rfc2217://127.0.0.1:{server.getsockname()[1]}?timeout=30", baud=57600) as console:
            links[0].sendall(b"hello\n")
            wait_until(lambda: console.since(0) == "hello\n")
            assert uart.baudrate == 57600


@pytest.mark.parametrize("first", ["login", "loader"])
def test_commands_run_after_logging_in(first):
    with getty(first) as device, opened(device, password="open-sesame") as console:
        result = console.run("echo \"it's\" $((6 * 7)); echo '# '; exit 3", 60)
        assert (result.returncode, result.output) == (3, "it's 42\n# \n")
        assert "open-sesame" not in console.since(0)


def test_a_command_that_hangs_costs_only_itself():
    with getty() as device, opened(device, password="open-sesame") as console:
        console.run("true", 60)
        with pytest.raises(LabFault, match=r"did not finish|no shell prompt"):
            console.run("sleep 600", 1.5)
        assert console.run("echo next", 60).output == "next\n"


def test_a_slow_board_is_not_given_the_name_as_its_password():
    """Ctrl-C and the empty line each get a prompt, and the second comes after the name has been typed."""
    with getty("twice") as device, opened(device, password="open-sesame") as console:
        assert console.run("echo in", 60).output == "in\n"


def test_a_wrong_password_says_so():
    with (
        getty() as device,
        opened(device, password="wrong") as console,
        pytest.raises(LabFault, match="refused the login of root"),
    ):
        console.run("true", 60)


def test_a_silent_console_is_a_lab_fault(terminal):
    with opened(terminal.device) as console, pytest.raises(LabFault, match="no shell prompt"):
        console.run("true", 0.2)


@pytest.mark.parametrize("obeys", [True, False])
def test_a_board_without_a_shell_is_rebooted_with_sysrq(monkeypatch, obeys):
    class Kernel(protocol_loop.Serial):
        after_break = False

        def send_break(self):
            self.after_break = True

        def write(self, data):
            if obeys and self.after_break and data == b"b":
                super().write(b"sysrq: Resetting\r\nU-Boot 2024.04\r\nboard login: ")

    monkeypatch.setattr(serial, "serial_for_url", lambda url, *_, **keys: Kernel(url, **keys))
    monkeypatch.setattr("hil.lab.transports.console.console._ANSWER_S", 2 if obeys else 0.1)
    with opened("loop://") as console:
        if obeys:
            console.reboot(60)
            assert console.since(0).endswith("login: ")
        else:
            with pytest.raises(LabFault, match="neither a shell that may reboot nor SysRq"):
                console.reboot(60)
