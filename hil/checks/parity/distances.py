"""Measures how far one run of a sample lies from the reference: by its answer, and output by output."""

import struct
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from flatbuffers import flexbuffers

from hil.answers import Task
from hil.answers.distance import FAINTEST_OBJECT, gaps
from hil.answers.kinds import Answer
from hil.checks.parity.outputs import OutputPair
from hil.inputs.arrays import Array

ANSWER = -1
_MOST_SLICES = 256
_SMALLEST_SLICE = 16


class Measure(NamedTuple):
    output: int  # the output's position, or ANSWER for the decoded answer
    name: str  # a distance of `hil.answers.distance`, or else labels, mean, largest or slices
    axis: int = 0  # for slices
    size: int = 1  # for slices: their number


class SliceErrors(NamedTuple):
    """A `Gap` that may hold an error for each slice of a tensor."""

    error: Array | float
    weight: float = 1.0


Distances = dict[Measure, SliceErrors]


@dataclass(frozen=True)
class Metric:
    """Which distances apply to a model, and how its answers are decoded for them."""

    task: Task
    min_score: float | None = None  # Fainter objects do not count.

    def faintest(self, pairs: Sequence[OutputPair]) -> float:
        if self.min_score is not None:
            return self.min_score
        return max(FAINTEST_OBJECT, *map(post_process_threshold, pairs))

    def answers(self, pairs: Sequence[OutputPair], left_out: Collection[int] = ()) -> tuple[Answer, Answer] | None:
        """Decode the reference's answer and the run's. For the outputs in `left_out`, the run takes the reference's."""
        real = [pair.expected for pair in pairs]
        if self.task.name == "tensor" or not self.task.fits(real):
            return None
        faintest = self.faintest(pairs)
        expected = self.task.decode(real, faintest)
        if not any(pair.largest_error for pair in pairs if pair.output.position not in left_out):
            return expected, expected
        got = [pair.expected if pair.output.position in left_out else pair.got for pair in pairs]
        return expected, self.task.decode(got, faintest)

    def distances(self, pairs: Sequence[OutputPair], answers: tuple[Answer, Answer] | None) -> Distances:
        found: Distances = {}
        if answers:
            found = {
                Measure(ANSWER, name): SliceErrors(*gap) for name, gap in gaps(*answers, self.faintest(pairs)).items()
            }
        for pair in pairs:
            if pair.output.keeps_its_order and pair.errors.size:
                found |= _tensor_distances(pair)
        return found


def post_process_threshold(pair: OutputPair) -> float:
    """The score below which TFLite_Detection_PostProcess lists no object, or 0 for any other output."""
    if not pair.output.is_box_list:
        return 0.0
    try:
        return float(flexbuffers.GetRoot(pair.output.origin.options).AsMap["nms_score_threshold"].AsFloat)
    except (LookupError, ValueError, TypeError, struct.error):
        return 0.0


def _tensor_distances(pair: OutputPair) -> Distances:
    position, errors = pair.output.position, pair.errors
    if pair.output.is_label:
        return {Measure(position, "labels"): SliceErrors(float(np.mean(errors > 0)))}
    found = {
        Measure(position, "mean"): SliceErrors(float(errors.mean())),
        Measure(position, "largest"): SliceErrors(pair.largest_error),
    }
    # Each channel has a noise of its own: pixel coordinates must not set the limit for scores.
    for axis, size in enumerate(errors.shape):
        if 1 < size <= min(_MOST_SLICES, errors.size / _SMALLEST_SLICE):
            others = tuple(other for other in range(errors.ndim) if other != axis)
            found[Measure(position, "slices", axis, size)] = SliceErrors(errors.mean(axis=others))
    return found
