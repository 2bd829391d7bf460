"""Semantic segmentation: a class, a score for each class, or one probability for each pixel."""

import math
from collections.abc import Sequence

import numpy as np

from hil.answers.arithmetic import class_ids
from hil.answers.clues import Clues, OutputClues
from hil.answers.kinds import ClassMap
from hil.answers.layouts.request import LayoutRequest
from hil.answers.task import DecodeOptions, Layout
from hil.inputs.arrays import Array

_USUAL_CLASS_COUNTS = (21, 150)  # Pascal VOC and ADE20K. Cityscapes has 19, but so have the heat maps of OpenPose.
_COARSEST_STRIDE = 16
_LINEAR_OPS = ("CONV_2D", "TRANSPOSE_CONV", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "ADD")


def class_map(request: LayoutRequest) -> Layout | None:
    clues, is_named = request.clues, request.task == "segment"
    if not is_named and len(clues.all_outputs) > 1:
        return None
    maps = [(each, axis) for each in clues.outputs for axis in _class_axes(each, clues, is_named)[:1]]
    evident = [(each, axis) for each, axis in maps if _is_evident(each, axis, request)]
    output, axis = next(iter(evident or (maps if is_named else [])), (None, None))
    if output is None:
        return None
    if axis is not None:
        return _scores(output, axis)
    return _ids(output, clues) if output.holds_ids else _foreground(output, clues)


def _class_axes(output: OutputClues, clues: Clues, is_named: bool) -> list[int | None]:
    """Which of `sizes` can be the classes, given that the others cover the picture. None stands for no such axis."""
    sizes = output.sizes
    planes: dict[int | None, tuple[int, ...]] = {}
    if len(sizes) == 2:
        planes = {None: sizes}
    elif len(sizes) == 3:
        planes = {0: sizes[1:], 2: sizes[:2]} if sizes[0] < min(sizes[1:]) else {2: sizes[:2], 0: sizes[1:]}
    return [axis for axis, plane in planes.items() if _covers(plane, clues)] or (list(planes) if is_named else [])


def _covers(plane: tuple[int, ...], clues: Clues) -> bool:
    strides = [2**power for power in range(_COARSEST_STRIDE.bit_length())]
    image = clues.image
    return image is not None and any(plane == tuple(math.ceil(side / each) for side in image[:2]) for each in strides)


def _is_evident(output: OutputClues, axis: int | None, request: LayoutRequest) -> bool:
    """Restored pictures, depth maps, heat maps and feature maps have such shapes too."""
    if output.is_named("depth", "disp", "heat", "flow"):
        return False
    is_called_so = output.is_named("seg", "mask")
    if axis is None:
        image = request.clues.image
        # A grey picture that goes in and comes out again is being restored.
        from_colour = image is not None and image[2] > 1 and output.sizes == image[:2]
        is_probability = _is_probability(output, request.clues)
        return (output.holds_ids and output.tensor.dtype != "uint8") or is_called_so or (is_probability and from_colour)
    classes = output.sizes[axis]
    is_upsampled = output.last_op == "RESIZE_BILINEAR" and 3 < classes <= max(_USUAL_CLASS_COUNTS)
    is_usual = classes in _USUAL_CLASS_COUNTS
    return is_called_so or output.last_op == "SOFTMAX" or classes == request.label_count or is_usual or is_upsampled


def _is_probability(output: OutputClues, clues: Clues) -> bool:
    op, _ = clues.graph.source(output.tensor.index)
    is_resized = op is not None and op.name.startswith("RESIZE_") and bool(op.inputs)
    return output.holds_probabilities or (
        op is not None and is_resized and clues.graph.last_op(op.inputs[0]) == "LOGISTIC"
    )


def _scores(output: OutputClues, axis: int) -> Layout:
    def decode(real: Sequence[Array], _wanted: DecodeOptions) -> ClassMap:
        return ClassMap(real[output.position].reshape(output.sizes).argmax(axis=axis))

    classes = output.sizes[axis]
    return Layout("segment", f"scores of {classes} classes for each pixel", (output.position,), decode, classes)


def _ids(output: OutputClues, clues: Clues) -> Layout:
    op, ids = clues.graph.source(output.tensor.index)
    classes = None
    if op and op.name == "ARG_MAX" and op.inputs:
        scores, pixels = (math.prod(clues.graph.tensors[each].shape) for each in (op.inputs[0], ids))
        classes = scores // pixels if scores > pixels > 1 else None

    def decode(real: Sequence[Array], _wanted: DecodeOptions) -> ClassMap:
        return ClassMap(class_ids(real[output.position].reshape(output.sizes), classes))

    return Layout("segment", "a class for each pixel", (output.position,), decode, classes)


def _foreground(output: OutputClues, clues: Clues) -> Layout:
    threshold = 0.0 if output.last_op in _LINEAR_OPS and not _is_probability(output, clues) else 0.5

    def decode(real: Sequence[Array], _wanted: DecodeOptions) -> ClassMap:
        return ClassMap((real[output.position].reshape(output.sizes) > threshold).astype(np.int64))

    return Layout(
        "segment", "a score of the foreground for each pixel", (output.position,), decode, 2, has_background=True
    )
