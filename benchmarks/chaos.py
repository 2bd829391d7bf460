"""A night in a flaky lab: two pytest runs share eight SSH boards while agents, links and workers are killed.

Of the boards, one is switched off and one has a full disk. A fifth of the cases must fail, each in a known way.
"""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.rows import Row, at_most, figure
from fixtures.models import model_path
from hil.release.runs import load_runs
from tests.support.project import Project, on_neutron, simulated
from tests.support.sshd import Sshd

CHECKS = ("ops_resolved", "delegation", "parity")
MISHAPS = ["agent"] * 40 + ["link"] * 40 + ["worker"] * 4  # in each round
# The stand-in's fault, and the checks that must fail because of it.
_FAULTS = {"": (), "zeros": ("parity",), "segfault": CHECKS}
_RUNS = ("first", "second")
_HEALTHY_BOARDS = 6
_ROUND_TIMEOUT_S = 3600


@dataclass
class Night:
    cases: int = 0
    lost: list[str] = field(default_factory=list)  # items that JUnit or the record lacks
    wrong: list[str] = field(default_factory=list)  # items with another verdict than they deserve, or with two
    mishaps: Counter[str] = field(default_factory=Counter)
    jobs_cut_off: int = 0
    jobs_begun: int = 0
    double_booked: int = 0


def measure(small: bool = False) -> list[Row]:
    with tempfile.TemporaryDirectory(prefix="hil-benchmark-", ignore_cleanup_errors=True) as folder:
        night = survive(Path(folder), 1 if small else 4, 50 if small else 1250, invoke_ms=10, mishaps=MISHAPS)
    for problem in (*night.lost, *night.wrong):
        print(problem, file=sys.stderr)
    return [
        figure("Cases run", night.cases, "cases"),
        figure("Agents, links and workers killed", night.mishaps.total(), "times"),
        figure("Jobs cut off and run again", night.jobs_cut_off, "jobs"),
        at_most("Verdicts lost", len(night.lost), "items", 0),
        at_most("Verdicts wrong", len(night.wrong), "items", 0),
        at_most("Boards double-booked", night.double_booked, "times", 0),
    ]


def survive(folder: Path, rounds: int, cases_per_run: int, invoke_ms: int, mishaps: Sequence[str]) -> Night:
    """Rounds keep the suites short, since each worker that replaces a killed one collects its whole suite again."""
    project, chance, night = Project(folder), random.Random(95), Night()
    env = {"HIL_STATE_DIR": f"{folder}/.state", "HIL_CACHE_DIR": f"{folder}/.cache", "CHAOS": str(folder)}
    with ExitStack() as stack:
        servers = _lay_out_lab(project, stack)
        pool = stack.enter_context(ThreadPoolExecutor())
        stack.callback(project.close)
        for number in range(rounds):
            names = [f"{run}{number}" for run in _RUNS]
            expected = [_write_suite(project, name, cases_per_run, invoke_ms, chance) for name in names]
            runs = []
            for name in names:
                process = project.start(f"test_{name}.yaml", "-n4", "--hil-reports", name, env=env, junit=f"{name}.xml")
                runs.append(pool.submit(project.finish, process, _ROUND_TIMEOUT_S, f"{name}.xml"))
            night.mishaps += _wreak_havoc(folder, servers, runs, 2 * cases_per_run, mishaps, chance)
            for name, deserved, run in zip(names, expected, runs, strict=True):
                _tally(night, deserved, run.result(), folder / name)
    night.jobs_begun, night.double_booked = _witnessed(folder).count("."), _witnessed(folder).count("X")
    return night


def _lay_out_lab(project: Project, stack: ExitStack) -> list[Sshd]:
    folder, boards = project.folder, {}
    witness = folder / "witness.so"
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", witness, Path(__file__).with_name("witness.c")], check=True)
    servers = [stack.enter_context(Sshd(folder / f".sshd{number}")) for number in range(_HEALTHY_BOARDS + 2)]
    for number, server in enumerate(servers):
        full_disk = "ulimit -f 0\n" if number == _HEALTHY_BOARDS else ""
        script = f'#!/bin/sh\n: > "{folder}/agents/$$"\n{full_disk}exec {sys.executable} "$@"\n'
        (python := project.write(f"python{number}", script)).chmod(0o755)
        keys = {**server.board(f"evk{number}"), "python": python, "env": {"WITNESS": folder / f"witness{number}"}}
        boards[f"evk{number}"] = simulated("imx95", "neutron", timeouts={"boot_s": 20, "connect_s": 30}, **keys)
        boards[f"evk{number}"]["delegates"]["witness"] = {"path": str(witness)}
    servers[-1].down()
    project.boards(**boards)
    (folder / "agents").mkdir()
    return servers[:_HEALTHY_BOARDS]


