"""Computes the mean IoU of the classes in the labelled masks, over all the set's pixels at the masks' resolution."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from hil.answers.kinds import IMPOSSIBLE_CLASS, ClassMap
from hil.checks.accuracy.expectation import ScoreName
from hil.checks.accuracy.marks import Mark, Scores, View, mean_of_classes
from hil.errors import UsageError
from hil.inputs.arrays import Array
from hil.inputs.labelled.classes import ClassMatch
from hil.inputs.labelled.masks import MASK_IDS, VOID, read_mask
from hil.inputs.labelled.sets import Example

_UNLABELLED, _UNKNOWN, _NOT_SCORED = -1, -2, IMPOSSIBLE_CLASS
_SAME_SHAPE = 0.05
_DRAWN_SIDE = 256


class PixelIou:
    metrics: tuple[ScoreName, ...] = ("miou",)
    row = np.dtype([("class", "u4"), ("labelled", "u4"), ("answered", "u4"), ("both", "u4")])

    def __init__(
        self, match: ClassMatch, class_count: int | None, mask_ids: Mapping[int, int | None] | None = None
    ) -> None:
        self._match = match
        self._class_of = np.full(MASK_IDS, _UNKNOWN, np.int32)  # maps an id in a mask to a class index
        # With two classes, 255 is the white of a black and white mask, unless the set says what its ids mean.
        self._class_of[VOID] = 1 if class_count == 2 and mask_ids is None else _UNLABELLED
        self._class_of[list(match.left_out)] = _NOT_SCORED
        self._class_of[list(match.unlabelled)] = _UNLABELLED
        self._class_of[list(match.index_of)] = list(match.index_of.values())
        by_class = self._class_of.copy()
        for in_mask, class_id in (mask_ids or {}).items():
            self._class_of[in_mask] = _UNLABELLED if class_id is None else by_class[class_id]

    def mark(self, answer: ClassMap, example: Example, view: View) -> Mark:
        labelled, region = self._labelled(example, view), view.region
        rows = _nearest(region.top, region.height, labelled.shape[0], answer.classes.shape[0])
        columns = _nearest(region.left, region.width, labelled.shape[1], answer.classes.shape[1])
        # Leave out the pixels that a crop cut off, since the model never saw them.
        labelled = labelled[rows >= 0][:, columns >= 0]
        answered = answer.classes[rows[rows >= 0]][:, columns[columns >= 0]][labelled >= 0]
        labelled = labelled[labelled >= 0]
        size = max(self._match.names) + 1
        counts = [
            np.bincount(each, minlength=size)[:size] for each in (labelled, answered, labelled[labelled == answered])
        ]
        present = [index for index in sorted(self._match.names) if counts[0][index] or counts[1][index]]
        found = np.array([(index, *(each[index] for each in counts)) for index in present], self.row)
        shown = found[found["labelled"] > 0]
        offsets = tuple(
            int(np.bincount(answered[labelled == index]).argmax()) - index for index in shown["class"].tolist()
        )
        quality = np.mean(shown["both"] / (shown["labelled"] + shown["answered"] - shown["both"])) if len(shown) else 1
        return Mark(found.tobytes(), float(quality), offsets)

    def scores(self, rows: Array) -> Scores:
        labelled, answered, both = (np.bincount(rows["class"], rows[name]) for name in ("labelled", "answered", "both"))
        present = np.flatnonzero(labelled).tolist()
        by_class: dict[ScoreName, dict[int, float]] = {
            "miou": {index: float(both[index] / (labelled[index] + answered[index] - both[index])) for index in present}
        }
        pictures = np.bincount(rows["class"], rows["labelled"] > 0)
        return Scores(mean_of_classes(by_class), by_class, {index: int(pictures[index]) for index in present})

    def truth(self, example: Example, view: View) -> ClassMap:
        labelled, (left, top, width, height) = self._labelled(example, view), view.region
        rows = _nearest(-top / height, 1 / height, _DRAWN_SIDE, labelled.shape[0])
        columns = _nearest(-left / width, 1 / width, _DRAWN_SIDE, labelled.shape[1])
        classes = labelled[rows][:, columns]
        is_drawn = (rows >= 0)[:, None] & (columns >= 0) & (classes >= 0) & (classes != _NOT_SCORED)
        return ClassMap(np.where(is_drawn, classes, 0))

    def _labelled(self, example: Example, view: View) -> Array:
        assert isinstance(example.label, Path)
        ids = read_mask(example.label)
        (height, width), labelled = ids.shape, self._class_of[ids]
        if abs(np.log(width / height * view.size[1] / view.size[0])) > _SAME_SHAPE:
            raise UsageError(
                f"{example.label}: it is {width}x{height}, and its picture is {view.size[0]}x{view.size[1]} once "
                "upright. Give both the same shape."
            )
        if (unknown := ids[labelled == _UNKNOWN]).size:
            raise UsageError(
                f"{example.label}: it has the class {unknown[0]}, and the known classes go from "
                f"{min(self._match.index_of)} to {max(self._match.index_of)}. Correct the mask or the names of the "
                "classes. If the masks count from 1, write `class_offset: -1`."
            )
        return np.asarray(labelled)


def _nearest(start: float, length: float, cells: int, whole: int) -> Array:
    """Map a row of `cells` pixels onto a row of `whole` pixels by nearest neighbour, with -1 for those outside.

    The first row covers the part of the second from `start` to `start + length`, both given as fractions.
    """
    under = np.floor((start + (np.arange(cells) + 0.5) / cells * length) * whole).astype(int)
    return np.where((under >= 0) & (under < whole), under, -1)
