"""From a detector's candidates to the objects that an application would show."""

from dataclasses import replace

import numpy as np

from hil.answers.distance import overlaps
from hil.answers.kinds import Objects
from hil.inputs.arrays import Array

MOST_OBJECTS = 300  # as in Ultralytics' models
MOST_CANDIDATES = 10_000  # Saturated scores make every anchor a candidate, which would slow suppression.


def best_first(scores: Array, min_score: float, most: int) -> Array:
    """The indices of the scores that reach `min_score`. Zero marks an empty place, and NaN reaches nothing."""
    passed = np.flatnonzero((scores >= min_score) & (scores > 0))
    return np.asarray(passed[np.argsort(-scores[passed], kind="stable")[:most]])


def listed(objects: Objects, min_score: float) -> Objects:
    """Of a list with a fixed number of places, the objects that reach `min_score`."""
    found = objects.take(best_first(objects.scores, min_score, MOST_OBJECTS))
    if len(found) == MOST_OBJECTS:
        return replace(found, cut_off=float(found.scores[-1]))
    return replace(found, cut_off=max(float(objects.scores.min()), 0.0) if len(objects) else 0.0)


def survivors(boxes: Array, classes: Array, iou: float) -> Array:
    """Non-maximum suppression within each class, of boxes that come best first. Gives the indices that stay."""
    kept: list[int] = []
    is_left = np.ones(len(boxes), bool)
    while is_left.any() and len(kept) < MOST_OBJECTS:
        kept.append(best := int(is_left.argmax()))
        rivals = np.flatnonzero(is_left & (classes == classes[best]))
        is_left[rivals] = overlaps(boxes[best : best + 1], boxes[rivals])[0] <= iou
        is_left[best] = False
    return np.array(kept, np.int64)


def instance_masks(coefficients: Array, prototypes: Array, boxes: Array) -> Array:
    """`prototypes` is [height, width, coefficients]. Each mask is cut to its box."""
    height, width, _ = prototypes.shape
    masks = np.zeros((len(boxes), height, width), bool)
    edges = np.ceil(np.clip(boxes, 0, 1) * (width, height, width, height) - 0.5).astype(int)
    for mask, weights, (left, top, right, bottom) in zip(masks, coefficients, edges, strict=True):
        mask[top:bottom, left:right] = np.einsum("hwc,c->hw", prototypes[top:bottom, left:right], weights) > 0
    return masks
