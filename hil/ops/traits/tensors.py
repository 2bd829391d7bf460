"""The traits of a node's tensors: their shapes, sizes, types and quantisation."""

import math

from hil.ops.traits.node import BIAS_INPUT, REDUCTIONS, NodeView, Traits, size_classes
from hil.ops.traits.options import given_axes, non_negative_axes
from hil.ops.traits.windows import filter_size

INPUT_TYPE, OUTPUT_TYPE = "input type", "output type"
LONG_SUM = ("sum length against 256", "above 256")


def shape_traits(node: NodeView) -> Traits:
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
        yield from size_classes("map side", max(height, width), (8, 32))
    yield from size_classes("input size", math.prod(shape), (4096, 65536))


def channel_traits(node: NodeView) -> Traits:
    """An NPU works on blocks of channels, so a count that does not fill the last block takes another code path."""
    shapes = {"input channels": node.data.shape}
    if node.op.name in BIAS_INPUT or node.output.shape[-1:] != node.data.shape[-1:]:
        shapes["output channels"] = node.output.shape
    for name, shape in shapes.items():
        if shape:
            channels = shape[-1]
            for step in (4, 8, 16, 32):
                yield f"{name} against steps of {step}", f"{'not ' if channels % step else ''}a multiple of {step}"
            yield from size_classes(name, channels, (1, 4, 8, 16, 32, 256))


def sum_length_traits(node: NodeView) -> Traits:
    """Classify how many values are added up for one result, since a long sum can overflow an accumulator."""
    name, shape, weights, length = node.op.name, node.data.shape, node.input(1), 0
    if name in ("CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED") and weights:
        length = math.prod(weights.shape[1:])
    elif size := filter_size(node):
        length = math.prod(size)
    elif name == "BATCH_MATMUL" and len(shape) > 1:
        length = shape[-2 if node.options.get("adjX") else -1]
    elif name in ("SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION") and shape:
        length = shape[-1]
    elif name in (*REDUCTIONS, "CUMSUM") and (axes := non_negative_axes(node, given_axes(node))):
        length = math.prod(size for axis, size in enumerate(shape) if axis in axes)
    if length:
        yield from size_classes("sum length", length, (16, 64, 256, 1024, 4096, 8192))


def type_traits(node: NodeView) -> Traits:
    """Yield the data types and the kinds of quantisation of the input, the weights and the output."""
    yield INPUT_TYPE, node.data.dtype
    yield OUTPUT_TYPE, node.output.dtype
    if (weights := node.input(1)) and node.op.name in (*BIAS_INPUT, "BATCH_MATMUL"):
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
