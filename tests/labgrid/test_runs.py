"""Real pytest runs on a board that labgrid hands out."""

import os
import signal

import pytest

from tests.support.labgrid import Coordinator
from tests.support.project import Project, on_host
from tests.support.sshd import Sshd
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]

WAITS = """
import pathlib, time, pytest

@pytest.mark.host
def test_waits(board):
    pathlib.Path("waiting").touch()
    time.sleep(600)
"""


def test_a_run_reaches_the_place_over_ssh_and_ctrl_c_leaves_nothing_behind(tmp_path):
    with Sshd(tmp_path / "sshd") as server:
        service = {"address": "127.0.0.1", "port": server.port, "username": server.user}
        with Coordinator(tmp_path, {"a": {"NetworkService": service}}) as coordinator:
            keys = server.board("a")
            login = {key: value for key, value in keys.pop("ssh").items() if key in ("key", "known_hosts")}
            route = {"tags": {"slot": "a"}, "coordinator": coordinator.address, "client": coordinator.client}
            project = Project(tmp_path / "project")
            project.boards(slot={"soc": "host", "labgrid": {**route, "ssh": login}, **keys})
            project.suite(own=on_host())
            project.write("test_waits.py", WAITS)

            process = project.start()
            wait_until(lambda: (project.folder / "waiting").exists() or process.poll() is not None, 300)
            holders = coordinator.holders()
            os.killpg(process.pid, signal.SIGINT)
            run = project.finish(process)

            assert [run.outcomes[f"own-host-{check}"] for check in ("delegation", "parity")] == ["passed"] * 2, run
            assert holders["a"].startswith(f"hil-{process.pid}-")
            assert (coordinator.holders(), coordinator.call("reservations")) == ({}, "")
