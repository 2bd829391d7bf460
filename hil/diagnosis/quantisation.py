"""Quantisation parameters that runtimes and delegates choke on."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from hil.diagnosis import remedies
from hil.diagnosis.cause import Cause
from hil.model import Model, Operator, Subgraph, Tensor
from hil.text import count

XNNPACK_RATIO_LIMIT = 256
# The positions of the data and the filter among the inputs.
_WEIGHTED = {"CONV_2D": (0, 1), "DEPTHWISE_CONV_2D": (0, 1), "FULLY_CONNECTED": (0, 1), "TRANSPOSE_CONV": (2, 1)}
_SHOWN = 6
# From this step up, at most three scores lie between 0 and 1. A converter gives probabilities a step of 1/256.
_COARSE_STEP = 0.25
_PROBABILITIES = ("LOGISTIC", "SOFTMAX")
# Their outputs hold values of their inputs, perhaps at another scale.
_KEEP_VALUES = frozenset(
    {"QUANTIZE", "DEQUANTIZE", "RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "REVERSE_V2", "TILE", "BROADCAST_TO"}
    | {"CONCATENATION", "PACK", "UNPACK", "SPLIT", "SPLIT_V", "SLICE", "STRIDED_SLICE", "GATHER", "GATHER_ND"}
    | {"PAD", "PADV2", "MIRROR_PAD", "DEPTH_TO_SPACE", "SPACE_TO_DEPTH", "RESIZE_NEAREST_NEIGHBOR"}
)


class _QuantisedScores(NamedTuple):
    """Probabilities on their way through a graph, with the coarsest step that they have had."""

    step: float
    made_by: Operator
    rounded_by: Operator


def describe_tensor(tensor: Tensor) -> str:
    """Such as `int8[1,10] scale 0.0039 zero point -128`."""
    text = f"{tensor.dtype}[{','.join(map(str, tensor.shape_signature))}]"
    if tensor.block_size:
        return f"{text} in blocks of {tensor.block_size}"
    if len(tensor.scales) > 1:
        span = f"{min(tensor.scales):.4g} to {max(tensor.scales):.4g}"
        return f"{text} {len(tensor.scales)} scales from {span} along axis {tensor.quantized_dimension}"
    if tensor.scales:
        return f"{text} scale {tensor.scales[0]:.4g} zero point {tensor.zero_points[0] if tensor.zero_points else 0}"
    return text


def node_name(graph: Subgraph, op: Operator) -> str:
    return f"node {op.index} ({op.name})" + (f" of subgraph {graph.index}" if graph.index else "")


def scale_ratio(graph: Subgraph, op: Operator) -> float | None:
    """Input scale x weight scale / output scale: how many output steps one step of the accumulator makes."""
    positions = () if op.custom else _WEIGHTED.get(op.name, ())
    if not positions or len(op.inputs) <= max(positions) or not op.outputs:
        return None
    tensors = graph.tensors_at((*(op.inputs[at] for at in positions), op.outputs[0]))
    if len(tensors) < 3 or not all(tensor.scales and tensor.dtype in ("int8", "uint8") for tensor in tensors):
        return None
    data, weights, output = tensors
    return data.scales[0] * max(weights.scales) / output.scales[0] if output.scales[0] > 0 else None


def degenerate_scales(model: Model) -> Iterator[Cause]:
    lines = [line for graph in model.subgraphs for line in _degenerate(graph)]
    if lines:
        more = f" There are {len(lines) - 1} more like it." if len(lines) > 1 else ""
        message = f"{lines[0][0].upper()}{lines[0][1:]}.{more}"
        yield Cause("degenerate-scale", message, remedies.DEGENERATE_SCALE, tuple(lines[1:_SHOWN]))


def invalid_axes(model: Model) -> Iterator[Cause]:
    bad = [tensor for graph in model.subgraphs for tensor in graph.tensors if _has_invalid_axis(tensor)]
    if bad:
        message = f"Per-channel scales do not fit their tensor's shape ({len(bad)} in all). TFLite refuses such a file."
        lines = (f"tensor {tensor.index} ({tensor.name}): {describe_tensor(tensor)}" for tensor in bad[:_SHOWN])
        yield Cause("bad-model", message, "Convert the model again with a current converter.", tuple(lines))


def misread_scales(model: Model) -> Iterator[Cause]:
    """The kernel in TFLite's depthwise_conv.cc reads a scale for each channel, and so past the end of a single one."""
    nodes = [node_name(graph, op) for graph in model.subgraphs for op in graph.operators if _is_misread(graph, op)]
    if nodes:
        message = (
            f"TFLite computes {count(len(nodes), 'node')} from stray memory, so the outputs change from run to run: "
            "a depthwise convolution of floats has int8 weights with one scale for all channels."
        )
        remedy = "Convert the model again with per-channel quantisation, or with int8 activations too."
        yield Cause("bad-model", message, remedy, tuple(nodes[:_SHOWN]))


