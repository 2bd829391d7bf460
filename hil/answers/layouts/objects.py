"""From a detector's candidates to the objects that an application would show."""

from dataclasses import replace

import numpy as np
from edgefirst.decoder import Decoder, DimName, Output
from edgefirst.tensor import Tensor, TensorMemory

from hil.answers.kinds import Objects
from hil.inputs.arrays import Array

MOST_OBJECTS = 300  # as in Ultralytics' models
MOST_CANDIDATES = 10_000  # Suppression takes their number squared, and saturated scores make every anchor one.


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
    count = len(boxes)
    if count < 2:
        return np.arange(count)
    # The decoder returns no indices, so each box takes its own along as a mask coefficient. Its rank serves as its
    # score, which settles ties the same way every time.
    _, columns = np.unique(classes, return_inverse=True)
    head = np.zeros((4 + columns.max() + 2, count), np.float32)
    head[:2], head[2:4] = (boxes[:, :2] + boxes[:, 2:]).T / 2, (boxes[:, 2:] - boxes[:, :2]).T
    head[4 + columns, np.arange(count)] = np.linspace(1, 0.5, count)
    head[-1] = np.arange(count)
    batch = (DimName.Batch, 1)
    outputs = [
        Output.detection(dshape=[batch, (DimName.NumFeatures, len(head)), (DimName.NumBoxes, count)]),
        Output.protos(dshape=[batch, (DimName.Height, 2), (DimName.Width, 2), (DimName.NumProtos, 1)]),
    ]
    decoder = Decoder.new_from_outputs(outputs, score_threshold=0.25, iou_threshold=iou)
    decoder.pre_nms_top_k, decoder.max_det = 0, MOST_OBJECTS
    *_, kept = decoder.decode_proto([_tensor(head[None]), _tensor(np.zeros((1, 2, 2, 1), np.float32))], MOST_OBJECTS)
    indices = kept.take_mask_coefficients() if kept else None
    assert indices is not None
    with indices.map() as mapped:
        return np.sort(np.asarray(mapped).ravel().astype(np.int64))


def _tensor(values: Array) -> Tensor:
    tensor = Tensor(list(values.shape), "float32", TensorMemory.MEM)
    tensor.from_numpy(values)
    return tensor


def instance_masks(coefficients: Array, prototypes: Array, boxes: Array) -> Array:
    """`prototypes` is [height, width, coefficients]. Each mask is cut to its box."""
    height, width, _ = prototypes.shape
    masks = np.zeros((len(boxes), height, width), bool)
    edges = np.ceil(np.clip(boxes, 0, 1) * (width, height, width, height) - 0.5).astype(int)
    for mask, weights, (left, top, right, bottom) in zip(masks, coefficients, edges, strict=True):
        mask[top:bottom, left:right] = np.einsum("hwc,c->hw", prototypes[top:bottom, left:right], weights) > 0
    return masks
