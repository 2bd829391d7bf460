"""The overlap that a user asks of segmentation masks, held against one sample."""

import numpy as np

from hil.checks.parity.expectation import Mask
from hil.checks.parity.outputs import Pair
from hil.checks.parity.reading import Reading, load, round_down
from hil.inputs.arrays import Array

_MIN_IOU = 0.8
_THRESHOLD = 0.5
_SMALLEST_CLASS = 0.01  # This is a part of the pixels. The overlap of anything smaller is mostly its edge.


def read_mask(pair: Pair, limits: Mask) -> Reading:
    threshold, min_iou = _THRESHOLD if limits.threshold is None else limits.threshold, limits.min_iou or _MIN_IOU
    expected, got = (_labels(side, pair.output.exact, threshold) for side in (pair.expected, pair.got))
    overlap = _least_overlap(expected, got)
    return Reading(
        f"masks overlap by {overlap:.3f} in sample {pair.sample} (min_iou {min_iou:g})",
        load(1 - overlap, 1 - min_iou + 1e-12),
        round_down(overlap),
        vacuous=not expected.any(),
    )


def _labels(values: Array, exact: bool, threshold: float) -> Array:
    """A class for each pixel, from classes themselves, from one score, or from a score for each class."""
    if exact:
        return values
    if values.ndim < 4 and values.squeeze().ndim < 3:
        return values > threshold
    axis = -3 if values.shape[-3] < min(values.shape[-2:]) else -1
    return values > threshold if values.shape[axis] == 1 else np.asarray(values.argmax(axis=axis))


def _least_overlap(expected: Array, got: Array) -> float:
    """Intersection over union of the worst class, and never more than the share of pixels that agree."""
    labels, flat = np.unique(np.stack([expected, got]).ravel(), return_inverse=True)
    a, b = flat.reshape(2, -1)
    shared = np.bincount(a[a == b], minlength=len(labels))
    union = np.bincount(flat, minlength=len(labels)) - shared
    return float((shared / union)[union >= _SMALLEST_CLASS * a.size].min(initial=(a == b).mean()))
