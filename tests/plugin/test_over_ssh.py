"""Whole runs against a real OpenSSH server."""

import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from fixtures import standins
from hil.release.runs import load_runs
from tests.support.project import on_host, on_neutron, simulated
from tests.support.sshd import Sshd, make_key
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def sshd(tmp_path):
    with Sshd(tmp_path / "sshd") as server:
        yield server


def recorded(project):
    return [entry.result for entry in load_runs([], project.folder / "reports")[0].entries]


def processes_of(project):
    found = []
    for environ in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            found += [environ.parent.name] if f"OWNER={project.folder}".encode() in environ.read_bytes() else []
    return found


def has_loaded_the_delegate(pid):
    with suppress(OSError):
        return f"/{standins.build('neutron').name}" in Path(f"/proc/{pid}/maps").read_text()


def test_auto_starts_a_worker_for_each_board_and_keeps_a_cases_checks_together(project, sshd):
    boards = {name: simulated("imx95", "neutron", **sshd.board(name)) for name in ("a", "b", "c")}
    project.boards(**boards, host={"soc": "host", "local": True})
    project.suite(**{f"net{number}": on_neutron("sleep=100") for number in range(9)}, other=on_host())
    run = project.pytest("-m", "imx95", "-n", "auto")
    assert (run.status, len(run.outcomes)) == (0, 27), run
    assert "3 workers" in run.output
    placed = {(result.subject.case, result.board.name) for result in recorded(project)}
    assert (len(placed), {board for _, board in placed}) == (9, set(boards))


def test_a_wrong_key_gives_one_message_that_names_the_board(project, sshd, tmp_path):
    entry = sshd.board("a")
    entry["ssh"]["key"] = make_key(tmp_path / "wrong")
    project.boards(locked={"soc": "host", **entry})
    project.suite(net=on_host())
    run = project.pytest()
    assert (run.status, set(run.outcomes.values())) == (75, {"error"}), run
    assert run.messages["net-host-parity"].count("board 'locked'") == 1
    assert "Traceback" not in run.output


@pytest.mark.parametrize(
    ("stop", "options"),
    [
        (signal.SIGINT, ()),
        (signal.SIGTERM, ()),
        (signal.SIGINT, ("-n", "1")),
        pytest.param(signal.SIGTERM, ("-n", "1"), marks=pytest.mark.exhaustive),
    ],
    ids=["ctrl-c", "cancelled", "ctrl-c-xdist", "cancelled-xdist"],
)
def test_a_stopped_run_keeps_its_results_and_leaves_nothing_behind(project, sshd, stop, options):
    owner = {"OWNER": str(project.folder)}
    project.boards(evk=simulated("imx95", "neutron", env=owner, **sshd.board("evk")))
    project.suite(done=on_neutron(expect={"latency": None}), stuck=on_neutron("hang"))
    process = project.start(*options, env=owner)
    wait_until(lambda: sum(file.read_text().count('"entry"') for file in project.folder.glob("reports/*/*.jsonl")) >= 4)
    wait_until(lambda: any(map(has_loaded_the_delegate, processes_of(project))))
    # A terminal signals the whole group, while a CI runner may signal only the process that it started.
    (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
    run = project.finish(process, timeout=40)
    assert run.status == pytest.ExitCode.INTERRUPTED, run
    assert [result.subject.case for result in recorded(project)] == ["done"] * 4
    wait_until(lambda: not processes_of(project), timeout_s=15)
    assert project.pytest("-k", "done and parity", "--hil-queue-timeout", "10").status == 0
