"""Judges each board on its own samples, because a shared score would hide a faulty board or blame the healthy ones."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from hil.checks.accuracy.drop import drops
from hil.checks.accuracy.expectation import TITLES, USUAL_MAX_DROP, AccuracyExpectation, ScoreName
from hil.checks.accuracy.marks import Mark, Scorer, add_up
from hil.checks.accuracy.run import MarkedSet
from hil.checks.accuracy.top_k import PLACES
from hil.diagnosis.cause import Cause
from hil.text import count

_ROUNDING = 1e-9
# With fewer samples the jackknife's interval is too narrow, so only the loss of half the score counts.
_FEWEST_FOR_A_JACKKNIFE = 20
_REMEDY = "Run the case on that board alone, and compare its driver and firmware with the others'."


def samples_by_board(marked: MarkedSet) -> dict[str, list[int]]:
    found: dict[str, list[int]] = defaultdict(list)
    for share in marked.shares:
        found[share.board] += share.numbers
    return {board: sorted(numbers) for board, numbers in sorted(found.items()) if numbers}


def output_faults(marked: MarkedSet) -> Iterator[tuple[str, Cause]]:
    """Yield the name and the first gross output fault of each board that has one."""
    is_shared = len(by_board := samples_by_board(marked)) > 1
    for board in by_board:
        answered = (each for share in marked.shares if share.board == board for each in marked.answered(share))
        if cause := next(filter(None, (each.fault() for each in answered)), None):
            yield board, replace(cause, message=f"On board {board}: {cause.message}") if is_shared else cause


def failing_boards(expectation: AccuracyExpectation, marked: MarkedSet) -> Iterator[tuple[str, Cause]]:
    if len(by_board := samples_by_board(marked)) < 2:
        return
    scorer, reference = marked.evaluation.scorer, marked.reference or marked.late_reference()
    limits = _limits(expectation, marked, reference) if reference else {}
    for board, numbers in by_board.items():
        own, theirs = [marked.board[at] for at in numbers], [reference[at] for at in numbers] if reference else []
        whose = f"board {board}'s {count(len(own), 'sample')}"
        blank = sum(mark.is_blank for mark in own)
        if blank > 1 and 2 * (blank - sum(mark.is_blank for mark in theirs)) > len(own):
            yield board, Cause("output-zero", f"every class has the same score in {blank} of {whose}", _REMEDY)
        elif theirs and (drop_text := _describe_drop(scorer, theirs, own, limits)):
            yield board, Cause("accuracy-drop", f"on {whose}, {drop_text}", _REMEDY)


def _limits(expectation: AccuracyExpectation, marked: MarkedSet, reference: Sequence[Mark]) -> dict[ScoreName, float]:
    """Return the largest drop allowed for each metric on one board's samples.

    Those samples may be harder than the rest, so a `min` becomes the drop that would take the whole set below it.
    """
    scores = add_up(marked.evaluation.scorer, reference).overall
    to_the_floor = {metric: max(USUAL_MAX_DROP, scores[metric] - floor) for metric, floor in expectation.min.items()}
    return to_the_floor | marked.evaluation.max_drop


def _describe_drop(
    scorer: Scorer, reference: Sequence[Mark], own: Sequence[Mark], limits: Mapping[ScoreName, float]
) -> str:
    """Describe the first metric that dropped by more than its limit. The text is empty if none did."""
    found, before = drops(scorer, reference, own), add_up(scorer, reference).overall
    for metric, limit in limits.items():
        drop, is_few = found[metric], metric not in PLACES and len(own) < _FEWEST_FOR_A_JACKKNIFE
        if drop.low > max(limit, before[metric] / 2 if is_few else 0) + _ROUNDING:
            return (
                f"{TITLES[metric]} fell from the reference's {before[metric]:.4f} to {before[metric] - drop.value:.4f} "
                f"(95% interval of the drop {drop.low:.4f} to {drop.high:.4f}), and the limit is {limit:.4g}"
            )
    return ""
