"""Defines the mark, which is the small record kept of each scored sample, and the scores that marks add up to."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from hil.answers.kinds import Answer
from hil.checks.accuracy.expectation import ScoreName
from hil.inputs.arrays import Array
from hil.inputs.images import PictureRegion
from hil.inputs.labelled.sets import Example

CONFIDENT = 0.25  # The lowest score at which applications usually show an object.


class View(NamedTuple):
    """A picture's size, and the region of the model's input that it was fitted into."""

    size: tuple[int, int] = (1, 1)
    region: PictureRegion = PictureRegion()


@dataclass(frozen=True, slots=True)
class Mark:
    rows: bytes  # An array of the scorer's `row` type.
    quality: float  # From 0 to 1. This only decides which samples the report draws.
    offsets: tuple[int, ...]  # For each label that the model answered: the answer's class index minus the label's.
    sketch: bytes = b""
    is_blank: bool = False  # All classes have the same score, so the top class means nothing.


@dataclass(frozen=True)
class Scores:
    overall: Mapping[ScoreName, float]
    by_class: Mapping[ScoreName, Mapping[int, float]]  # only for the classes that have examples
    examples: Mapping[int, int]


class Scorer(Protocol):
    metrics: tuple[ScoreName, ...]  # The first is the default metric.
    row: np.dtype[Any]

    def mark(self, answer: Any, example: Example, view: View) -> Mark:
        """Score one sample. Several threads call this at once."""

    def scores(self, rows: Array) -> Scores: ...

    def truth(self, example: Example, view: View) -> Answer:
        """Return the labels in the form of a model's answer, for drawing."""


def add_up(scorer: Scorer, marks: Iterable[Mark]) -> Scores:
    return scorer.scores(np.frombuffer(b"".join(mark.rows for mark in marks), scorer.row))


def mean_of_classes(by_class: Mapping[ScoreName, Mapping[int, float]]) -> dict[ScoreName, float]:
    return {metric: float(np.mean([*values.values()] or [0])) for metric, values in by_class.items()}


def likely_offset(marks: Sequence[Mark]) -> tuple[int, int, int] | None:
    """Detect class indices that are off by one. Return the offset, the answers that have it, and all answers."""
    offsets = [offset for mark in marks for offset in mark.offsets]
    shift = max((1, -1), key=offsets.count)
    shifted = offsets.count(shift)
    return (shift, shifted, len(offsets)) if shifted > max(1, 3 * offsets.count(0), len(offsets) / 3) else None
