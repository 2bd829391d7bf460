"""What is kept of each sample, and the scores that those marks add up to."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from hil.answers.kinds import Answer
from hil.checks.accuracy.expectation import Metric
from hil.inputs.arrays import Array
from hil.inputs.images import PictureRegion
from hil.inputs.labelled.sets import Example

CONFIDENT = 0.25  # The lowest score at which applications usually show an object.


class View(NamedTuple):
    """How the model saw a picture."""

    size: tuple[int, int] = (1, 1)
    region: PictureRegion = PictureRegion()


@dataclass(frozen=True, slots=True)
class Mark:
    rows: bytes  # An array of the scorer's `row` type.
    quality: float  # From 0 to 1. It only picks the samples to draw.
    offsets: tuple[int, ...]  # For each labelled thing that the model answered, its class minus the label's.
    sketch: bytes = b""
    is_blank: bool = False  # Every class has the same score, so the first one wins without being an answer.


@dataclass(frozen=True)
class Scores:
    overall: Mapping[Metric, float]
    by_class: Mapping[Metric, Mapping[int, float]]  # only for the classes that have examples
    examples: Mapping[int, int]


class Scorer(Protocol):
    metrics: tuple[Metric, ...]  # The first is the usual one.
    row: np.dtype[Any]

    def mark(self, answer: Any, example: Example, view: View) -> Mark:
        """It is called from several threads at once."""

    def scores(self, rows: Array) -> Scores: ...

    def truth(self, example: Example, view: View) -> Answer:
        """The labels as an answer, to be drawn."""


def add_up(scorer: Scorer, marks: Iterable[Mark]) -> Scores:
    return scorer.scores(np.frombuffer(b"".join(mark.rows for mark in marks), scorer.row))


def mean_of_classes(by_class: Mapping[Metric, Mapping[int, float]]) -> dict[Metric, float]:
    return {metric: float(np.mean([*values.values()] or [0])) for metric, values in by_class.items()}


def likely_offset(marks: Sequence[Mark]) -> tuple[int, int, int] | None:
    """When the answers mostly lie one class beside the labels: that offset, how many do, and of how many."""
    offsets = [offset for mark in marks for offset in mark.offsets]
    shift = max((1, -1), key=offsets.count)
    shifted = offsets.count(shift)
    return (shift, shifted, len(offsets)) if shifted > max(1, 3 * offsets.count(0), len(offsets) / 3) else None
