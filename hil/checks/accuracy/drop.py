"""Measures how far a score lies below the reference's on the same samples, and finds the classes that were lost."""

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist

import numpy as np

from hil.checks.accuracy.expectation import ScoreName
from hil.checks.accuracy.marks import Mark, Scorer, Scores, add_up
from hil.checks.accuracy.top_k import PLACES
from hil.checks.statistics import T_95, Interval
from hil.inputs.arrays import Array

_Z = NormalDist().inv_cdf(0.975)
_GROUPS = 20
# Among hundreds of classes, some with few examples or a low score halve by chance on every healthy accelerator.
FEWEST_EXAMPLES = 5
_LEAST_DROP = 0.1
_LEAST_EXAMPLES_LOST = 4


def drops(scorer: Scorer, reference: Sequence[Mark], board: Sequence[Mark]) -> Mapping[ScoreName, Interval]:
    """Return each metric's drop, with a paired 95% confidence interval."""
    if "top1" in scorer.metrics:
        before, after = (np.frombuffer(b"".join(each.rows for each in side), scorer.row) for side in (reference, board))
        return {metric: _hit_rate_drop(before["rank"] < top, after["rank"] < top) for metric, top in PLACES.items()}
    groups = min(_GROUPS, len(board))
    whole = _drop(scorer, reference, board)
    if groups < 2:
        return {metric: Interval(-1, drop, 1) for metric, drop in whole.items()}
    # Use a jackknife, which leaves out one group of samples at a time, because a mean over classes has no simple
    # standard error.
    partial = [
        _drop(scorer, *([mark for at, mark in enumerate(side) if at % groups != group] for side in (reference, board)))
        for group in range(groups)
    ]
    errors = {metric: math.sqrt((groups - 1) * np.var([each[metric] for each in partial])) for metric in whole}
    return {metric: _around(drop, drop, T_95[groups - 2] * errors[metric]) for metric, drop in whole.items()}


def lost_classes(reference: Scores, board: Scores, metric: ScoreName) -> list[int]:
    """Return the classes that lost over half of their score, ordered by their number of examples, largest first."""
    lost = []
    for index, before in reference.by_class[metric].items():
        drop, examples = before - board.by_class[metric][index], reference.examples[index]
        if (
            examples >= FEWEST_EXAMPLES
            and drop > before / 2
            and drop >= max(_LEAST_DROP, _LEAST_EXAMPLES_LOST / examples)
        ):
            lost.append(index)
    return sorted(lost, key=lambda index: -reference.examples[index])


def _drop(scorer: Scorer, reference: Sequence[Mark], board: Sequence[Mark]) -> dict[ScoreName, float]:
    before, after = add_up(scorer, reference).overall, add_up(scorer, board).overall
    return {metric: before[metric] - after[metric] for metric in before}


def _hit_rate_drop(before: Array, after: Array) -> Interval:
    """Agresti and Min's interval for paired proportions, which holds up when few samples differ."""
    lost, gained = int((before & ~after).sum()), int((after & ~before).sum())
    size = len(before) + 2
    error = math.sqrt(lost + gained + 1 - (lost - gained) ** 2 / size) / size
    return _around((lost - gained) / len(before), (lost - gained) / size, _Z * error)


def _around(drop: float, centre: float, margin: float) -> Interval:
    return Interval(max(-1, min(drop, centre - margin)), drop, min(1, max(drop, centre + margin)))
