"""Arithmetic that the decoders share. All of it accepts whatever a faulty board may give."""

import numpy as np

from hil.answers.kinds import IMPOSSIBLE_CLASS
from hil.inputs.arrays import Array

_HUGE = 1e6
_SURELY_PIXELS = 3.0  # Fractions of the picture stay near 1, and no object lies wholly within 3 pixels of the corner.


def finite(values: Array) -> Array:
    """As float32, with 0 for NaN, and small enough that sums and products stay finite."""
    bounded = values.astype(np.float32).clip(-_HUGE, _HUGE)
    return np.where(np.isnan(bounded), 0, bounded)


def sigmoid(logits: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-logits)))


def softmax(logits: Array) -> Array:
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))


def class_ids(values: Array, class_count: int | None) -> Array:
    ids = np.rint(values) if values.dtype.kind == "f" else values.astype(np.int64)
    return np.where((ids >= 0) & (ids < (class_count or IMPOSSIBLE_CLASS)), ids, IMPOSSIBLE_CLASS).astype(np.int64)


def as_fractions(points: Array, image: tuple[int, int, int] | None) -> Array:
    """`points` is [objects, points, 2] of x and y, either in pixels or already in fractions of the input."""
    if image is None or not points.size or np.median(np.abs(points).max(axis=(1, 2))) < _SURELY_PIXELS:
        return points
    return points / np.array([image[1], image[0]], np.float32)
