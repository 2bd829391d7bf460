"""A night in a flaky lab: two pytest runs share eight SSH boards while agents, links and workers are killed."""

import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from fixtures.models import model_path
from hil.release.runs import load_runs
from tests.support.project import on_neutron, simulated
from tests.support.sshd import Sshd

CASES_PER_RUN = 105
MISHAPS = ["agent"] * 8 + ["link"] * 8 + ["worker"] * 4
CHECKS = ("ops_resolved", "delegation", "parity")
# The stand-in's fault, and the checks that must fail because of it.
KINDS = {"": (), "zeros": ("parity",), "segfault": CHECKS}
NOTE_WORKERS = """
import os, pathlib
def pytest_runtest_logstart():
    if "PYTEST_XDIST_WORKER" in os.environ:
        pathlib.Path("workers", str(os.getpid())).touch()
"""


def lay_out_lab(project, stack):
    folder = project.folder
    witness = folder / "witness.so"
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", witness, Path(__file__).with_name("witness.c")], check=True)
    servers, boards = [stack.enter_context(Sshd(folder / f".sshd{number}")) for number in range(8)], {}
    for number, server in enumerate(servers):
        # Board 6 has no room for any file.
        limit = "ulimit -f 0\n" if number == 6 else ""
        python = project.write(
            f"python{number}", f'#!/bin/sh\n: > "{folder}/agents/$$"\n{limit}exec {sys.executable} "$@"\n'
        )
        python.chmod(0o755)
        keys = {**server.board(f"evk{number}"), "python": python, "env": {"WITNESS": folder / f"witness{number}"}}
        boards[f"evk{number}"] = simulated("imx95", "neutron", timeouts={"boot_s": 20, "connect_s": 30}, **keys)
        boards[f"evk{number}"]["delegates"]["witness"] = {"path": str(witness)}
    servers[7].down()
    project.boards(**boards)
    project.write("../plugins/note_workers.py", NOTE_WORKERS)  # a hook of the project's own would force lockstep
    for name in ("agents", "workers"):
        (folder / name).mkdir()
    return servers[:6]


def write_suite(project, name, chance):
    cases, expected = {}, {}
    target = {
        "model": model_path("classifier_neutron"),
        "delegates": ["neutron", {"name": "witness", "optional": True}],
    }
    for number in range(CASES_PER_RUN):
        (fault,) = chance.choices(list(KINDS), [8, 1, 1])
        cases[f"{name}{number}"] = on_neutron(f"sleep=150,{fault}".rstrip(","), targets={"imx95": target})
        for check in CHECKS:
            expected[f"{name}{number}-imx95-{check}"] = "failed" if check in KINDS[fault] else "passed"
    project.write(f"test_{name}.yaml", {"version": 1, "cases": cases})
    return expected


def kill_one(folder, chance):
    """Of the processes that noted themselves in the folder, and still belong to this test."""
    for file in chance.sample(sorted(folder.iterdir()), len(list(folder.iterdir()))):
        file.unlink()
        with suppress(OSError):
            if os.fsencode(folder.parent) in Path(f"/proc/{file.name}/environ").read_bytes():
                os.kill(int(file.name), signal.SIGKILL)
                return True
    return False


def jobs_begun(project):
    return "".join(file.read_text() for file in project.folder.glob("witness?"))


def wreak_havoc(project, servers, runs, chance):
    """Paced by the jobs and not by the clock, so that a slow machine gets the same night."""
    done = Counter()
    for number, mishap in enumerate(chance.sample(MISHAPS, len(MISHAPS))):
        while len(jobs_begun(project)) < 12 + 8 * number and not all(run.done() for run in runs):
            time.sleep(0.05)
        if mishap == "link":
            chance.choice(servers).cut()
        done[mishap] += mishap == "link" or kill_one(project.folder / f"{mishap}s", chance)
    return done


@pytest.mark.slow
@pytest.mark.quiet
@pytest.mark.timeout(600)
def test_every_case_gets_one_right_verdict_and_no_board_is_double_booked(project):
    chance = random.Random(95)
    with ExitStack() as stack:
        servers = lay_out_lab(project, stack)
        expected = {name: write_suite(project, name, chance) for name in ("first", "second")}
        pool, runs = stack.enter_context(ThreadPoolExecutor()), {}
        for name in expected:
            options = (f"test_{name}.yaml", "-n", "4", "--hil-reports", name)
            env = {"CHAOS": str(project.folder), "PYTHONPATH": str(project.folder.parent / "plugins")}
            process = project.start("-p", "note_workers", *options, env=env, junit=f"{name}.xml")
            runs[name] = pool.submit(project.finish, process, 560, f"{name}.xml")
        mishaps = wreak_havoc(project, servers, runs.values(), chance)

    faults_met = []
    for name, run in runs.items():
        assert run.result().outcomes == expected[name], run.result()
        (record,) = load_runs([], project.folder / name)
        verdicts = [(entry.result.subject.name, entry.result.verdict.outcome + "ed") for entry in record.entries]
        assert sorted(verdicts) == sorted(expected[name].items())
        assert not {entry.result.board.name for entry in record.entries} & {"evk6", "evk7"}
        faults_met += [fault for entry in record.entries for fault in entry.result.lab_faults]
    assert mishaps == Counter(MISHAPS)
    assert any("lost in mid-job" in fault for fault in faults_met)
    assert jobs_begun(project).count(".") >= 2 * CASES_PER_RUN
    assert "X" not in jobs_begun(project)
