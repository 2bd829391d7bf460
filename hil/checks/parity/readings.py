"""Applies the limits that a user writes for values, masks and boxes to one sample."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import Any, NamedTuple, cast

import numpy as np

from hil.answers import Task
from hil.answers.distance import overlaps
from hil.answers.kinds import Objects
from hil.checks.parity.distances import post_process_threshold
from hil.checks.parity.expectation import DetectionLimits, MaskLimits
from hil.checks.parity.finding import ratio
from hil.checks.parity.outputs import OutputPair
from hil.checks.parity.wording import SHOWN_SCORE
from hil.inputs.arrays import Array
from hil.text import printable

_SMALLEST_CLASS = 0.01  # A class on a smaller fraction of the pixels is ignored, since it is mostly edge.
_TIE = 0.02  # Scores this close can change places through rounding.
_SLACK = 1e-6


@dataclass(frozen=True)
class SampleReading:
    """The result of applying one limit to one sample."""

    text: str
    over_limit: float  # the error over the limit, which fails above 1
    passes_at: Any = None  # the value of the limit that would have passed
    vacuous: bool = False  # The reference holds nothing for this limit to look at.


def steps_off(pair: OutputPair) -> int:
    return round(pair.largest_error / pair.output.step)


def read_steps(pair: OutputPair, limit: int) -> SampleReading:
    steps = steps_off(pair)
    found = pair.place(int(pair.errors.argmax())) if steps else "no step off"
    return SampleReading(f"{found} (max_steps {limit})", ratio(steps, limit), steps)


def read_closeness(pair: OutputPair, max_abs: float, max_rel: float) -> SampleReading:
    """As in numpy.allclose, the two limits add up."""
    relative = max_rel * np.abs(pair.expected)
    ratios = pair.errors / np.maximum(max_abs + relative, pair.errors * 1e-9 + 1e-300)
    over = ratio(float(ratios.max(initial=0)), 1)
    found = pair.place(int(ratios.argmax())) if over else "identical"
    rest = float((pair.errors - relative).max(initial=0))
    limits = f"max_abs {max_abs:g}" + (f", max_rel {max_rel:g}" if max_rel else "")
    return SampleReading(f"{found} ({limits})", over, round_up(rest * (1 + 1e-6) if max_rel else rest))


def cosine(pair: OutputPair) -> float:
    """Return the cosine similarity with the reference. For a batch of vectors, return the worst."""
    if not pair.largest_error:
        return 1.0
    rows = len(pair.got) if pair.got.ndim == 2 and pair.got.shape[1] > 1 else 1
    ours, theirs = (each.reshape(rows, -1) for each in (pair.expected, pair.got))
    products, our_squares, their_squares = (
        np.einsum("ij,ij->i", first, second) for first, second in ((ours, theirs), (ours, ours), (theirs, theirs))
    )
    norms = np.sqrt(our_squares) * np.sqrt(their_squares)
    cosines = np.divide(products, norms, out=np.zeros(rows), where=norms > 0)
    return float(np.where(pair.errors.reshape(rows, -1).any(axis=1), np.clip(cosines, -1, 1), 1).min())


def read_cosine(pair: OutputPair, limit: float) -> SampleReading:
    gap = 1 - cosine(pair)
    text = f"cosine {1 - gap:.6f} in sample {pair.sample} (min_cosine {limit:g})"
    return SampleReading(text, ratio(gap, 1 - limit + 1e-12), max(round(1 - round_up(gap + 1e-9), 12), -1.0))


def read_top_k(pair: OutputPair, limit: int, tie: Callable[[], float], label: Callable[[int], str]) -> SampleReading:
    """`tie` says how close two of this sample's scores must be for the model's own noise to swap them."""
    expected, got = np.atleast_1d(pair.expected.squeeze(), pair.got.squeeze())
    rank = _rank(expected, got, 0.0) if pair.largest_error else 1
    found = "the same best class"
    if rank > limit:
        rank = _rank(expected, got, tie())
        found = f"a tie within the model's own noise in sample {pair.sample}"
    if rank > 1:
        found = f"one side's best class is in place {rank} on the other in sample {pair.sample}"
        if got.ndim == 1:
            ours, theirs = (printable(label(int(side.argmax()))) for side in (expected, got))
            found += f": {ours} in the reference, {theirs} on the board"
    return SampleReading(f"{found} (top_k {limit})", ratio(rank - 1, limit - 0.5), rank)


def _rank(expected: Array, got: Array, tie: float) -> int:
    """The worse place of either side's best class on the other side, along the last axis.

    Classes that tie in the reference are equally right. On the board the first of a tie wins, as with argmax.
    """
    in_board_order = np.take_along_axis(expected, np.argsort(-got, axis=-1, kind="stable"), axis=-1)
    on_board = (in_board_order >= expected.max(axis=-1, keepdims=True) - tie).argmax(axis=-1)
    in_reference = (expected > in_board_order[..., :1] + tie).sum(axis=-1)
    return int(np.maximum(on_board, in_reference).max()) + 1


def read_mask(pair: OutputPair, limits: MaskLimits) -> SampleReading:
    threshold, min_iou = 0.5 if limits.threshold is None else limits.threshold, limits.min_iou or 0.8
    expected, got = (_labels(side, pair.output.exact, threshold) for side in (pair.expected, pair.got))
    overlap = _least_overlap(expected, got)
    return SampleReading(
        f"masks overlap by {overlap:.3f} in sample {pair.sample} (min_iou {min_iou:g})",
        ratio(1 - overlap, 1 - min_iou + 1e-12),
        round_down(overlap),
        vacuous=not expected.any(),
    )


def _labels(values: Array, exact: bool, threshold: float) -> Array:
    """Return a class for each pixel. `values` may hold classes, one score, or a score for each class."""
    if exact:
        return values
    if values.ndim < 4 and values.squeeze().ndim < 3:
        return values > threshold
    axis = -3 if values.shape[-3] < min(values.shape[-2:]) else -1
    return values > threshold if values.shape[axis] == 1 else np.asarray(values.argmax(axis=axis))


def _least_overlap(expected: Array, got: Array) -> float:
    """Intersection over union of the worst class, and never more than the share of pixels that agree."""
    labels, flat = np.unique(np.stack([expected, got]).ravel(), return_inverse=True)
    a, b = flat.reshape(2, -1)
    shared = np.bincount(a[a == b], minlength=len(labels))
    union = np.bincount(flat, minlength=len(labels)) - shared
    return float((shared / union)[union >= _SMALLEST_CLASS * a.size].min(initial=(a == b).mean()))


class _MatchRule(NamedTuple):
    min_score: float
    min_iou: float
    max_score_diff: float


class _DetectedObjects(NamedTuple):
    shown: Objects  # what an application would show
    candidates: Objects  # also fainter and suppressed boxes, since thresholds and suppression act on near ties


def read_detections(pairs: Sequence[OutputPair], task: Task, limits: DetectionLimits) -> SampleReading:
    rule = _MatchRule(
        _usual_min_score(pairs) if limits.min_score is None else limits.min_score,
        limits.min_iou or 0.5,
        0.1 if limits.max_score_diff is None else limits.max_score_diff,
    )
    min_matched, faintest = limits.min_matched or 0.75, max(rule.min_score - rule.max_score_diff - _SLACK, _SLACK)
    expected, got = (
        _DetectedObjects(
            cast(Objects, task.decode(real, max(rule.min_score, _SLACK), masks=False)),
            cast(Objects, task.decode(real, faintest, iou=1.0, masks=False)),
        )
        for real in ([pair.expected for pair in pairs], [pair.got for pair in pairs])
    )
    matched, judged = min(_matches(expected, got, rule), _matches(got, expected, rule), key=_worse_first)
    text = (
        f"{matched} of {judged} boxes have a partner in sample {pairs[0].sample} "
        f"(min_matched {min_matched:g}, min_iou {rule.min_iou:g}, max_score_diff {rule.max_score_diff:g})"
    )
    return SampleReading(
        text, ratio(judged - matched, judged * (1 - min_matched + _SLACK)), vacuous=not len(expected.shown)
    )


def _usual_min_score(pairs: Sequence[OutputPair]) -> float:
    """Return the default `min_score`.

    It lies a little above a post-process op's threshold, since a box just over that on one side may be just under it on
    the other.
    """
    if any(pair.output.is_box_list for pair in pairs):
        return max(map(post_process_threshold, pairs)) + 2 * _TIE
    return SHOWN_SCORE


def _worse_first(tally: tuple[int, int]) -> tuple[float, int]:
    matched, judged = tally
    return matched / judged if judged else 1.0, -judged


def _matches(side: _DetectedObjects, other: _DetectedObjects, rule: _MatchRule) -> tuple[int, int]:
    """How many of one side's boxes have a partner of their own on the other, and how many need one."""
    shown, partners = side.shown, other.candidates
    last_place = min(partners.cut_off, side.candidates.cut_off + rule.max_score_diff) + _TIE
    free = np.ones(len(partners), bool)
    matched = judged = 0
    for overlap, kind, score in zip(overlaps(shown.boxes, partners.boxes), shown.classes, shown.scores, strict=True):
        alike = free & (partners.classes == kind) & (np.abs(partners.scores - score) <= rule.max_score_diff + _SLACK)
        if (overlap * alike).max(initial=0) >= rule.min_iou:
            free[(overlap * alike).argmax()] = False
            matched += 1
        elif score <= last_place:
            continue  # The box lost a tie for the last places of a full list.
        judged += 1
    return matched, judged


def round_up(value: float, digits: int = 2) -> float:
    return float(Context(digits, ROUND_CEILING).plus(Decimal(value)))


def round_down(value: float, digits: int = 2) -> float:
    return float(Context(digits, ROUND_FLOOR).plus(Decimal(value)))
