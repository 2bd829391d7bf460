"""The facts of a node that an accelerator's fault may depend on. They are read alike from a probe and from a model.

A name followed by its value reads as plain words: `stride 2`. What follows " against " in a name only tells several
classes of one fact apart. Sizes come as classes, since no model has the very sizes of a probe. The likelier causes of a
fault come first, and that order settles ties when faults are grouped.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from hil.model import Model, Operator, Subgraph, Tensor, dtypes
from hil.surgery.tables import tables_of

INPUT_TYPE, OUTPUT_TYPE = "input type", "output type"
LONG_SUM = ("sum length against 256", "above 256")
WIRING = ("output use", "input use")
Facts = Iterator[tuple[str, str]]

# Most ops have their data first.
_DATA_AT = {"TRANSPOSE_CONV": 2, "CONV_3D_TRANSPOSE": 2} | dict.fromkeys(
    ("SELECT", "SELECT_V2", "SPLIT", "EMBEDDING_LOOKUP", "SCATTER_ND", "FILL"), 1
)
_CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV")
_BIAS_AT = {"CONV_2D": 2, "DEPTHWISE_CONV_2D": 2, "FULLY_CONNECTED": 2, "CONV_3D": 2, "TRANSPOSE_CONV": 3}
_REDUCTIONS = ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "REDUCE_ANY", "REDUCE_ALL")
_AXES_AT = {"SPLIT": 0, "SPLIT_V": 2} | dict.fromkeys(
    (*_REDUCTIONS, "ARG_MAX", "ARG_MIN", "CUMSUM", "REVERSE_V2", "EXPAND_DIMS"), 1
)
_BROADCASTING = re.compile(
    "ADD|SUB|MUL|DIV|POW|PRELU|ATAN2|M..IMUM|SQUARED_DIFFERENCE|FLOOR_(DIV|MOD)|LOGICAL_(AND|OR)|SELECT(_V2)?"
    "|(NOT_)?EQUAL|(LESS|GREATER)(_EQUAL)?|BITWISE_XOR|RIGHT_SHIFT"
)
_ENUMS = {
    "padding": ("padding", schema.Padding),
    "fusedActivationFunction": ("activation", schema.ActivationFunctionType),
    "mode": ("mode", schema.MirrorPadMode),
}
_PAIRS = {"stride": ("strideH", "strideW"), "dilation": ("dilationHFactor", "dilationWFactor")}
_CLAMPS = {
    schema.ActivationFunctionType.RELU: (0, math.inf),
    schema.ActivationFunctionType.RELU6: (0, 6),
    schema.ActivationFunctionType.RELU_N1_TO_1: (-1, 1),
}
# These are told in other words, or only repeat what the tensors say.
_TOLD_OTHERWISE = re.compile(r"(stride|dilation|filter)[HW].*|axis|depthMultiplier|.*Type|potScaleInt16|valuesCount")
_WORDING = {"filter": "a {} filter", "broadcast": "{}", "output use": "{}", "input use": "{}", "operands": "{}"}


@dataclass(frozen=True)
class NodeView:
    model: Model
    graph: Subgraph
    op: Operator
    options: dict[str, Any]
    data: Tensor
    output: Tensor

    def input(self, position: int) -> Tensor | None:
        return next(iter(self.graph.tensors_at(self.op.inputs[position : position + 1])), None)

    def numbers(self, position: int) -> list[int]:
        """Those of a constant of indices. Any other input has none."""
        tensor = self.input(position)
        data = self.model.constant(tensor) if tensor and tensor.dtype in ("int32", "int64") else None
        if not tensor or not data or len(data) != dtypes.byte_size(tensor.dtype, tensor.shape):
            return []
        return [int(number) for number in np.frombuffer(data, tensor.dtype)]

    def is_constant(self, tensor: Tensor) -> bool:
        return tensor.is_constant or tensor.index in _wiring(self.model, self.graph.index)[1]


def traits_of(model: Model, subgraph: int, op: Operator) -> dict[str, str]:
    graph = model.subgraphs[subgraph]
    inputs, outputs = graph.tensors_at(op.inputs[_DATA_AT.get(op.name, 0) :]), graph.tensors_at(op.outputs)
    if not inputs or not outputs:
        return {}
    options = tables_of(model).subgraphs[subgraph].operators[op.index].builtinOptions
    node = NodeView(model, graph, op, vars(options) if options else {}, inputs[0], outputs[0])
    readers = (
        _window,
        _options,
        _clamp,
        _axes,
        _movement,
        _broadcast,
        _operands,
        _use,
        _shape,
        _channels,
        _sum,
        _numbers,
    )
    return {name: value for read in readers for name, value in read(node)}


def is_long_sum(op: str, traits: Mapping[str, str]) -> bool:
    """Whether adding up is all that the node does, and of so many values that it may overflow."""
    return op in ("SUM", "MEAN", "CUMSUM") and LONG_SUM in traits.items()


def in_words(name: str, value: str) -> str:
    return _WORDING[name].format(value) if name in _WORDING else f"{name.partition(' against ')[0]} {value}"


@lru_cache(maxsize=4)
def _wiring(model: Model, subgraph: int) -> tuple[frozenset[int], frozenset[int]]:
    """The tensors that a node reads, and those that are only unpacked weights."""
    graph = model.subgraphs[subgraph]
    unpacking = graph.constant_producers(range(len(graph.operators)))
    return (
        frozenset(index for op in graph.operators for index in op.inputs),
        frozenset(index for node in unpacking for index in graph.operators[node].outputs),
    )


def _filter(node: NodeView) -> tuple[int, ...]:
    if "filterHeight" in node.options:
        return node.options["filterHeight"], node.options["filterWidth"]
    weights = node.input(1)
    return weights.shape[1:3] if node.op.name in _CONVOLUTIONS and weights and len(weights.shape) == 4 else ()


def _window(node: NodeView) -> Facts:
    for name, keys in _PAIRS.items():
        if keys[0] in node.options:
            down, across = (node.options[key] for key in keys)
            yield name, str(down) if down == across else f"{down}x{across}"
            yield f"{name} against 1", "above 1" if max(down, across) > 1 else "1"
            yield f"{name} against itself", "the same both ways" if down == across else "not the same both ways"
    if size := _filter(node):
        yield "filter", "x".join(map(str, size))
        yield "filter against 1", "above 1x1" if max(size) > 1 else "of one pixel"
        yield "filter against 2", "odd in size" if size[0] % 2 and size[1] % 2 else "even in size"
        yield "filter against itself", "square" if size[0] == size[1] else "not square"
        if "filterHeight" in node.options:  # In a convolution, this would only be a vaguer word for a 1x1 filter.
            skips = node.options["strideH"] > size[0] or node.options["strideW"] > size[1]
            yield "stride against the filter", "longer than the filter" if skips else "within the filter"
        whole = all(side >= length for side, length in zip(size, node.data.shape[1:3], strict=False))
        yield "filter against the map", "as large as the map" if whole else "smaller than the map"
        if node.output.shape[1:3] == (1, 1):
            overhangs = any(side > length for side, length in zip(size, node.data.shape[1:3], strict=False))
            yield "only window", "larger than the map" if overhangs else "within the map"
    weights, depth = node.input(1), node.data.shape[-1] if node.data.shape else 0
    if size and weights and depth > 0 and weights.shape[-1] > 0:
        if node.op.name == "DEPTHWISE_CONV_2D":
            yield "depth multiplier", "above 1" if weights.shape[-1] > depth else "1"
        elif node.op.name == "CONV_2D":
            yield "groups", "above 1" if depth > weights.shape[-1] else "1"


def _options(node: NodeView) -> Facts:
    for key, value in node.options.items():
        name = re.sub("([A-Z])", r" \1", key).lower()
        if key in _ENUMS:
            name, kind = _ENUMS[key]
            yield name, next((word for word, code in vars(kind).items() if code == value), str(value)).lower()
            if name == "activation":
                yield "activation against none", "fused" if value else "none"
        elif _TOLD_OTHERWISE.fullmatch(key):
            continue
        elif isinstance(value, bool) or key.endswith("Mask"):
            yield name, "on" if value else "off"
        elif isinstance(value, int | float):
            yield name, f"{value:.3g}"
            if key == "beta":
                yield "beta against 1", "1" if value == 1 else "not 1"


def _clamp(node: NodeView) -> Facts:
    """Where the output's range ends at the activation's limits, saturation hides an activation that is lost."""
    limits, output = _CLAMPS.get(node.options.get("fusedActivationFunction")), node.output
    if limits and output.scales and output.zero_points and output.dtype in ("int8", "uint8", "int16"):
        codes, step = np.iinfo(output.dtype), output.scales[0]
        low, high = ((code - output.zero_points[0]) * step for code in (codes.min, codes.max))
        below, above = low < limits[0] - step, high > limits[1] + step
        ends = "both ends" if below and above else "the low end only" if below else "the high end only"
        yield "output range", f"past the activation's at {ends}" if below or above else "within the activation's"


def _axes(node: NodeView) -> Facts:
    if given := _given_axes(node):
        axes, last = _counted_from_the_start(node, given), len(node.data.shape) - 1
        yield "axis", " and ".join(map(str, axes))
        yield "axes against the last", "that include the last" if last in axes else "that leave out the last"
        yield "axes against the first", "that include the first" if 0 in axes else "that leave out the first"
        yield "axis against 0", "given as negative" if min(given) < 0 else "not given as negative"


def _given_axes(node: NodeView) -> list[int]:
    if node.op.name in _AXES_AT:
        return node.numbers(_AXES_AT[node.op.name])
    return [node.options["axis"]] if "axis" in node.options else []


def _counted_from_the_start(node: NodeView, axes: Sequence[int]) -> list[int]:
    adds_one = node.op.name in ("PACK", "EXPAND_DIMS", "ONE_HOT")
    return sorted({axis + (len(node.data.shape) + adds_one) * (axis < 0) for axis in axes})


def _movement(node: NodeView) -> Facts:
    name, before, after = node.op.name, node.data.shape, node.output.shape
    if name == "TRANSPOSE" and (order := node.numbers(1)):
        yield "permutation", ",".join(map(str, order))
    elif name.startswith("RESIZE_") and len(before) == len(after) == 4 and min(before) > 0:
        sides = list(zip(before[1:3], after[1:3], strict=True))
        yield "resizing", "down" if any(new < old for old, new in sides) else "up"
        yield "factor", "not whole" if any(new % old for old, new in sides) else "whole"
    elif name in ("PAD", "PADV2", "MIRROR_PAD", "SLICE", "STRIDED_SLICE", "TILE") and len(before) == len(after) > 0:
        yield "last axis", "kept" if before[-1] == after[-1] else "changed"
        yield "first axis", "kept" if before[0] == after[0] else "changed"
    if name == "STRIDED_SLICE" and (steps := node.numbers(3)):
        yield "step", "negative" if min(steps) < 0 else "above 1" if max(steps) > 1 else "1"
        yield "step against 1", "1" if set(steps) == {1} else "not 1"
    if name in ("SLICE", "STRIDED_SLICE") and (begin := node.numbers(1)):
        yield "start", "negative" if min(begin) < 0 else "above 0" if max(begin) else "0"


def _broadcast(node: NodeView) -> Facts:
    first, second = node.data, node.input(_DATA_AT.get(node.op.name, 0) + 1)
    if not second or not (node.op.name == "BATCH_MATMUL" or _BROADCASTING.fullmatch(node.op.name)):
        return
    end = -2 if node.op.name == "BATCH_MATMUL" else None
    small = {
        name: tensor.shape[:end]
        for name, tensor in (("first", first), ("second", second))
        if math.prod(tensor.shape[:end]) < math.prod(node.output.shape[:end])
    }
    yield "broadcast", "broadcasting" if small else "no broadcasting"
    if small:
        shape = min(small.values(), key=math.prod)
        yield (
            "broadcast against its side",
            "of both operands" if len(small) == 2 else f"of the {next(iter(small))} operand",
        )
        along_channels = math.prod(shape) > 1 and math.prod(shape) == shape[-1]
        kind = "one value" if math.prod(shape) == 1 else "a vector" if along_channels else "a map"
        yield "broadcast against its shape", f"of {kind}"
    if constant := next(filter(node.is_constant, (second, first)), None):
        yield "constant operand", f"of rank {len(constant.shape)}"
    yield "operand ranks", "equal" if len(first.shape) == len(second.shape) else "unequal"


def _operands(node: NodeView) -> Facts:
    name = node.op.name
    for position, word in enumerate(("first", "second", "third")):
        if position != _BIAS_AT.get(name) and (tensor := node.input(position)):
            label = "weights" if position == 1 and name in _BIAS_AT else f"{word} operand"
            yield label, "constant" if node.is_constant(tensor) else "computed"
    if name in _BIAS_AT:
        bias = node.input(_BIAS_AT[name])
        yield "bias", "absent" if not bias else "constant" if node.is_constant(bias) else "computed"
    given = [index for index in node.op.inputs if index >= 0]
    if len(given) > 1:
        yield "operands", "one tensor read twice" if len(set(given)) < len(given) else "distinct operands"
    if name in ("CONCATENATION", "PACK", "ADD_N"):
        yield from _size("number of operands", len(given), (2, 4, 8))
    if name == "CONCATENATION" or _BROADCASTING.fullmatch(name):
        scales = {(each.scales, each.zero_points) for each in node.graph.tensors_at(given) if each.scales}
        if scales:
            yield "operand scales", "unequal" if len(scales) > 1 else "equal"


def _use(node: NodeView) -> Facts:
    read, shown = _wiring(node.model, node.graph.index)[0], set(node.graph.outputs)
    both = read & shown
    gives, takes = both.intersection(node.op.outputs), both.intersection(node.op.inputs)
    yield "output use", f"{'an' if gives else 'no'} output of the model that a node also reads"
    yield "input use", f"{'an' if takes else 'no'} input that is also an output of the model"


def _shape(node: NodeView) -> Facts:
    shape = node.data.shape
    yield "rank", str(len(shape))
    yield "rank against 4", "below 4" if len(shape) < 4 else "4" if len(shape) == 4 else "above 4"
    yield "rank against the output's", "kept" if len(node.output.shape) == len(shape) else "changed"
    if len(shape) > 1:
        yield "batch", "above 1" if shape[0] > 1 else "1"
    if len(shape) == 4:
        height, width = shape[1:3]
        yield "map", "1x1" if height == width == 1 else "one pixel thin" if 1 in (height, width) else "2x2 or more"
        if len(node.output.shape) == 4:
            yield "output map", "1x1" if node.output.shape[1:3] == (1, 1) else "above 1x1"
        yield "map against 2", "odd in size" if height % 2 or width % 2 else "even in size"
        yield "map against itself", "square" if height == width else "not square"
        yield from _size("map side", max(height, width), (8, 32))
    yield from _size("input size", math.prod(shape), (4096, 65536))


def _channels(node: NodeView) -> Facts:
    has_its_own = node.op.name in _BIAS_AT or node.output.shape[-1:] != node.data.shape[-1:]
    for name, tensor in (("input channels", node.data), ("output channels", node.output))[: 1 + has_its_own]:
        if tensor.shape:
            number = tensor.shape[-1]
            for step in (4, 8, 16, 32):
                yield f"{name} against steps of {step}", f"{'not ' if number % step else ''}a multiple of {step}"
            yield from _size(name, number, (1, 4, 8, 16, 32, 256))


def _sum(node: NodeView) -> Facts:
    """How many values go into one result, which is what overflows an accumulator."""
    name, shape, weights, length = node.op.name, node.data.shape, node.input(1), 0
    if name in ("CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED") and weights:
        length = math.prod(weights.shape[1:])
    elif size := _filter(node):
        length = math.prod(size)
    elif name == "BATCH_MATMUL" and len(shape) > 1:
        length = shape[-2 if node.options.get("adjX") else -1]
    elif name in ("SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION") and shape:
        length = shape[-1]
    elif name in (*_REDUCTIONS, "CUMSUM") and (axes := _counted_from_the_start(node, _given_axes(node))):
        length = math.prod(size for axis, size in enumerate(shape) if axis in axes)
    if length:
        yield from _size("sum length", length, (16, 64, 256, 1024, 4096, 8192))


def _size(name: str, number: int, bounds: Sequence[int]) -> Facts:
    """The narrowest class comes first, so that a tie claims least."""
    for bound in (bound for bound in bounds if number <= bound):
        yield f"{name} against {bound}", f"up to {bound}" if bound > 1 else "1"
    for bound in (bound for bound in reversed(bounds) if number > bound):
        yield f"{name} against {bound}", f"above {bound}"


def _numbers(node: NodeView) -> Facts:
    yield INPUT_TYPE, node.data.dtype
    yield OUTPUT_TYPE, node.output.dtype
    if (weights := node.input(1)) and node.op.name in (*_BIAS_AT, "BATCH_MATMUL"):
        yield "weight type", weights.dtype
        if weights.scales:
            yield "weight scales", "for each channel" if len(weights.scales) > 1 else "for the whole tensor"
            yield "weight zero point", "not 0" if any(weights.zero_points) else "0"
    for name, tensor in (("input", node.data), ("output", node.output)):
        if tensor.zero_points:
            zero = tensor.zero_points[0]
            yield f"{name} zero point", "0" if zero == 0 else "negative" if zero < 0 else "positive"
            yield f"{name} zero point against 0", "not 0" if zero else "0"
    if node.data.scales and node.output.scales:
        same = (node.data.scales, node.data.zero_points) == (node.output.scales, node.output.zero_points)
        yield "quantisation", "kept" if same else "changed"
