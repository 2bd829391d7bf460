"""Convolutions, pools and matrix products."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from hil.ops.catalogue.families.common import activation, second_operand
from hil.ops.catalogue.rows import ProbeSettings
from hil.ops.catalogue.sketch import Sketch
from hil.surgery.graph import DraftTensor


def convolution(sketch: Sketch, op: str, x: DraftTensor, row: ProbeSettings) -> list[DraftTensor]:
    channels = row["channels"][1] if "channels" in row else x.shape[-1]
    size, depth = _pair(row["filter"]), x.shape[-1] // row.get("groups", 1)
    fields = _window(row)
    fields["dilationHFactor"], fields["dilationWFactor"] = _pair(row.get("dilation", 1))
    if op == "CONV_2D":
        weights = _weights(sketch, row, (channels, *size, depth), 0)
    else:
        weights = _weights(sketch, row, (1, *size, channels), 3)
        fields["depthMultiplier"] = channels // depth
    return sketch.apply(op, row, [x, weights, _bias(sketch, channels)], **fields)


def transposed_convolution(sketch: Sketch, op: str, x: DraftTensor, row: ProbeSettings) -> list[DraftTensor]:
    channels, size = row["channels"][1], _pair(row["filter"])
    sides = [
        side * stride + (max(length - stride, 0) if row.get("padding") == "VALID" else 0) - row.get("trim", 0)
        for side, stride, length in zip(x.shape[1:3], _pair(row.get("stride", 1)), size, strict=True)
    ]
    shape = sketch.constant([x.shape[0], *sides, channels])
    inputs = [shape, _weights(sketch, row, (channels, *size, x.shape[-1]), 0), x]
    return sketch.apply(op, row, [*inputs, _bias(sketch, channels)] if row["bias"] else inputs, **_window(row))


def convolution_3d(sketch: Sketch, op: str, x: DraftTensor, row: ProbeSettings) -> list[DraftTensor]:
    size = (*row["filter"], x.shape[-1], row["units"])
    inputs = [x, _weights(sketch, row, size, 4), _bias(sketch, row["units"])]
    return sketch.apply(op, row, inputs, strideD=row.get("stride", 1), **_window(row))


def pool(sketch: Sketch, op: str, x: DraftTensor, row: ProbeSettings) -> list[DraftTensor]:
    height, width = _pair(row["filter"])
    return sketch.apply(op, row, [x], filterHeight=height, filterWidth=width, **_window(row))


def fully_connected(sketch: Sketch, op: str, x: DraftTensor, row: ProbeSettings) -> list[DraftTensor]:
    weights = _weights(sketch, row, (row["units"], row.get("depth", x.shape[-1])), 0)
    bias = _bias(sketch, row["units"]) if row["bias"] else None
    fields = {"keepNumDims": row.get("keep_dims", False), "asymmetricQuantizeInputs": "dynamic_range" in row}
    return sketch.apply(op, row, [x, weights, bias], **fields, **activation(row))


def matrix_product(sketch: Sketch, op: str, x: DraftTensor, row: ProbeSettings) -> list[DraftTensor]:
    inputs = [x, second_operand(sketch, x, row)]
    return sketch.apply(op, row, inputs, adjX=row.get("adjoint_x", False), adjY=row.get("adjoint_y", False))


def _pair(value: int | list[int]) -> list[int]:
    return value if isinstance(value, list) else [value, value]


def _window(row: ProbeSettings) -> dict[str, Any]:
    height, width = _pair(row.get("stride", 1))
    padding = getattr(schema.Padding, row.get("padding", "SAME"))
    return {"strideH": height, "strideW": width, "padding": padding, **activation(row)}


def _weights(sketch: Sketch, row: ProbeSettings, shape: Sequence[int], axis: int) -> DraftTensor:
    """Each channel has its own gain, so that a scale taken from the wrong channel shows."""
    if "second_reads" in row:
        return second_operand(sketch, sketch.results[0], row)
    gains = sketch.random.permutation(np.linspace(1, 1 / row.get("spread", 3), shape[axis]))
    gains = gains.reshape([-1 if n == axis else 1 for n in range(len(shape))])
    terms = math.prod(shape) / shape[axis]
    sizes = sketch.random.uniform(0.1, 1, shape)
    if row.get("positive_weights"):
        values = sizes * gains * 8 / terms
    else:
        values = sizes * sketch.random.choice([-1, 1], shape) * gains * 4 / math.sqrt(terms)
    return sketch.operand(values.astype(np.float32), not row.get("computed_weights"))


def _bias(sketch: Sketch, channels: int) -> DraftTensor:
    return sketch.constant(sketch.random.uniform(-1, 1, channels), "float32")


BUILDERS = (convolution, transposed_convolution, convolution_3d, pool, fully_connected, matrix_product)
