"""Makes a piece's tensors smaller for as long as the fault stays."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from hil.inputs.arrays import Array, from_buffer, to_array, to_buffer, to_input
from hil.model import Model, Operator, Subgraph, Tensor
from hil.nodes.selection import bytes_of
from hil.nodes.weights import OPERANDS
from hil.reduction.bench import FailingPiece, ReductionBench
from hil.reduction.generating import is_opaque, is_structure
from hil.reduction.piece import ModelPiece
from hil.surgery.tables import changed, tables_of

Shape = tuple[int, ...]
_MOST_RUNS = 40
_RESIZES = ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")


class _AxisGroup(NamedTuple):
    """All axes of one size and kind, which are shrunk together. If that guess is wrong, the host rejects the model."""

    size: int
    is_spatial: bool


def shrunk(bench: ReductionBench, failure: FailingPiece) -> FailingPiece:
    first, last_run = failure, bench.runs + _MOST_RUNS
    model = failure.piece.model
    if is_opaque(model) or len(model.subgraphs) > 1 or any(each.block_size for each in failure.piece.graph.tensors):
        return failure
    groups = {each for axes in _axis_groups(failure.piece.graph).values() for each in axes if each}
    # Shrink small groups first. Otherwise a large one could reach the size of another, and merge with it.
    for group in sorted(groups, key=lambda each: (not each.is_spatial, each.size)):
        for size in _smaller_sizes(group.size):
            if bench.runs >= last_run:
                return failure
            piece = _resized(bench, failure.piece, group, size)
            if piece and (found := bench.failure_of(piece)) and found.is_as_plain_as(first):
                failure = found
                break
    return failure


def fitted(bench: ReductionBench, piece: ModelPiece) -> ModelPiece | None:
    """Gives each computed tensor the shape that follows from the samples. None if the host cannot run the piece."""
    fed = {index: each.shape for index, each in zip(piece.graph.inputs, piece.samples[0], strict=True)}
    piece = _with_shapes(piece, fed, {})
    if (values := bench.all_on_host(piece)) is None or not all(math.prod(each[0].shape) for each in values.values()):
        return None
    return _with_shapes(piece, {index: each[0].shape for index, each in values.items()}, {})


def _smaller_sizes(size: int) -> list[int]:
    """Return smaller sizes to try, each with the same remainder as `size` modulo some power of two.

    Many faults depend on that remainder. A size of 1 is left out, since delegates use other kernels for it.
    """
    sizes = {2**power + size % 2**power for power in range(1, size.bit_length())}
    return sorted(each for each in sizes if each < size)


def _axis_groups(graph: Subgraph) -> dict[int, list[_AxisGroup | None]]:
    """Return the group of each axis of each data tensor. A filter's height and width get None, and never shrink."""
    filters = {op.inputs[1] for op in graph.operators if op.name in OPERANDS}
    filters |= {op.inputs[0] for op in graph.operators if op.name == "DEQUANTIZE" and op.outputs[0] in filters}

    def group(tensor: Tensor, axis: int) -> _AxisGroup | None:
        is_spatial = len(tensor.shape) == 4 and axis in (1, 2)
        return None if is_spatial and tensor.index in filters else _AxisGroup(tensor.shape[axis], is_spatial)

    data = (tensor for tensor in graph.tensors if not is_structure(graph, tensor))
    return {tensor.index: [group(tensor, axis) for axis in range(len(tensor.shape))] for tensor in data}


def _resized(bench: ReductionBench, piece: ModelPiece, group: _AxisGroup, size: int) -> ModelPiece | None:
    model, graph = piece.model, piece.graph
    shapes = {tensor.index: tensor.shape for tensor in graph.tensors}
    for index, axes in _axis_groups(graph).items():
        shapes[index] = tuple(size if each == group else old for each, old in zip(axes, shapes[index], strict=True))
    constants = {
        each.index: _cropped(_values(model, each), shapes[each.index]) for each in graph.tensors if each.is_constant
    }
    for op in graph.operators:
        constants |= dict(_stated_shapes(graph, op, shapes, constants))
    samples = tuple(
        tuple(
            to_input(_cropped(to_array(each), shapes[at]), each.dtype)
            for at, each in zip(graph.inputs, sample, strict=True)
        )
        for sample in piece.samples
    )
    smaller = fitted(bench, replace(_with_shapes(piece, shapes, constants), samples=samples))
    if smaller is None or _channel_ratios(smaller.graph) != _channel_ratios(graph):
        return None
    return smaller if sum(map(bytes_of, smaller.graph.tensors)) < sum(map(bytes_of, graph.tensors)) else None


