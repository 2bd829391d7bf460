"""Decides which results count when several runs of a release have made the same check."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from hil.release.entry import Kept, Run
from hil.release.staleness import Staleness
from hil.runner.result import Entry


@dataclass(frozen=True, eq=False)
class Attempt:
    """One pytest item in one run. A Python test may have several entries."""

    run: Run
    entries: tuple[Entry, ...]

    @property
    def board(self) -> str:
        return self.entries[0].pinned_to or self.entries[0].board

    @property
    def failures(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.state == "fail"]

    @property
    def is_an_answer(self) -> bool:
        """Whether the attempt decided the check, as a lab fault or an inconclusive result does not."""
        return bool(self.failures) or all(entry.good for entry in self.entries)

    @property
    def is_real(self) -> bool:
        return any(entry.result.board and entry.result.board.real for entry in self.entries)

    def is_stale(self, staleness: Staleness) -> bool:
        return any(staleness.since(self.run, entry).changed for entry in self.entries)


class Standing(NamedTuple):
    kept: list[Kept]
    mended_elsewhere: list[Kept]  # These failures were lifted by a later run on another board.


def standing(attempts: Sequence[Attempt], on_each: Collection[str], staleness: Staleness) -> Standing:
    """Choose the attempts at one check that count for the release. `attempts` are oldest first.

    `on_each` names the boards that --hil-each-board asked for a result each. No other board can answer for those.
    """
    by_board, mended_elsewhere = _answer_of_each_board(attempts, on_each, staleness)
    answers = _without_stale_passes(list(reversed(by_board.values())), on_each, staleness)
    still_open = []
    for board, attempt in _latest_by_pinned_board(attempts).items():
        is_answered = board in by_board if board in on_each else bool(answers)
        if not is_answered:
            still_open.append(attempt)
    kept = [(attempt.run, entry) for attempt in (*answers, *still_open) for entry in attempt.entries]
    return Standing(kept, mended_elsewhere)


def _answer_of_each_board(
    attempts: Sequence[Attempt], on_each: Collection[str], staleness: Staleness
) -> tuple[dict[str, Attempt], list[Kept]]:
    """Return the attempt that counts for each board, newest first, and the failures that another board's run lifted.

    A later result lifts a failure only if something changed that may have fixed it. Otherwise the failure stays, and is
    marked as flaky if the same board passed later.
    """
    by_board: dict[str, Attempt] = {}
    mended_elsewhere: dict[str, Kept] = {}
    for attempt in reversed(attempts):
        rerun = by_board.get(attempt.board)
        later = _later_answers(attempt.board, by_board, on_each)
        if not attempt.is_an_answer or _is_superseded(attempt, rerun, later):
            continue
        if not attempt.failures:
            by_board.setdefault(attempt.board, attempt)
        elif later and _may_be_mended(attempt, staleness):
            if not rerun and not _is_a_usage_error(attempt.failures[0]):
                mended_elsewhere.setdefault(attempt.board, (attempt.run, attempt.failures[0]))
        elif rerun and not rerun.is_stale(staleness):
            by_board[attempt.board] = _as_flaky(attempt, rerun)
        else:
            by_board[attempt.board] = attempt
    return by_board, list(mended_elsewhere.values())


def _later_answers(board: str, by_board: dict[str, Attempt], on_each: Collection[str]) -> list[Attempt]:
    """Return those of the answers found so far that can speak for this board."""
    if board in on_each:
        return [by_board[board]] if board in by_board else []
    return list(by_board.values())


def _is_superseded(attempt: Attempt, rerun: Attempt | None, later: list[Attempt]) -> bool:
    """A later failure on the same board replaces an attempt, and a later real result replaces a simulated one."""
    if rerun and rerun.failures:
        return True
    return not attempt.is_real and any(each.is_real for each in later)


def _without_stale_passes(answers: list[Attempt], on_each: Collection[str], staleness: Staleness) -> list[Attempt]:
    """Drop each pass whose files have changed since, provided that another board's answer remains."""
    if len(answers) < 2:
        return answers
    stale = [each for each in answers if not each.failures and each.is_stale(staleness)]
    if len(stale) == len(answers):
        return answers
    return [each for each in answers if each not in stale or each.board in on_each]


def _latest_by_pinned_board(attempts: Sequence[Attempt]) -> dict[str, Attempt]:
    """Attempts that any suitable board could have taken share the empty name."""
    return {attempt.entries[0].pinned_to: attempt for attempt in attempts}


def _may_be_mended(attempt: Attempt, staleness: Staleness) -> bool:
    return all(map(_is_a_usage_error, attempt.failures)) or any(
        staleness.may_be_mended(attempt.run, entry) for entry in attempt.entries
    )


def _is_a_usage_error(failure: Entry) -> bool:
    """Whether hil rejected the case before it measured anything. If the case ran later, the error has been fixed."""
    causes = failure.result.verdict.causes
    return failure.result.board is None or bool(causes and causes[0].code == "bad-input")


def _as_flaky(failed: Attempt, passed: Attempt) -> Attempt:
    def flaky(entry: Entry) -> Entry:
        verdict = entry.result.verdict
        runs = f"it failed in run {failed.run.header.id} and passed in run {passed.run.header.id}"
        summary = f"flaky: {runs}, with no change that hil can see. The failure: {verdict.summary}"
        result = replace(entry.result, verdict=replace(verdict, summary=summary))
        return replace(entry, result=result, met_expectation=False, flaky=True)

    return replace(failed, entries=tuple(flaky(entry) if entry.state == "fail" else entry for entry in failed.entries))
