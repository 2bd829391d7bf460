"""Centroid detectors such as FOMO: for each cell of a coarse grid, the probability that an object's centre is there."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np

from hil.answers.arithmetic import finite
from hil.answers.clues import Clues, OutputClues
from hil.answers.kinds import Objects
from hil.answers.layouts.objects import MOST_CANDIDATES, MOST_OBJECTS, best_first
from hil.answers.layouts.request import LayoutRequest
from hil.answers.task import DecodeOptions, Layout
from hil.inputs.arrays import Array

_USUAL_STRIDES, _OTHER_STRIDES = (8, 16), (2, 4, 32)
_MOST_CHANNELS = 18  # The classes of Cityscapes, Pascal VOC and ADE20K are more.
_FAINTEST_CELL = 0.05
_SURE = 0.5  # Cells that touch are one object from this score on.

_Cell = tuple[int, int]


def centroids(request: LayoutRequest) -> Layout | None:
    clues, is_named = request.clues, request.task == "detect"
    if request.box_format or clues.image is None or len(clues.all_outputs) != 1 or not clues.outputs:
        return None
    output = clues.outputs[0]
    strides = _USUAL_STRIDES + (_OTHER_STRIDES if is_named else ())
    grids = [tuple(math.ceil(side / stride) for side in clues.image[:2]) for stride in strides]
    if len(output.shape) != 4 or output.shape[1:3] not in grids or output.shape[3] < 2:
        return None
    if not (output.holds_probabilities and output.last_op != "LOGISTIC" if is_named else _is_evident(output, clues)):
        return None

    def decode(real: Sequence[Array], wanted: DecodeOptions) -> Objects:
        return _objects(finite(real[output.position][0]), wanted.min_score)

    _, rows, columns, channels = output.shape
    description = f"the centres of objects on a grid of {columns} by {rows} cells"
    return Layout("detect", description, (output.position,), decode, channels, has_background=True)


def _is_evident(output: OutputClues, clues: Clues) -> bool:
    """A segmenter enlarges its features again, or has the name or the many classes of one."""
    enlarges = any(name.startswith(("RESIZE_", "TRANSPOSE_CONV")) for name in clues.graph.op_names)
    is_segmenter = enlarges or output.is_named("seg", "mask") or output.shape[3] > _MOST_CHANNELS
    return output.last_op == "SOFTMAX" and not is_segmenter and not output.is_named("depth", "disp", "heat", "flow")


def _objects(scores: Array, min_score: float) -> Objects:
    rows, columns, channels = scores.shape
    found = [
        (*_box(group, scores[..., kind]), kind, max(scores[(*cell, kind)] for cell in group))
        for kind in range(1, channels)
        for group in _groups(scores[..., kind], min(min_score, _FAINTEST_CELL))
    ]
    table = np.array(found, np.float32).reshape(-1, 6)
    table = table[best_first(table[:, 5], min_score, MOST_OBJECTS)]
    cut_off = float(table[-1, 5]) if len(table) == MOST_OBJECTS else 0.0
    return Objects(table[:, :4] / ([columns, rows] * 2), table[:, 4].astype(np.int64), table[:, 5], cut_off=cut_off)


def _groups(scores: Array, faintest: float) -> list[list[_Cell]]:
    """A faint cell joins the best object beside it, but does not make one of two."""
    groups: dict[int, list[_Cell]] = {}  # by the rank of the best cell
    group_of: dict[_Cell, int] = {}
    for rank, index in enumerate(best_first(scores.ravel(), faintest, MOST_CANDIDATES).tolist()):
        y, x = cell = divmod(index, scores.shape[1])
        around = product(range(y - 1, y + 2), range(x - 1, x + 2))
        best, *others = sorted({group_of[each] for each in around if each in group_of}) or [rank]
        joining = [cell]
        if scores[cell] >= _SURE:
            joining += [each for other in others for each in groups.pop(other)]
        groups.setdefault(best, []).extend(joining)
        group_of.update(dict.fromkeys(joining, best))
    return list(groups.values())


def _box(group: list[_Cell], scores: Array) -> Array:
    """In cells. Each weighs as much as its score, so that a box does not jump when a cell crosses a threshold."""
    centres, weights = np.array(group)[:, ::-1] + 0.5, [scores[cell] for cell in group]
    centre = np.average(centres, axis=0, weights=weights)
    # A row of n equal cells has a variance of (n * n - 1) / 12.
    size = np.sqrt(12 * np.average((centres - centre) ** 2, axis=0, weights=weights) + 1)
    return np.concatenate([centre - size / 2, centre + size / 2])