def _stated_shapes(
    graph: Subgraph, op: Operator, shapes: Mapping[int, Shape], constants: Mapping[int, Array]
) -> Iterator[tuple[int, Array]]:
    """Yield the new value of each constant that gives an op its output shape, as that of RESHAPE does."""
    if op.name == "RESHAPE" and op.inputs[1:] and op.inputs[1] in constants:
        yield op.inputs[1], np.array(shapes[op.outputs[0]])
    elif op.name in _RESIZES and op.inputs[1] in constants:
        yield (
            op.inputs[1],
            constants[op.inputs[1]] * shapes[op.inputs[0]][1:3] // graph.tensors[op.inputs[0]].shape[1:3],
        )
    elif op.name == "TRANSPOSE_CONV" and op.inputs[0] in constants:
        before, after = np.array(graph.tensors[op.inputs[2]].shape), np.array(shapes[op.inputs[2]])
        stated = constants[op.inputs[0]]
        yield op.inputs[0], np.append((stated - (before - after) * (stated // before))[:3], shapes[op.inputs[1]][0])


def _channel_ratios(graph: Subgraph) -> list[float]:
    """Return each convolution's ratio of input channels to filter channels.

    Shrinking must keep it. TFLite would accept another ratio, but as a grouped convolution, which is a different op.
    """
    convolutions = (op for op in graph.operators if op.name in ("CONV_2D", "DEPTHWISE_CONV_2D"))
    return [graph.tensors[op.inputs[0]].shape[-1] / graph.tensors[op.inputs[1]].shape[-1] for op in convolutions]


def _values(model: Model, tensor: Tensor) -> Array:
    return from_buffer(model.constant(tensor) or b"", tensor.dtype, tensor.shape)


def _cropped(values: Array, shape: Shape) -> Array:
    return np.asarray(values[tuple(map(slice, shape))])


def _with_shapes(piece: ModelPiece, shapes: Mapping[int, Shape], constants: Mapping[int, Array]) -> ModelPiece:
    tables = tables_of(piece.model)
    main, *others = tables.subgraphs
    tensors, buffers = list(main.tensors), list(tables.buffers)
    for index, shape in shapes.items():
        quantisation = _for_shape(tensors[index].quantization, shape)
        tensors[index] = changed(tensors[index], shape=list(shape), shapeSignature=None, quantization=quantisation)
    for index, values in constants.items():
        buffers[main.tensors[index].buffer] = schema.BufferT()  # Two tensors may have shared it.
        tensors[index] = changed(tensors[index], buffer=len(buffers))
        buffers.append(changed(schema.BufferT(), data=to_buffer(values, piece.graph.tensors[index].dtype)))
    operators = [
        changed(op, builtinOptions=changed(op.builtinOptions, newShape=list(tensors[op.outputs[0]].shape)))
        if getattr(op.builtinOptions, "newShape", None) is not None and op.outputs[0] in shapes
        else op
        for op in main.operators
    ]
    graphs = [changed(main, tensors=tensors, operators=operators), *others]
    return piece.with_tables(changed(tables, subgraphs=graphs, buffers=buffers))


def _for_shape(quantisation: Any, shape: Shape) -> Any:
    if quantisation is None or quantisation.scale is None or len(quantisation.scale) < 2:
        return quantisation
    channels = shape[min(quantisation.quantizedDimension, len(shape) - 1)]
    zero_points = None if quantisation.zeroPoint is None else quantisation.zeroPoint[:channels]
    return changed(quantisation, scale=quantisation.scale[:channels], zeroPoint=zero_points)
