"""What went wrong in a run beside its results, for as long as no later run has made up for it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from hil.release.entry import Question, Run, question
from hil.release.staleness import Staleness
from hil.suite import Subject
from hil.text import count

_INTERRUPTED = 2  # This and the next are pytest's exit statuses.
_SOME_FAILED = (1, 75)
_LEAVE_OUT = "delete the run's folder, or name the runs to gate"


@dataclass(frozen=True)
class RunProblem:
    reason: Literal["fail", "incomplete"]
    name: str
    message: str


@dataclass
class LaterRuns:
    """What the runs after a given one did. It grows as they are gone through from the latest back."""

    staleness: Staleness
    exist: bool = False
    planned: set[Question] = field(default_factory=set)
    collected: set[str] = field(default_factory=set)  # Suites, and files of Python tests that were collected whole.
    items: set[str] = field(default_factory=set)  # Those that have results, or passed without a board.
    answered: set[Question] = field(default_factory=set)

    def add(self, run: Run) -> None:
        header = run.header
        self.exist = True
        self.planned |= set(map(question, header.plan))
        self.collected |= {*header.collected, *(name for name in header.sources if not name.endswith(".py"))}
        self.items |= {*header.account.passed, *(entry.item for entry in run.entries)}
        self.answered |= _answered(run)

    def looked_again(self, item: str) -> bool:
        """Whether they collected an item's file, or something in that folder, or found it gone."""
        path = item.partition("::")[0].strip(".")
        within = (name for name in self.collected if not path or f"{name}/".startswith(f"{path}/"))
        return self.exist and (self.staleness.is_deleted(path) or any(within))

    def have_dropped(self, run: Run, subject: Subject) -> bool:
        """Whether the project has stopped asking for something that the run asked for."""
        if not self.exist or question(subject) in self.planned:
            return False
        if self.staleness.is_deleted(subject.suite) or self.staleness.checkout.no_longer_asks_for(subject):
            return True
        # With another inventory, the same file may give other tests. So the code must have changed too.
        is_collected = subject.is_python and subject.suite in self.collected
        return is_collected and self.staleness.code_has_changed(run, subject.suite)


def run_problems(run: Run, later: LaterRuns) -> Iterator[RunProblem]:
    """A run counts only if it says how it ended, and its results agree with that."""
    header, name = run.header, f"run {run.header.id}"
    for item in header.collection_errors:
        if not later.looked_again(item):
            yield RunProblem("incomplete", item, f"{name} could not collect it")
    for item in header.without_values:
        if not later.looked_again(item):
            yield RunProblem("incomplete", item, "its `parametrize` has no values, so it tested nothing")
    explained = {entry.item for entry in run.entries if not entry.good}.union(header.collection_errors)
    for item, message in header.account.failures.items():
        if item not in explained and not _is_over(item, run, later):
            remedy = f". If its cause has been mended, {_LEAVE_OUT}" if later.exist else ""
            yield RunProblem("fail", item, f"pytest reported in {name}: {message}{remedy}")
    if run.lost:
        lost = f"the results of {count(len(run.lost), 'test')} are lost, such as {run.lost[0]}"
        yield RunProblem("incomplete", name, f"{lost}. Run its tests again, and {_LEAVE_OUT}")
    is_made_up_for = later.exist and later.answered >= _answered(run)
    if not is_made_up_for and (problem := _bad_ending(run, later)):
        yield RunProblem("incomplete", name, problem)


def _answered(run: Run) -> set[Question]:
    return {question(entry.result.subject) for entry in run.entries}


def _is_over(item: str, run: Run, later: LaterRuns) -> bool:
    """Of a failure that has no result, such as that of a unit test."""
    file, _, test = item.partition("::")
    if not later.exist or not test:
        return later.looked_again(item)
    staleness = later.staleness
    was, now = run.header.account.read.get("content", {}).get(file), staleness.checkout.hash_of(file)
    if staleness.is_deleted(file) or (was and now and was != now):
        return True
    # A suite's check fails without a result only if its worker died, which says nothing of the model.
    return item in later.items and (not file.endswith(".py") or staleness.code_has_changed(run, file))


def _bad_ending(run: Run, later: LaterRuns) -> str | None:
    account = run.header.account
    status = account.exit_status
    if status is None:
        return "it is still running, or was killed or ran out of disk. Run its tests again"
    if run.header.never_began:
        remedy = "Run the board tests again, or name the run folders to gate"
        return f"pytest ended with status {status} before it used a board. {remedy}"
    if status == _INTERRUPTED and not later.exist and not _answered(run) >= set(map(question, run.header.plan)):
        return "it was interrupted, perhaps in a test that hung. Run it again"
    if status in (0, _INTERRUPTED) or (status in _SOME_FAILED and account.failures):
        return None
    return f"pytest ended with status {status}, which no test explains. Run its tests again"
