"""Whether a release may be signed: everything that the suites ask for passed on real hardware."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Literal

from hil.release.checkout import required_by_checkout
from hil.release.entry import board_title, hardware
from hil.release.merge import Release
from hil.release.staleness import stale
from hil.runner.result import Entry
from hil.suite import Subject

Reason = Literal[
    "fail", "expired", "lab-fault", "inconclusive", "missing", "simulated", "unidentified", "stale", "incomplete"
]
WORDS: dict[Reason, str] = {
    "fail": "failed",
    "expired": "expired as known failures",
    "lab-fault": "met a lab fault",
    "inconclusive": "inconclusive",
    "missing": "never ran",
    "simulated": "simulated",
    "unidentified": "from a board that did not confirm its SoC",
    "stale": "changed since tested",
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
    waived: tuple[tuple[Subject, str], ...] = ()  # checks that a suite skips, and why

    @property
    def remarks(self) -> list[Blocker]:
        """The blockers that no result's own verdict shows."""
        return [blocker for blocker in self.blockers if blocker.reason in ("expired", "stale", "incomplete")]

    @property
    def summary(self) -> str:
        """Such as "2 failed, 12 never ran"."""
        counts = Counter(blocker.reason for blocker in self.blockers)
        if not counts:
            return "everything that the suites ask for passed on real hardware, known failures aside"
        return ", ".join(f"{counts[reason]} {words}" for reason, words in WORDS.items() if counts[reason])


def judge(release: Release, suites: Sequence[Path] = (), today: date | None = None) -> Gate:
    """The suites are read again, so that one that no job collected is missed too."""
    asked = required_by_checkout(release, suites)
    missing = release.unanswered([*release.plan, *asked.subjects])
    blockers = [found for entry in release.entries if (found := _blocker(entry, today or date.today()))]
    blockers += [Blocker("missing", subject.name, "", f"{subject.suite} asks for it") for subject in missing]
    blockers += [Blocker("stale", name, "", why) for name, why in stale(release)]
    blockers += [Blocker("incomplete", name, "", why) for name, why in asked.unknown.items()]
    blockers += _incomplete(release)
    blockers.sort(key=lambda blocker: list(WORDS).index(blocker.reason))
    return Gate(tuple(blockers), tuple(missing), tuple(asked.waived))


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
