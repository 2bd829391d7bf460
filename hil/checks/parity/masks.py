"""Overlap of segmentation masks."""

import numpy as np

from hil.checks.parity.expectation import Mask
from hil.checks.parity.outputs import Output
from hil.checks.parity.reading import Reading, load, round_down, worst
from hil.inputs.arrays import Array

_SMALLEST_CLASS = 0.01  # of a mask's pixels; the overlap of anything smaller is mostly its edge


def _labels(values: Array, exact: bool, threshold: float) -> Array:
    """A class for each pixel, from classes themselves, from one score, or from a score for each class."""
    if exact:
        return values
    if values.ndim < 4 and values.squeeze().ndim < 3:
        return values > threshold
    axis = -3 if values.shape[-3] < min(values.shape[-2:]) else -1
    return values > threshold if values.shape[axis] == 1 else np.asarray(values.argmax(axis=axis))


def read_mask(output: Output, limits: Mask) -> Reading:
    expected, got = (
        [_labels(each, output.exact, limits.threshold) for each in side] for side in (output.expected, output.got)
    )
    gaps = [1 - _least_overlap(a, b) for a, b in zip(expected, got, strict=True)]
    sample = worst(gaps)
    overlap = round_down(1 - gaps[sample])
    classes = {label for each in expected for label in np.unique(each).tolist()}
    return Reading(
        f"masks overlap by {1 - gaps[sample]:.3f} in sample {sample} (min_iou {limits.min_iou:g})",
        [load(gap, 1 - limits.min_iou + 1e-12) for gap in gaps],
        {"mask": limits.model_copy(update={"min_iou": overlap}) if overlap else limits},
        vacuous=len(classes) < 2,
    )


def _least_overlap(expected: Array, got: Array) -> float:
    """Intersection over union of the worst class, and never more than the share of pixels that agree."""
    labels, flat = np.unique(np.stack([expected, got]).ravel(), return_inverse=True)
    a, b = flat.reshape(2, -1)
    shared = np.bincount(a[a == b], minlength=len(labels))
    union = np.bincount(flat, minlength=len(labels)) - shared
    return float((shared / union)[union >= _SMALLEST_CLASS * a.size].min(initial=(a == b).mean()))
