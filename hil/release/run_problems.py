"""Finds what went wrong in a run apart from its results, such as a collection error or a killed pytest.

A problem is reported until a later run makes up for it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from hil.release.entry import Run, SubjectKey, subject_key
from hil.release.staleness import Staleness
from hil.suite import Subject
from hil.text import count

_INTERRUPTED = 2  # pytest's exit status after Ctrl-C
# pytest's exit status when tests failed, and hil's when all of the failures were lab faults.
_SOME_FAILED = (1, 75)
_LEAVE_OUT = "delete the run's folder, or name the runs to gate"


@dataclass(frozen=True)
class RunProblem:
    reason: Literal["fail", "incomplete"]
    name: str
    message: str


@dataclass
class LaterRuns:
    """What the runs after a given run did. `merge` walks from the latest run back, and adds each run in turn."""

    staleness: Staleness
    exist: bool = False
    planned: set[SubjectKey] = field(default_factory=set)
    collected: set[str] = field(default_factory=set)  # Suites, and files of Python tests that were collected whole.
    items: set[str] = field(default_factory=set)  # Items that have results, or that passed without a board.
    answered: set[SubjectKey] = field(default_factory=set)

    def add(self, run: Run) -> None:
        header = run.header
        self.exist = True
        self.planned |= set(map(subject_key, header.plan))
        self.collected |= {*header.collected, *(name for name in header.sources if not name.endswith(".py"))}
        self.items |= {*header.account.passed, *(entry.item for entry in run.entries)}
        self.answered |= _answered(run)

    def collected_again(self, item: str) -> bool:
        """Whether a later run collected the item's file or something in its folder, or the file has been deleted."""
        path = item.partition("::")[0].strip(".")
        within = (name for name in self.collected if not path or f"{name}/".startswith(f"{path}/"))
        return self.exist and (self.staleness.is_deleted(path) or any(within))

    def have_dropped(self, run: Run, subject: Subject) -> bool:
        """Whether the project has stopped asking for a subject that `run` asked for."""
        if not self.exist or subject_key(subject) in self.planned:
            return False
        if self.staleness.is_deleted(subject.suite) or self.staleness.checkout.no_longer_asks_for(subject):
            return True
        # A Python test that is absent from a later run counts as dropped only if the code changed too, because the same
        # file may give other tests with another inventory.
        is_collected = subject.is_python and subject.suite in self.collected
        return is_collected and self.staleness.code_has_changed(run, subject.suite)


def run_problems(run: Run, later: LaterRuns) -> Iterator[RunProblem]:
    """Yield the run's open problems. A run must say how it ended, and its results must agree with that."""
    header, name = run.header, f"run {run.header.id}"
    for item in header.collection_errors:
        if not later.collected_again(item):
            yield RunProblem("incomplete", item, f"{name} could not collect it")
    for item in header.without_values:
        if not later.collected_again(item):
            yield RunProblem("incomplete", item, "its `parametrize` has no values, so it tested nothing")
    explained = {entry.item for entry in run.entries if not entry.good}.union(header.collection_errors)
    for item, message in header.account.failures.items():
        if item not in explained and not _is_cleared(item, run, later):
            remedy = f". If its cause has been mended, {_LEAVE_OUT}" if later.exist else ""
            yield RunProblem("fail", item, f"pytest reported in {name}: {message}{remedy}")
    if run.lost:
        lost = f"the results of {count(len(run.lost), 'test')} are lost, such as {run.lost[0]}"
        yield RunProblem("incomplete", name, f"{lost}. Run its tests again, and {_LEAVE_OUT}")
    is_made_up_for = later.exist and later.answered >= _answered(run)
    if not is_made_up_for and (problem := _bad_ending(run, later)):
        yield RunProblem("incomplete", name, problem)


def _answered(run: Run) -> set[SubjectKey]:
    return {subject_key(entry.result.subject) for entry in run.entries}


def _is_cleared(item: str, run: Run, later: LaterRuns) -> bool:
    """Whether later runs have cleared a failure that has no result, such as that of a unit test."""
    file, _, test = item.partition("::")
    if not later.exist or not test:
        return later.collected_again(item)
    staleness = later.staleness
    was, now = run.header.account.read.get("content", {}).get(file), staleness.checkout.hash_of(file)
    if staleness.is_deleted(file) or (was and now and was != now):
        return True
    # A suite's check fails without a result only if its worker died, which says nothing of the model.
    return item in later.items and (not file.endswith(".py") or staleness.code_has_changed(run, file))


def _bad_ending(run: Run, later: LaterRuns) -> str | None:
    """Return what is wrong with the way that pytest ended, or None if the results explain it."""
    account = run.header.account
    status = account.exit_status
    if status is None:
        return "it is still running, or was killed or ran out of disk. Run its tests again"
    if run.header.never_began:
        remedy = "Run the board tests again, or name the run folders to gate"
        return f"pytest ended with status {status} before it used a board. {remedy}"
    if status == _INTERRUPTED and not later.exist and not _answered(run) >= set(map(subject_key, run.header.plan)):
        return "it was interrupted, perhaps in a test that hung. Run it again"
    if status in (0, _INTERRUPTED) or (status in _SOME_FAILED and account.failures):
        return None
    return f"pytest ended with status {status}, which no test explains. Run its tests again"
