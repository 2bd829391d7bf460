"""Give a sketch its type, by the converter's rules."""

import math
from copy import deepcopy
from dataclasses import replace

import numpy as np

from hil.inputs.arrays import Array
from hil.ops.catalogue.rows import ProbeSettings, builtins
from hil.ops.catalogue.sketch import Sketch
from hil.ops.catalogue.versions import version_of
from hil.ops.probe import BuiltProbe
from hil.surgery.graph import DraftGraph, DraftOp, DraftTensor

QUANTISED = ("int8", "uint8", "int16")
# The kernels of these kinds demand one output scale: that of 8 bits, and its zero point in int8.
_FIXED = {"probability": (1 / 256, -128), "unit": (1 / 128, 0), "log_probability": (1 / 16, 127)}
# These are the positions of the data and the bias, and the weights' axis of output channels.
_WEIGHTED = {
    "CONV_2D": (0, 2, 0),
    "DEPTHWISE_CONV_2D": (0, 2, 3),
    "FULLY_CONNECTED": (0, 2, 0),
    "TRANSPOSE_CONV": (2, 3, 0),
}


def in_type(sketch: Sketch, dtype: str) -> BuiltProbe:
    """The result shares nothing that can change with the sketch."""
    tensors = {tensor: replace(tensor) for tensor in sketch.values}
    nodes = list(zip(sketch.graph.ops, sketch.settings, strict=True))
    for group in _sharing_a_scale(sketch):
        _calibrate(sketch, group, tensors, dtype)
    for node, settings in nodes:
        if node.name in _WEIGHTED and (dtype in QUANTISED or settings.get("dynamic_range")):
            _quantise_weights(sketch, node, settings, tensors, dtype)
        elif node.name == "BATCH_MATMUL" and dtype == "int8" and settings.get("second") == "constant":
            assert node.inputs[1]
            _make_symmetric(tensors[node.inputs[1]], sketch.values[node.inputs[1]], None)
    for old, new in tensors.items():
        if old.data is not None:
            new.data = _stored(old.data, new)
    graph = DraftGraph(inputs=[tensors[each] for each in sketch.graph.inputs])
    graph.outputs = [tensors[each] for each in sketch.graph.outputs]
    for node, settings in nodes:
        inputs = [tensors[each] if each else None for each in node.inputs]
        outputs = [tensors[each] for each in node.outputs]
        graph.op(node.name, inputs, outputs, deepcopy(node.options))
        graph.ops[-1].version = version_of(graph.ops[-1], dtype, settings)
    return BuiltProbe(graph, tuple(_stored(sketch.values[each], tensors[each]) for each in sketch.graph.inputs))


def _sharing_a_scale(sketch: Sketch) -> list[list[DraftTensor]]:
    groups = {tensor: [tensor] for tensor in sketch.values if tensor.dtype == sketch.dtype == "float32"}
    for node, settings in zip(sketch.graph.ops, sketch.settings, strict=True):
        if builtins()[node.name].scales == "same" and not settings.get("own_scales"):
            ends = [tensor for tensor in (*node.inputs, *node.outputs) if tensor and tensor in groups]
            joined = list(dict.fromkeys(member for tensor in ends for member in groups[tensor]))
            groups.update(dict.fromkeys(joined, joined))
    return [group for tensor, group in groups.items() if tensor is group[0]]


def _calibrate(sketch: Sketch, group: list[DraftTensor], tensors: dict[DraftTensor, DraftTensor], dtype: str) -> None:
    dtype = sketch.fixed_types.get(group[0], dtype)
    scale, zero_point = _scale_of(sketch, group, dtype) if dtype in QUANTISED else (None, 0)
    for old in group:
        new = tensors[old]
        new.dtype, new.scale, new.zero_point = dtype, scale, zero_point


def _scale_of(sketch: Sketch, group: list[DraftTensor], dtype: str) -> tuple[float, int]:
    room = 1.0
    low, high = _range_of([sketch.values[tensor] for tensor in group])
    for node, settings in zip(sketch.graph.ops, sketch.settings, strict=True):
        if node.outputs[0] in group:
            room = settings.get("room", room)
            low, high = settings.get("output_range", (low, high))
            if fixed := _FIXED.get(builtins()[node.name].scales):
                return (1 / 32768, 0) if dtype == "int16" else (fixed[0], fixed[1] + 128 * (dtype == "uint8"))
    if dtype == "int16":
        return room * max(-low, high) / 32767, 0
    return room * (high - low) / 255, int(np.iinfo(dtype).min) + round(-255 * low / (high - low))


def _range_of(arrays: list[Array]) -> tuple[float, float]:
    """It is widened to round numbers, so that the last bits of a host's float kernels do not reach the file."""
    low, high = min(0.0, *(float(each.min()) for each in arrays)), max(0.0, *(float(each.max()) for each in arrays))
    step = 2.0 ** math.floor(math.log2((high - low) * 1.03 or 1)) / 16
    return math.floor(low / step + 0.001) * step, max(math.ceil(high / step - 0.001), low == 0) * step


def _quantise_weights(
    sketch: Sketch, node: DraftOp, settings: ProbeSettings, tensors: dict[DraftTensor, DraftTensor], dtype: str
) -> None:
    data_at, bias_at, axis = _WEIGHTED[node.name]
    data, weights, bias = (node.inputs[at] if at < len(node.inputs) else None for at in (data_at, 1, bias_at))
    assert data
    assert weights
    if dtype != "uint8":  # Files in uint8 are older than symmetric weights.
        _make_symmetric(tensors[weights], sketch.values[weights], axis if settings["per_channel"] else None)
    if bias and dtype in QUANTISED:
        new = tensors[bias]
        new.dtype, new.zero_point = "int64" if dtype == "int16" else "int32", 0
        new.scale = (tensors[data].scales * tensors[weights].scales).tolist()


def _make_symmetric(tensor: DraftTensor, values: Array, axis: int | None) -> None:
    peaks = abs(values).max(tuple(each for each in range(values.ndim) if each != axis))
    tensor.dtype, tensor.scale, tensor.zero_point, tensor.axis = "int8", (peaks / 127).tolist(), 0, axis or 0


def _stored(values: Array, tensor: DraftTensor) -> Array:
    if tensor.scale is None:
        return values.astype(tensor.dtype)
    scales = tensor.scales.astype(np.float64).reshape([-1 if n == tensor.axis else 1 for n in range(values.ndim)])
    limits = np.iinfo(tensor.dtype)
    return np.asarray(np.clip(np.round(values / scales) + tensor.zero_point, limits.min, limits.max), tensor.dtype)
