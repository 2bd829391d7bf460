"""Detections, decoded from the outputs of the SSD post-process or from a raw YOLO head."""

from dataclasses import dataclass

import numpy as np

from hil.checks.parity.expectation import BoxFormat
from hil.inputs.arrays import Array

_MOST_DETECTIONS = 300
_SUPPRESSION_IOU = 0.45


@dataclass(frozen=True)
class Boxes:
    corners: Array  # left, top, right, bottom; in the model's own units
    classes: Array
    scores: Array
    cut_off: float = 0.0  # the lowest score of a full list; others like it may have found no place
    raw: bool = False  # every anchor is listed, so most objects appear many times

    def __len__(self) -> int:
        return len(self.scores)

    def take(self, indices: Array | list[int]) -> "Boxes":
        return Boxes(self.corners[indices], self.classes[indices], self.scores[indices], self.cut_off)

    def overlaps(self, corners: Array) -> Array:
        """Intersection over union of each box with one other. Boxes without area overlap only when equal."""
        sides = np.minimum(self.corners[:, 2:], corners[2:]) - np.maximum(self.corners[:, :2], corners[:2])
        shared = np.maximum(sides, 0).prod(axis=1)
        areas = np.abs(self.corners[:, 2:] - self.corners[:, :2]).prod(axis=1) + abs((corners[2:] - corners[:2]).prod())
        overlap = np.divide(shared, areas - shared, out=np.zeros_like(shared), where=areas > shared)
        return np.where((self.corners == corners).all(axis=1), 1.0, overlap)

    def found(self, min_score: float) -> "Boxes":
        """What an application would show, best first."""
        order = np.argsort(-self.scores, kind="stable")
        waiting = self.take(order[(self.scores[order] >= min_score) & (self.scores[order] > 0)])
        if not self.raw:
            return waiting
        alive = np.ones(len(waiting), bool)
        kept: list[int] = []
        while alive.any() and len(kept) < _MOST_DETECTIONS:
            best = int(alive.argmax())
            kept.append(best)
            same = waiting.classes == waiting.classes[best]
            alive &= ~(same & (waiting.overlaps(waiting.corners[best]) > _SUPPRESSION_IOU))
        return waiting.take(kept)


def ssd_boxes(corners: Array, classes: Array, scores: Array) -> Boxes:
    return Boxes(corners.reshape(-1, 4)[:, [1, 0, 3, 2]], classes.ravel(), scores.ravel(), _lowest(scores))


def head_format(shape: tuple[int, ...], named: BoxFormat | None = None) -> BoxFormat | None:
    """The kind of YOLO head that an output of this shape can be."""
    if len(shape) != 3 or shape[0] != 1 or min(shape[1:]) < 5 or named == "ssd":
        return None
    if shape[1] < shape[2]:
        guess: BoxFormat = "yolov8"
    else:
        guess = "end2end" if shape[2] == 6 and shape[1] <= _MOST_DETECTIONS else "yolov5"
    kind = named or guess
    return None if kind != "yolov8" and min(shape[1:]) < 6 else kind


def yolo_boxes(head: Array, kind: BoxFormat) -> Boxes:
    rows = head[0].T if head.shape[1] < head.shape[2] else head[0]
    if kind == "end2end":
        return Boxes(rows[:, :4], np.rint(rows[:, 5]), rows[:, 4], _lowest(rows[:, 4]))
    scores = rows[:, 4:] if kind == "yolov8" else rows[:, 5:] * rows[:, 4:5]
    centre, half = rows[:, :2], rows[:, 2:4] / 2
    return Boxes(np.hstack([centre - half, centre + half]), scores.argmax(axis=1), scores.max(axis=1), raw=True)


def _lowest(scores: Array) -> float:
    return float(scores.min()) if scores.size else 0.0
