"""Decodes a YOLO head, however its columns are spread over the outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from hil.answers.arithmetic import as_fractions, class_ids, finite, sigmoid, softmax
from hil.answers.kinds import Objects
from hil.answers.layouts.objects import MOST_CANDIDATES, MOST_OBJECTS, best_first, instance_masks, survivors
from hil.answers.task import DecodeOptions, Layout
from hil.inputs.arrays import Array

DISTANCE_BINS = 16  # YOLOv8 gives each edge's distance from the anchor as a distribution over this many cells.
_NEARLY_ALL = 0.95


@dataclass(frozen=True)
class AnchorTable:
    """An output read as one row for each anchor or pixel."""

    position: int
    width: int
    is_planar: bool  # The columns come first in memory, as in NCHW.

    def read(self, real: Sequence[Array]) -> Array:
        values = real[self.position]
        return values.reshape(self.width, -1).T if self.is_planar else values.reshape(-1, self.width)


@dataclass(frozen=True)
class Columns:
    """Some columns of one table, or the same ones of a table for each scale."""

    tables: tuple[AnchorTable, ...]
    start: int
    width: int

    @classmethod
    def whole(cls, *tables: AnchorTable) -> "Columns":
        return cls(tables, 0, tables[0].width)

    def part(self, start: int, width: int) -> "Columns":
        return Columns(self.tables, self.start + start, width)

    def read(self, real: Sequence[Array]) -> Array:
        scales = [table.read(real)[:, self.start : self.start + self.width] for table in self.tables]
        return scales[0] if len(scales) == 1 else np.concatenate(scales)


@dataclass(frozen=True)
class Prototypes:
    table: AnchorTable
    height: int
    width: int


@dataclass(frozen=True)
class AnchorGrid:
    """The anchors of one scale."""

    rows: int
    columns: int
    stride: int


@dataclass(frozen=True)
class YoloHead:
    description: str
    image: tuple[int, int, int] | None
    boxes: Columns
    # `either` is for boxes in an output of their own, which some exporters give as centres and others as corners.
    box_form: Literal["centres", "corners", "either", "distances"]
    scores: Columns  # There is one for each class, or only the best one if `classes` is set.
    classes: Columns | None = None
    objectness: Columns | None = None
    has_logits: bool = False
    is_suppressed: bool = False  # An end-to-end head lists each object once.
    grids: tuple[AnchorGrid, ...] = ()  # These are needed only to decode boxes that are given as distances.
    coefficients: Columns | None = None
    prototypes: Prototypes | None = None
    keypoints: Columns | None = None
    keypoint_values: int = 3  # x, y and perhaps a score

    def layout(self) -> Layout:
        parts = (self.boxes, self.scores, self.classes, self.coefficients, self.keypoints)
        tables = [table for part in parts if part for table in part.tables]
        tables += [self.prototypes.table] if self.prototypes else []
        return Layout(
            "instances" if self.prototypes else "pose" if self.keypoints else "detect",
            self.description,
            tuple(sorted({table.position for table in tables})),
            self.decode,
            None if self.classes else self.scores.width,
        )

    def decode(self, real: Sequence[Array], wanted: DecodeOptions) -> Objects:
        by_class = self.scores.read(real)
        best = by_class.max(axis=1).astype(np.float32)
        scores = finite(sigmoid(best) if self.has_logits else best)
        if self.objectness:
            scores = scores * finite(self.objectness.read(real)[:, 0])
        rows = best_first(scores, wanted.min_score, MOST_OBJECTS if self.is_suppressed else MOST_CANDIDATES)
        classes = class_ids(self.classes.read(real)[rows, 0], None) if self.classes else by_class[rows].argmax(axis=1)
        found = Objects(self._corners(real, rows), classes, scores[rows])
        if not self.is_suppressed:
            kept = survivors(found.boxes, found.classes, wanted.iou)
            found, rows = replace(found.take(kept), candidates=found), rows[kept]
        if len(found) in (MOST_OBJECTS, len(scores)):
            found = replace(found, cut_off=float(found.scores[-1]))
        if self.keypoints:
            found = replace(found, keypoints=self._keypoints(finite(self.keypoints.read(real)[rows]), rows))
        if self.prototypes and self.coefficients and wanted.masks:
            prototypes = self.prototypes.table.read(real).reshape(self.prototypes.height, self.prototypes.width, -1)
            coefficients = finite(self.coefficients.read(real)[rows])
            found = replace(found, masks=instance_masks(coefficients, prototypes, found.boxes))
        return found

    def _corners(self, real: Sequence[Array], rows: Array) -> Array:
        every = self.boxes.read(real)
        boxes = finite(every[rows])
        if self.box_form == "distances":
            if self.boxes.width > 4:
                boxes = softmax(boxes.reshape(-1, 4, DISTANCE_BINS)) @ np.arange(DISTANCE_BINS, dtype=np.float32)
            centres, cell = self._anchors(rows)
            return np.hstack([(centres - boxes[:, :2]) * cell, (centres + boxes[:, 2:]) * cell])
        # Corners always have x2 >= x1 and y2 >= y1. As centres and sizes, many of a grid's boxes would not.
        is_corners = self.box_form == "corners" or (
            self.box_form == "either" and (every[:, 2:] >= every[:, :2]).mean() > _NEARLY_ALL
        )
        if not is_corners:
            boxes = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
        return as_fractions(boxes.reshape(-1, 2, 2), self.image).reshape(-1, 4)

    def _keypoints(self, values: Array, rows: Array) -> Array:
        points = values.reshape(len(rows), values.shape[1] // self.keypoint_values, self.keypoint_values)
        places, scores = (
            points[..., :2],
            points[..., 2:] if self.keypoint_values == 3 else np.ones_like(points[..., :1]),
        )
        if self.box_form != "distances":
            return np.concatenate([as_fractions(places, self.image), scores], axis=2)
        centres, cell = self._anchors(rows)
        places = (2 * places + centres[:, None] - 0.5) * cell[:, None]
        return np.concatenate([places, sigmoid(scores) if self.keypoint_values == 3 else scores], axis=2)

    def _anchors(self, rows: Array) -> tuple[Array, Array]:
        """Each row's centre in cells, and the size of a cell in fractions of the input. Both are x and y."""
        assert self.image is not None
        starts = np.cumsum([0] + [grid.rows * grid.columns for grid in self.grids])
        scale = np.searchsorted(starts, rows, side="right") - 1
        y, x = np.divmod(rows - starts[scale], np.array([grid.columns for grid in self.grids])[scale])
        strides = np.array([grid.stride for grid in self.grids])[scale]
        return np.stack([x, y], axis=1) + 0.5, strides[:, None] / np.array([self.image[1], self.image[0]])
