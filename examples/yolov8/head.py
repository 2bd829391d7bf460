"""From a YOLOv8 model's outputs to boxes and masks. It needs only numpy, which boards have."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

STRIDES = (8, 16, 32)
BINS = 16  # An undecoded edge is a distribution over this many cells.
POSE_COLUMNS = 1 + 17 * 3  # A person's score and keypoints follow the box.
MOST_OBJECTS = 300
MOST_CANDIDATES = 3000


class Found(NamedTuple):
    boxes: np.ndarray  # [objects, 4]: left, top, right and bottom in pixels
    scores: np.ndarray
    classes: np.ndarray
    masks: list[np.ndarray] | None  # Each covers its object's box, and is above 0 on the object.


class Head:
    """Tells the outputs apart by their shapes. Each is read as a table with one row for each anchor."""

    def __init__(self, details: list[dict], size: tuple[int, int], label_count: int, metadata: dict) -> None:
        if metadata.get("task", "detect") not in ("detect", "segment"):
            raise ValueError(f"this example detects and segments, but the model's task is {metadata['task']}.")
        self._size = np.array(size * 2, np.float32)
        self._shapes = [tuple(each["shape"].tolist()) for each in details]
        grids = {stride: (size[1] // stride, size[0] // stride) for stride in (4, *STRIDES)}
        maps = {stride: self._maps_on(grid) for stride, grid in grids.items()}
        self._is_planar = any(self._shapes[at][1:3] != grids[stride] for stride in grids for at in maps[stride])
        self._prototypes = maps[4][0] if maps[4] else None
        self._mask_width = 0 if self._prototypes is None else self._width(self._prototypes)
        self._is_by_scale = bool(maps[STRIDES[0]])
        if self._is_by_scale:
            # Each part is a list of outputs: one for each scale, or else only one.
            scales = [sorted(maps[stride], key=lambda at: self._order(at, details)) for stride in STRIDES]
            parts = [list(same) for same in zip(*scales)]
            self._anchors = np.concatenate([_anchors(grids[stride], stride) for stride in STRIDES])
        else:
            parts = [[at] for at, shape in enumerate(self._shapes) if len(shape) == 3]
            parts.sort(key=lambda part: self._order(part[0], details))
        if len({self._order(part[0], details) for part in parts}) < len(parts):
            raise ValueError("two outputs have the same shape, and nothing tells which of them holds the scores.")
        anchors = sum(rows * columns for stride, (rows, columns) in grids.items() if stride in STRIDES)
        self._assign(parts, anchors, label_count)

    def _maps_on(self, grid: tuple[int, int]) -> list[int]:
        return [at for at, shape in enumerate(self._shapes) if len(shape) == 4 and grid in (shape[1:3], shape[2:])]

    def _width(self, at: int) -> int:
        shape = self._shapes[at]
        return min(shape[1:]) if len(shape) == 3 else shape[1 if self._is_planar else 3]

    def _order(self, at: int, details: list[dict]) -> tuple[int, float]:
        """With 4, 32 or 64 classes two outputs are equally wide. The scores then come last, by their zero point."""
        zero_point = details[at]["quantization"][1]
        return self._width(at), zero_point if self._is_by_scale else -zero_point

    def _assign(self, parts: list[list[int]], anchors: int, label_count: int) -> None:
        def take(width: int) -> list[int]:
            part = next((part for part in parts if self._width(part[0]) == width), None)
            if part is None:
                raise self._unknown()
            parts.remove(part)
            return part

        self._is_listed = False
        if len(parts) == 1 and not self._is_by_scale:
            self._parts, (at,) = parts, parts[0]
            rows, classes = max(self._shapes[at]), self._width(at) - 4 - self._mask_width
            self._is_listed = classes == 2 and rows != anchors  # It has a score and a class, as with nms=True.
            if not self._is_listed and (rows != anchors or classes < 1):
                raise self._unknown()
        else:
            boxes = take(4 * BINS if self._is_by_scale else 4)
            coefficients = [take(self._mask_width)] if self._mask_width else []
            if len(parts) != 1:
                raise self._unknown()
            self._parts, classes = [boxes, parts[0], *coefficients], self._width(parts[0][0])
        if classes == POSE_COLUMNS and not label_count:
            raise ValueError(f"this looks like a pose model. If it does have {classes} classes, give --labels.")
        if not self._is_listed and label_count not in (0, classes):
            raise ValueError(f"there are {label_count} labels, but the outputs hold {classes} classes.")

    def _unknown(self) -> ValueError:
        return ValueError(f"these are not the outputs of a YOLOv8 model: {', '.join(map(str, self._shapes))}")

    def _table(self, outputs: list[np.ndarray], part: list[int]) -> np.ndarray:
        tables = []
        for at in part:
            values, width = outputs[at][0], self._width(at)
            is_planar = self._is_planar if values.ndim == 3 else values.shape[0] == width
            tables.append(values.reshape(width, -1).T if is_planar else values.reshape(-1, width))
        return np.concatenate(tables) if len(tables) > 1 else tables[0]

    def decode(self, outputs: list[np.ndarray], min_score: float, iou: float) -> Found:
        """`outputs` are dequantised. The boxes are in the input's pixels."""
        tables = [self._table(outputs, part) for part in self._parts]
        if len(tables) == 1:
            tables = np.split(tables[0], [4, tables[0].shape[1] - self._mask_width], axis=1)
        scores = tables[1][:, 0] if self._is_listed else tables[1].max(axis=1)
        if self._is_by_scale:
            scores = 1 / (1 + np.exp(-scores.clip(-30, 30)))
        rows = np.flatnonzero(scores >= min_score)
        rows = rows[np.argsort(-scores[rows], kind="stable")[:MOST_CANDIDATES]]
        classes = tables[1][rows, 1].round().astype(int) if self._is_listed else tables[1][rows].argmax(axis=1)
        boxes = self._corners(tables[0][rows], rows).clip(0, self._size)
        if not self._is_listed:
            kept = suppress(boxes, classes, iou)
            rows, classes, boxes = rows[kept], classes[kept], boxes[kept]
        masks = None if self._prototypes is None else self._masks(outputs[self._prototypes][0], tables[2][rows], boxes)
        return Found(boxes, scores[rows], classes, masks)

    def _corners(self, boxes: np.ndarray, rows: np.ndarray) -> np.ndarray:
        if self._is_by_scale:
            logits = boxes.reshape(-1, 4, BINS)
            weights = np.exp(logits - logits.max(axis=2, keepdims=True))
            cells = (weights @ np.arange(BINS)) / weights.sum(axis=2)
            centres, strides = self._anchors[rows, :2], self._anchors[rows, 2:]
            return np.hstack([centres - cells[:, :2], centres + cells[:, 2:]]) * strides
        if boxes.max(initial=0) < 3:  # Most exports give fractions of the input, and some give pixels.
            boxes = boxes * self._size
        if self._is_listed:
            return boxes
        return np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])

    def _masks(self, prototypes: np.ndarray, coefficients: np.ndarray, boxes: np.ndarray) -> list[np.ndarray]:
        prototypes = prototypes.transpose(1, 2, 0) if self._is_planar else prototypes
        last = np.array(prototypes.shape[1::-1]) - 1
        starts = np.minimum(np.rint(boxes[:, :2] / 4), last).astype(int)
        ends = np.maximum(np.rint(boxes[:, 2:] / 4), starts + 1).astype(int)
        return [
            prototypes[top:bottom, left:right] @ weights
            for (left, top), (right, bottom), weights in zip(starts, ends, coefficients)
        ]


def _anchors(grid: tuple[int, int], stride: int) -> np.ndarray:
    """For each cell, its centre's x and y in cells, and the stride."""
    y, x = np.indices(grid).reshape(2, -1) + 0.5
    return np.stack([x, y, np.full_like(x, stride)], axis=1)


def suppress(boxes: np.ndarray, classes: np.ndarray, iou: float) -> np.ndarray:
    """The indices that non-maximum suppression keeps, of boxes that come best first."""
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    waiting, kept = np.arange(len(boxes)), []
    while waiting.size and len(kept) < MOST_OBJECTS:
        best, rest = waiting[0], waiting[1:]
        kept.append(best)
        sides = np.minimum(boxes[rest, 2:], boxes[best, 2:]) - np.maximum(boxes[rest, :2], boxes[best, :2])
        shared = sides.clip(0).prod(axis=1)
        waiting = rest[(classes[rest] != classes[best]) | (shared <= iou * (areas[rest] + areas[best] - shared))]
    return np.array(kept, int)
