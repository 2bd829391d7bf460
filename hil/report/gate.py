"""Whether a release may be signed: everything that the suites ask for passed on real hardware."""

import glob
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Literal

from hil.errors import UsageError
from hil.report.entry import Entry, board_title, hardware
from hil.report.release import Release
from hil.runner.result import Subject
from hil.suite import find_suites, load_suite

Reason = Literal["fail", "expired", "lab-fault", "inconclusive", "missing", "simulated", "unidentified", "incomplete"]
WORDS: dict[Reason, str] = {
    "fail": "failed",
    "expired": "expired as known failures",
    "lab-fault": "met a lab fault",
    "inconclusive": "inconclusive",
    "missing": "never ran",
    "simulated": "simulated",
    "unidentified": "from a board that did not confirm its SoC",
    "incomplete": "incomplete",
}


@dataclass(frozen=True)
class Blocker:
    reason: Reason
    name: str
    board: str
    message: str


@dataclass(frozen=True)
class Gate:
    blockers: tuple[Blocker, ...]
    missing: tuple[Subject, ...]

    @property
    def summary(self) -> str:
        """Such as "2 failed, 12 never ran"."""
        counts = Counter(blocker.reason for blocker in self.blockers)
        if not counts:
            return "everything that the suites ask for passed on real hardware, known failures aside"
        return ", ".join(f"{counts[reason]} {words}" for reason, words in WORDS.items() if counts[reason])


def judge(release: Release, suites: Sequence[Path] = (), today: date | None = None) -> Gate:
    """The suites are read again, so that one that no job collected is missed too."""
    on_disk, unreadable = _asked_on_disk(release, suites)
    missing = release.unanswered([*release.plan, *on_disk])
    blockers = [found for entry in release.entries if (found := _blocker(entry, today or date.today()))]
    blockers += [Blocker("missing", subject.name, "", f"{subject.suite} asks for it") for subject in missing]
    blockers += [*unreadable, *_incomplete(release)]
    return Gate(tuple(sorted(blockers, key=lambda blocker: list(WORDS).index(blocker.reason))), tuple(missing))


def _blocker(entry: Entry, today: date) -> Blocker | None:
    result = entry.result
    name, board, kind = result.subject.name, board_title(result.board), hardware(result.board)
    if entry.state in ("fail", "lab-fault", "inconclusive"):
        return Blocker(result.verdict.outcome, name, board, result.verdict.summary)  # type: ignore[arg-type]
    if entry.state == "known-failure" and result.known_until and result.known_until < today.isoformat():
        return Blocker("expired", name, board, f"a known failure only until {result.known_until}")
    if kind == "simulated":
        return Blocker("simulated", name, board, "says nothing about real hardware")
    if kind != "real":
        return Blocker("unidentified", name, board, f"nothing confirms that it ran on {result.subject.soc}")
    return None


def _incomplete(release: Release) -> Iterator[Blocker]:
    for header in (run.header for run in release.runs):
        for name in header.collection_errors:
            yield Blocker("incomplete", name, "", f"run {header.id} could not collect it")
        if header.each_board and header.finished is None:
            yield Blocker("incomplete", f"run {header.id}", "", "it was cut short, perhaps before some boards had run")
    if not release.kept and not release.plan:
        yield Blocker("incomplete", "the release", "", "it has no results")


def _asked_on_disk(release: Release, given: Sequence[Path]) -> tuple[list[Subject], list[Blocker]]:
    root = release.root
    for path in given:
        if not find_suites([path]):
            raise UsageError(f"--suites: there is no suite in {path}. Name a test_*.yaml file or a folder of them.")
    patterns = {pattern for run in release.runs for pattern in run.header.suite_paths}
    paths = [path.absolute() for path in given] or [path for pattern in patterns for path in _expand(root, pattern)]
    subjects, unreadable = [], []
    found = find_suites(paths)
    for path in found:
        try:
            subjects += load_suite(path).subjects(root)
        except UsageError as error:
            unreadable.append(Blocker("incomplete", path.name, "", str(error)))
    if not found and patterns and any(not subject.suite.endswith(".py") for subject in release.plan):
        remedy = "Run this in the project's checkout, or give --suites"
        unreadable.append(Blocker("incomplete", "the suites", "", f"none is in {root} to hold the runs to. {remedy}"))
    return subjects, unreadable


def _expand(root: Path, pattern: str) -> list[Path]:
    """pytest's `testpaths` may be globs."""
    return [Path(root, found) for found in glob.glob(pattern, root_dir=root, recursive=True)]