def _write_suite(project: Project, name: str, size: int, invoke_ms: int, chance: random.Random) -> dict[str, str]:
    """Returns the outcome that each item deserves."""
    delegates = ["neutron", {"name": "witness", "optional": True}]
    defaults = on_neutron(targets={"imx95": {"model": model_path("classifier_neutron"), "delegates": delegates}})
    faults = {f"{name}n{number}": chance.choices(list(_FAULTS), [8, 1, 1])[0] for number in range(size)}
    cases = {
        case: {"env": {"STANDIN_FAULT": f"sleep={invoke_ms},{fault}".rstrip(",")}} for case, fault in faults.items()
    }
    project.write(f"test_{name}.yaml", {"version": 1, "defaults": defaults, "cases": cases})
    return {
        f"{case}-imx95-{check}": "failed" if check in _FAULTS[fault] else "passed"
        for case, fault in faults.items()
        for check in CHECKS
    }


def _wreak_havoc(
    folder: Path,
    servers: Sequence[Sshd],
    runs: Sequence[Future[Any]],
    jobs: int,
    mishaps: Sequence[str],
    chance: random.Random,
) -> Counter[str]:
    """The mishaps are paced by the jobs and not by the clock, so that a slow machine gets the same night."""
    done: Counter[str] = Counter()
    before = len(_witnessed(folder))
    for number, mishap in enumerate(chance.sample(mishaps, len(mishaps)), 1):
        while not all(run.done() for run in runs):
            is_due = len(_witnessed(folder)) - before >= 0.8 * jobs * number / len(mishaps)
            if is_due and _cause(mishap, folder, servers, chance):
                done[mishap] += 1
                break
            time.sleep(0.05)
    return done


def _cause(mishap: str, folder: Path, servers: Sequence[Sshd], chance: random.Random) -> bool:
    if mishap == "link":
        chance.choice(servers).cut()
        return True
    pids = [int(file.name) for file in (folder / "agents").iterdir()] if mishap == "agent" else _lease_holders(folder)
    for pid in chance.sample(victims := sorted(pids), len(victims)):
        with suppress(OSError):
            if os.fsencode(folder) in Path(f"/proc/{pid}/environ").read_bytes():  # or the number has been reused
                os.kill(pid, signal.SIGKILL)
                return True
    return False


def _lease_holders(folder: Path) -> Iterable[int]:
    for lease in folder.glob(".state/leases.*/*"):
        with suppress(ValueError):
            yield json.loads(lease.read_text())["pid"]


def _witnessed(folder: Path) -> str:
    """A dot for each job that had its board to itself, and an X for each that did not."""
    return "".join(file.read_text() for file in folder.glob("witness?"))


def _tally(night: Night, deserved: dict[str, str], run: Any, reports: Path) -> None:
    (record,) = load_runs([], reports)
    recorded: dict[str, list[str]] = {item: [] for item in deserved}
    for result in (entry.result for entry in record.entries):
        is_healthy = result.board and int(result.board.name.removeprefix("evk")) < _HEALTHY_BOARDS
        recorded[result.subject.name].append(f"{result.verdict.outcome}ed" if is_healthy else result.verdict.summary)
        night.jobs_cut_off += result.subject.check == CHECKS[0] and "lost in mid-job" in " ".join(result.lab_faults)
    night.cases += len(deserved) // len(CHECKS)
    for item, outcome in deserved.items():
        account = f"{item}: deserved {outcome}; JUnit has {run.outcomes.get(item)}, and the record {recorded[item]}"
        if item not in run.outcomes or not recorded[item]:
            night.lost.append(account)
        elif [run.outcomes[item], *recorded[item]] != [outcome] * 2:
            night.wrong.append(account)
