"""Finds the board that a test last failed on, since a rerun on a healthy sibling would hide that board's fault."""

from collections.abc import Iterator
from pathlib import Path

from hil.release.runs import latest_runs
from hil.runner.result import Entry
from hil.suite import Target

_MOST_RUNS = 20  # Without a limit, a test that never failed would have every record read, and they are large.


def standing_failures(reports: Path) -> Iterator[Entry]:
    """Yield the failures that their own board has not passed since, latest first. A sibling's pass does not count."""
    mended: set[tuple[str, str]] = set()
    for run in latest_runs(reports, _MOST_RUNS):
        failures = [entry for entry in run.entries if entry.board and entry.result.verdict.outcome == "fail"]
        yield from (entry for entry in failures if (entry.item, entry.board) not in mended)
        mended |= {(entry.item, entry.board) for entry in run.entries if entry.state == "pass"}


def failed_on(reports: Path, target: Target, name: str) -> list[str]:
    """Return the boards that a target failed on. Those that failed the test called `name` come first."""
    suite = target.document.path.absolute() if target.document.path else Path()
    failures = [
        (subject.name != name, entry.board)
        for entry in standing_failures(reports)
        if ((subject := entry.result.subject).case, subject.target) == (target.case, target.name)
        and suite.as_posix().endswith("/" + subject.suite.rpartition("../")[2])
    ]
    return [board for _, board in sorted(failures, key=lambda failure: failure[0])]
