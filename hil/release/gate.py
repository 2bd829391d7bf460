"""Decides whether a release may be signed: everything that the suites ask for must have passed on real hardware."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Literal

from hil.checks import NotCompared
from hil.checks.registry import check_named
from hil.errors import UsageError
from hil.release.baselines import Baselines
from hil.release.checkout import Checkout
from hil.release.describe import boards_of
from hil.release.entry import board_title, hardware, subject_key
from hil.release.merge import Release
from hil.release.required import required_by_checkout
from hil.runner.result import Entry
from hil.runner.snapshots import compared, has_baseline, snapshot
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
class Note:
    """Something that the person who signs the release should know, but that does not block it."""

    name: str
    board: str
    message: str


@dataclass(frozen=True)
class Gate:
    blockers: tuple[Blocker, ...]
    missing: tuple[Subject, ...]  # checks that were asked for and have no result
    waived: tuple[tuple[Subject, str], ...] = ()  # checks that a suite skips, and why
    remarks: tuple[Blocker, ...] = ()  # the blockers that are not evident from a result's verdict or from `missing`
    unverified: tuple[Note, ...] = ()  # what this machine cannot check for changes since the results
    not_compared: tuple[Note, ...] = ()
    gone: tuple[Note, ...] = ()  # approved checks that the release has no result for

    @property
    def summary(self) -> str:
        """The blockers in one line, such as "2 failed, 12 never ran"."""
        counts = Counter(blocker.reason for blocker in self.blockers)
        if not counts:
            return "everything that the suites ask for passed on real hardware, known failures aside"
        return ", ".join(f"{counts[reason]} {words}" for reason, words in WORDS.items() if counts[reason])


def judge(release: Release, suites: Sequence[Path] = (), today: date | None = None) -> Gate:
    """Find all that blocks the release. The suites are read again, so that one that no run collected is missing too."""
    checkout, asked = release.checkout, required_by_checkout(release, suites)
    missing = release.unanswered([*release.plan, *asked.subjects])
    shown = [found for entry in release.entries if (found := _blocker(entry, today or date.today()))]
    shown += [Blocker("missing", subject.name, "", f"{subject.suite} asks for it") for subject in missing]
    remarks = [
        *(Blocker(problem.reason, problem.name, "", problem.message) for problem in release.run_problems),
        *_unanswered_by_board(release, set(missing)),
        *_unmarked(release),
        *_stale(release),
        *(Blocker("incomplete", name, "", why) for name, why in asked.unknown.items()),
        *_misplaced_jobs(release),
        *_regressed_against_current_baseline(release, checkout),
    ]
    if not release.kept and not release.plan and not release.runs[-1].header.never_began:
        remarks.append(Blocker("incomplete", "the release", "", "it has no results"))
    skipped = (pair for run in release.runs for pair in run.header.skipped)
    return Gate(
        tuple(sorted([*shown, *remarks], key=lambda blocker: list(WORDS).index(blocker.reason))),
        tuple(missing),
        tuple(dict.fromkeys([*asked.waived, *skipped])),
        (*(blocker for blocker in shown if blocker.reason == "expired"), *remarks),
        tuple(_unverified(release)),
        tuple(_not_compared(release)),
        tuple(_gone(release, checkout)),
    )


def _blocker(entry: Entry, today: date) -> Blocker | None:
    result = entry.result
    name, board, kind = result.subject.name, board_title(result.board), hardware(result.board)
    if result.board is None and result.meant_for:
        board = ", ".join(boards_of(result).values())
    if entry.flaky:
        way_out = "If you mended it in a way that hil cannot see, delete the failed run's folder"
        return Blocker("fail", name, board, f"{result.verdict.summary.rstrip('.')}. {way_out}")
    if entry.state in ("fail", "lab-fault", "inconclusive"):
        return Blocker(result.verdict.outcome, name, board, result.verdict.summary)  # type: ignore[arg-type]
    if entry.state == "known-failure" and result.known_until and result.known_until < today.isoformat():
        return Blocker("expired", name, board, f"a known failure only until {result.known_until}")
    if kind == "simulated":
        return Blocker("simulated", name, board, "says nothing about real hardware")
    if kind != "real":
        return Blocker("unidentified", name, board, f"nothing confirms that it ran on {result.subject.soc}")
    return None


def _stale(release: Release) -> Iterator[Blocker]:
    """Yield a blocker for each file, board or setting that changed since it was tested, with the cases that used it."""
    cases: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for run, entry in (pair for pair in release.kept if not pair[1].flaky):
        for change in release.staleness.since(run, entry).changed.items():
            cases[change][f"{entry.result.subject.case}-{entry.result.subject.target}"] = None
    for (name, what), users in cases.items():
        yield Blocker("stale", name, "", f"{what} since it was tested. Run again: {', '.join(users)}")


def _unverified(release: Release) -> Iterator[Note]:
    found = (release.staleness.since(run, entry).unverified for run, entry in release.kept)
    yield from (Note(name, "", why) for name, why in dict(pair for each in found for pair in each.items()).items())
    for run, entry in release.mended_elsewhere:
        if not release.checkout.has_retired(run.header.inventory, entry.board):
            message = f"it failed on this board in run {run.header.id}, and only another board has run it since"
            remedy = f"Run it with --hil-board {entry.board}"
            yield Note(entry.result.subject.name, board_title(entry.result.board), f"{message}. {remedy}")


def _unanswered_by_board(release: Release, missing: set[Subject]) -> Iterator[Blocker]:
    for subject, board in release.unanswered_by_board():
        if subject not in missing:
            yield Blocker("missing", subject.name, board, f"--hil-each-board asks for it on {board} too")


def _unmarked(release: Release) -> Iterator[Blocker]:
    """Yield a blocker for each `board` test with no SoC marker, since every `-m` silently leaves it out.

    A test that some run did plan is fine: that run's inventory knew the profile that its marker names.
    """
    planned = {(subject.suite, subject.case) for subject in release.plan}
    for subject in dict.fromkeys(subject for run in release.runs for subject in run.header.unmarked):
        if (subject.suite, subject.case) not in planned:
            name = f"{subject.suite}::{subject.case}"
            yield Blocker("incomplete", name, "", "it takes `board`, and has no marker of a SoC to run on")


def _misplaced_jobs(release: Release) -> Iterator[Blocker]:
    """Yield a blocker for each good result whose job missed the limits of `delegation`.

    Such a result says nothing about the accelerator. No blocker is added if the case's `delegation` check already
    reports the miss.
    """
    misplaced = [entry for entry in release.entries if entry.result.misplaced]
    failed = (entry.result.subject for entry in misplaced if entry.state != "pass")
    reported = {subject_key(subject)[:3] for subject in failed if check_named(subject.check).keeps_placement}
    for result in (entry.result for entry in misplaced if entry.good):
        if subject_key(result.subject)[:3] not in reported:
            yield Blocker(
                "incomplete", result.subject.name, board_title(result.board), f"in its job, {result.misplaced}"
            )


def _regressed_against_current_baseline(release: Release, checkout: Checkout) -> Iterator[Blocker]:
    """Yield a blocker for each pass that would be a regression against the baseline as it is now.

    Approving these same results changes the baseline too, but they still pass against it.
    """
    stores = {
        run.header.id: Baselines(checkout.root / run.header.baselines, run.header.against, checkout)
        for run in release.runs
        if run.header.against
    }
    for run, entry in release.kept:
        result, store = entry.result, stores.get(run.header.id)
        if store and entry.state == "pass" and has_baseline(result):
            with suppress(NotCompared, UsageError):  # `_gone` reports a baseline that cannot be read
                change = compared(check_named(result.subject.check), store.approved(result), snapshot(entry))
                if change.trend == "regressed":
                    message = f"baseline '{store.label}' has changed since run {run.header.id}: {change.text}"
                    yield Blocker("stale", result.subject.name, board_title(result.board), message)


def _not_compared(release: Release) -> Iterator[Note]:
    for entry in release.entries:
        if entry.change is None and has_baseline(entry.result):
            yield Note(entry.result.subject.name, board_title(entry.result.board), entry.not_compared or "no baseline")


def _gone(release: Release, checkout: Checkout) -> Iterator[Note]:
    headers = (run.header for run in release.runs)
    for folder, label in dict.fromkeys((header.baselines, header.against or header.label) for header in headers):
        try:
            for name, path in Baselines(checkout.root / folder, label, checkout).gone(
                [e.result for e in release.entries]
            ):
                yield Note(name, "", f"it is approved in {os.path.relpath(path, checkout.root)}, and has no result")
        except UsageError as error:
            yield Note(f"baseline '{label}'", "", str(error))