def coarse_scores(model: Model) -> Iterator[Cause]:
    """The CPU loses these scores just as a delegate does, so no comparison of the two shows it."""
    if lines := _lost_scores(model):
        remedy = (
            "Quantise again with the scores as an output of their own, or with what is joined to them, such as boxes, "
            "scaled to between 0 and 1."
        )
        yield Cause("bad-model", lines[0], remedy, lines[1:_SHOWN])


@lru_cache(maxsize=32)
def _lost_scores(model: Model) -> tuple[str, ...]:
    entries = sorted({0, *(signature.subgraph for signature in model.signatures)})
    return tuple(line for entry in entries for line in _lost_in(model.subgraphs[entry]))


def _lost_in(graph: Subgraph) -> Iterator[str]:
    held: dict[int, _QuantisedScores] = {}  # by tensor
    for op in (op for op in graph.operators if not op.custom):
        arriving = [held[index] for index in op.inputs if index in held and op.name in _KEEP_VALUES]
        if op.name in _PROBABILITIES:
            arriving = [_QuantisedScores(0.0, op, op)]
        for tensor in graph.tensors_at(op.outputs) if arriving else ():
            own = arriving[0]._replace(step=_step(tensor), rounded_by=op)
            held[tensor.index] = max((*arriving, own), key=lambda scores: scores.step)
    for tensor in graph.tensors_at(graph.outputs):
        if (scores := held.get(tensor.index)) and scores.step >= _COARSE_STEP:
            left = math.ceil(1 / scores.step) - 1
            kept = f"only {count(left, 'score')}" if left else "no score"
            yield (
                f"The scores of {node_name(graph, scores.made_by)} get a quantisation step of {scores.step:.3g} in "
                f"{node_name(graph, scores.rounded_by)}, so the output '{tensor.name}' can hold "
                f"{kept} between 0 and 1."
            )


def _step(tensor: Tensor) -> float:
    """A scale that is not finite is left to `degenerate_scales`."""
    step = min(tensor.scales, default=0.0) if "int" in tensor.dtype else 0.0
    return step if math.isfinite(step) else 0.0


def _is_misread(graph: Subgraph, op: Operator) -> bool:
    if op.custom or op.name != "DEPTHWISE_CONV_2D" or len(tensors := graph.tensors_at(op.inputs[:2])) < 2:
        return False
    data, weights = tensors
    return (data.dtype, weights.dtype, len(weights.scales)) == ("float32", "int8", 1) and weights.shape[-1:] > (1,)


def _degenerate(graph: Subgraph) -> Iterator[str]:
    for op in graph.operators:
        ratio = scale_ratio(graph, op)
        if ratio is not None and ratio >= XNNPACK_RATIO_LIMIT:
            yield (
                f"{node_name(graph, op)} has input scale x weight scale / output scale = {ratio:.4g}; "
                f"XNNPACK accepts such a node and then fails on it, from {XNNPACK_RATIO_LIMIT} up"
            )
    for tensor in graph.tensors:
        if tensor.dtype in ("int8", "uint8", "int16") and not all(0 < scale < math.inf for scale in tensor.scales):
            yield f"tensor {tensor.index} ({tensor.name}) has a scale that is zero, negative or not finite"


def _has_invalid_axis(tensor: Tensor) -> bool:
    if len(tensor.scales) < 2 or not tensor.shape:
        return False
    axis = tensor.quantized_dimension
    return not 0 <= axis < len(tensor.shape) or tensor.shape[axis] != len(tensor.scales)
