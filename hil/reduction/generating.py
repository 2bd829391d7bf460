"""Draws weights, scales and inputs in place of the real ones.

All that is taken from a real tensor is its mean, its spread and its range, each rounded to a digit or two. That keeps
the arithmetic in the range where it went wrong.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from hil.diagnosis.custom_ops import IN_TFLITE, IN_XNNPACK
from hil.errors import UsageError
from hil.inputs.arrays import Array, from_buffer, integer_range, numpy_type, to_array, to_buffer, to_input
from hil.model import Model, Subgraph, Tensor
from hil.nodes.weights import OPERANDS
from hil.reduction.piece import ModelPiece
from hil.surgery.tables import changed, tables_of

_LONGEST_STRUCTURE = 16
_ZERO_POINT_GRID = 16
_SHAPE_FIRST = ("TRANSPOSE_CONV", "FILL", "SPLIT", "RANGE", "BROADCAST_ARGS")


class ValueRecipe(NamedTuple):
    seed: int
    digits: int = 1
    is_uniform: bool = False  # It fills the whole range, for a fault that only extreme values show.
    gain: int = 1  # Float inputs are this much larger, for a sum that only just overflowed.


RECIPES = (
    ValueRecipe(0),
    ValueRecipe(1, is_uniform=True),
    ValueRecipe(2, 2),
    ValueRecipe(3, 2, is_uniform=True),
    ValueRecipe(4, gain=2),
)


def is_opaque(model: Model) -> bool:
    """Whether it may hold weights in a form that hil cannot write, as a compiled graph or a sparse tensor does."""
    for graph in model.subgraphs:
        unknown = (op for op in graph.operators if op.custom and op.name not in {*IN_TFLITE, *IN_XNNPACK})
        if any(op.custom_options or any(each.is_constant for each in graph.tensors_at(op.inputs)) for op in unknown):
            return True
        if any(each.is_sparse or (each.is_constant and not _is_known(each.dtype)) for each in graph.tensors):
            return True
    return False


def has_weights(model: Model) -> bool:
    """Whether the model holds anything that came from training: weights, or quantisation scales."""
    tensors = ((graph, tensor) for graph in model.subgraphs for tensor in graph.tensors)
    return is_opaque(model) or any(t.scales or (t.is_constant and not is_structure(graph, t)) for graph, t in tensors)


def is_structure(graph: Subgraph, tensor: Tensor) -> bool:
    """Whether the tensor is a few plain integers, such as a shape, an axis or a padding, which must be kept."""
    is_plain = tensor.dtype in ("int32", "int64") and not tensor.scales and tensor.index not in _biases(graph)
    return is_plain and math.prod(tensor.shape) <= _LONGEST_STRUCTURE


def with_generated_inputs(piece: ModelPiece, recipe: ValueRecipe) -> ModelPiece:
    random, graph = np.random.default_rng([recipe.seed, 1]), piece.graph
    # A few integers may also be the words of a user's sentence, which these ops look up or work on.
    data = {
        index
        for op in graph.operators
        if op.name not in _SHAPE_FIRST
        for index in op.inputs[: 2 if op.name.startswith("GATHER") else 1]
    }
    shapes = {each.index for each in graph.tensors_at(graph.inputs) if is_structure(graph, each)} - data
    samples = tuple(
        tuple(
            each if tensor.index in shapes else to_input(_like(to_array(each), tensor, recipe, random), each.dtype)
            for tensor, each in zip(graph.tensors_at(graph.inputs), sample, strict=True)
        )
        for sample in piece.samples
    )
    return replace(piece, samples=samples)


def with_generated_weights(piece: ModelPiece, recipe: ValueRecipe) -> ModelPiece:
    """Replace the weights with random ones, and the biases, scales and zero points, which also come from training."""
    model, random = piece.model, np.random.default_rng([recipe.seed, 2])
    tables, graphs, buffers = tables_of(model), [], [schema.BufferT()]
    for graph, table in zip(model.subgraphs, tables.subgraphs, strict=True):
        tensors = [
            changed(own, quantization=_quantisation(own.quantization, tensor, recipe, random), buffer=0)
            for tensor, own in zip(graph.tensors, table.tensors, strict=True)
        ]
        for bias, operands in _biases(graph).items():
            # Kernels require bias scale = input scale x weight scale.
            if all(each.scales for each in graph.tensors_at((bias, *operands))):
                data, weights = (tensors[index].quantization for index in operands)
                scales = np.asarray(weights.scale * data.scale[0], np.float32)
                zeros = np.zeros(len(scales), np.int64)
                tensors[bias].quantization = changed(tensors[bias].quantization, scale=scales, zeroPoint=zeros)
        for tensor in graph.tensors:
            if stored := model.constant(tensor):
                if not is_structure(graph, tensor):
                    real = from_buffer(stored, tensor.dtype, tensor.shape)
                    stored = to_buffer(_like(real, tensor, recipe, random), tensor.dtype)
                tensors[tensor.index].buffer = len(buffers)
                buffers.append(changed(schema.BufferT(), data=stored))
        graphs.append(changed(table, tensors=tensors))
    return piece.with_tables(changed(tables, subgraphs=graphs, buffers=buffers))


def _is_known(dtype: str) -> bool:
    try:
        numpy_type(dtype)
    except UsageError:
        return False
    return True


def _biases(graph: Subgraph) -> dict[int, tuple[int, int]]:
    """Map each bias tensor to the data tensor and the filter of its op."""
    ports = ((op, *OPERANDS[op.name]) for op in graph.operators if op.name in OPERANDS and not op.custom)
    return {
        op.inputs[bias]: (op.inputs[data], op.inputs[weights])
        for op, data, weights, bias in ports
        if bias < len(op.inputs) and op.inputs[bias] >= 0
    }


def _rough(value: float, recipe: ValueRecipe) -> float:
    return float(f"{value:.{recipe.digits}g}")


def _like(real: Array, tensor: Tensor, recipe: ValueRecipe, random: np.random.Generator) -> Array:
    """Draw random values with about the mean, spread and range of the real ones."""
    kind = real.dtype.kind
    if kind == "O":
        return np.asarray(random.integers(0, 1000, real.shape)).astype(str).astype(object)
    if kind == "b" or not real.size:
        return np.asarray(random.integers(0, 2, real.shape)).astype(real.dtype)
    zero = tensor.zero_points[0] if len(tensor.zero_points) == 1 else 0
    values = np.nan_to_num(real.real.astype(np.float64), posinf=0, neginf=0) - zero
    mean, spread, low, high = (_rough(float(each(values)), recipe) for each in (np.mean, np.std, np.min, np.max))
    if kind in "iu" and not tensor.scales:  # They may be indices, which must stay within their table.
        return np.asarray(random.integers(min(real.min(), 1), real.max(), real.shape, real.dtype, endpoint=True))
    drawn = random.uniform(low, high, real.shape) if recipe.is_uniform else random.normal(mean, spread, real.shape)
    drawn = np.clip(drawn, low, high)
    if kind in "iu":
        least, most = integer_range(tensor.dtype)
        least += tensor.is_constant and tensor.dtype == "int8"  # Weights are symmetric, and so never -128.
        drawn = np.clip(np.rint(drawn) + _zero_point(zero, tensor.dtype), least, most)
    elif kind == "f":
        limits = np.finfo(real.dtype)
        drawn = np.clip(drawn * (1 if tensor.is_constant else recipe.gain), limits.min, limits.max)
    return np.asarray(drawn).astype(real.dtype)


def _quantisation(table: Any, tensor: Tensor, recipe: ValueRecipe, random: np.random.Generator) -> Any:
    """Round the scales and zero points so that they give nothing away.

    Equal scales stay equal, which many ops require. A power of two is kept, since ops such as SOFTMAX prescribe it.
    """
    if not tensor.scales:
        return table
    low, high = (
        each if math.frexp(each)[0] == 0.5 else _rough(each, recipe)
        for each in (min(tensor.scales), max(tensor.scales))
    )
    scales = np.full(len(tensor.scales), high)
    if 0 < low < high:
        # Dead channels have tiny scales, so the lowest says little of the rest.
        middle = _rough(float(np.median(tensor.scales)), recipe)
        scales = np.clip(middle * random.lognormal(0, 0.3, len(scales)), low, high)
        scales[:2] = random.permutation([low, high]) if recipe.is_uniform else scales[:2]
    zero_points = [_zero_point(each, tensor.dtype) for each in tensor.zero_points]
    return changed(table, scale=scales.astype(np.float32), zeroPoint=np.array(zero_points, np.int64))


def _zero_point(real: int, dtype: str) -> int:
    rounded = round(real / _ZERO_POINT_GRID) * _ZERO_POINT_GRID
    return min(rounded, integer_range(dtype)[1]) if rounded and "int" in dtype else rounded
