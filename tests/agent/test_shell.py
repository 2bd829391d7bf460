"""Commands and files of the user's own, on each kind of board."""

import os
import signal
import subprocess
import sys

import pytest

from fixtures import standins
from hil.errors import LabFault, UsageError
from hil.lab.health.known_good import known_good_job
from hil.protocol.files import Blob
from tests.lab.helpers import agent_pid, controller, eventually, faulty_job, is_running, open_lab, write_inventory

DAEMON = "env -i setsid sh -c 'sleep 300 & echo $!' 2>/dev/null | head -1"


def test_output_comes_as_bytes_on_request_and_is_never_cut(session):
    assert session.shell(r"printf '\377\000\r\n'", text=False).stdout == b"\xff\0\r\n"
    with pytest.raises(UsageError, match="limit of 16 MiB"):
        session.shell("head -c 17000000 /dev/zero", text=False)


def test_get_copies_a_file_whole_or_leaves_the_old_one(session, tmp_path):
    (remote := tmp_path / "a $(b).bin").write_bytes(data := os.urandom(700_000))
    session.get(str(remote), local := tmp_path / "new/got")
    os.mkfifo(tmp_path / "pipe")
    for wrong, reason in ((tmp_path / "none", "No such file"), (tmp_path, "regular"), (tmp_path / "pipe", "regular")):
        with pytest.raises(UsageError, match=reason):
            session.get(str(wrong), local)
    assert (local.read_bytes(), os.listdir(local.parent)) == (data, ["got"])


def test_a_pushed_program_runs_under_its_own_name(session, tmp_path):
    (tmp_path / "app").write_text('#!/bin/sh\nbasename "$0"\n')
    assert session.shell(session.path_of(Blob.of_file(tmp_path / "app"))).stdout == "app\n"


def test_a_daemon_lasts_as_long_as_the_lease(resident):
    lab, board = resident
    with lab.lease([board], "a test") as session:
        daemon = int(session.shell(DAEMON).stdout)
        assert session.shell(f"kill -0 {daemon}").returncode == 0
    eventually(lambda: not is_running(daemon))


def test_a_service_is_kept_on_request(resident):
    lab, board = resident
    with lab.lease([board], "a test") as session:
        service = int(session.shell(DAEMON.replace("env -i", "HIL_STARTED_BY=me")).stdout)
        eventually(lambda: b"300" in session.shell(f"grep -a ^sleep /proc/{service}/cmdline", text=False).stdout)
        daemon = int(session.shell(DAEMON).stdout)
    eventually(lambda: not is_running(daemon))
    assert is_running(service)
    os.kill(service, signal.SIGKILL)


def test_a_daemon_ends_with_its_controller(tmp_path):
    code = f"print(session.shell({DAEMON!r}).stdout, flush=True); sys.stdin.read()"
    with controller(write_inventory(tmp_path, a={}), code) as (other, _):
        daemon = int(other.stdout.readline())
    eventually(lambda: not is_running(daemon))


def test_the_daemon_of_a_killed_agent_is_ended_by_the_next(tmp_path):
    with open_lab(tmp_path, a={}) as (lab, board), lab.lease([board], "a test") as session:
        daemon, agent = int(session.shell(DAEMON).stdout), agent_pid(session)
        os.kill(agent, signal.SIGKILL)
        eventually(lambda: not is_running(agent))
        session.shell("true")
        eventually(lambda: not is_running(daemon))


def test_a_noexec_workdir_is_a_lab_fault_only_for_jobs_that_push_a_library(tmp_path):
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True, timeout=30).returncode:
        pytest.skip("this kernel gives no private mount namespace")
    (workdir := tmp_path / "noexec").mkdir()
    (python := tmp_path / "python").write_text(
        f"#!/bin/sh\nexec unshare -rm sh -c 'mount -t tmpfs -o noexec none {workdir} && "
        f'exec {sys.executable} "$@"\' sh "$@"\n'
    )
    python.chmod(0o755)
    pushed = {"npu": {"path": {"push": str(standins.build("vx"))}}}
    with open_lab(tmp_path, a={"python": str(python), "workdir": str(workdir), "delegates": pushed}) as (lab, board):
        with pytest.raises(LabFault, match=r"is mounted noexec.*Set 'workdir'"), lab.lease([board], "a") as session:
            session.run(faulty_job(board, ""))
        with lab.lease([board], "b") as session:
            assert session.run(known_good_job(board)).status == "ok"
