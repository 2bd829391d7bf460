"""The traits of ops that slide a window over a feature map: convolutions and pooling."""

from hil.ops.traits.node import NodeView, Traits

_CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV")
_STEP_OPTIONS = {"stride": ("strideH", "strideW"), "dilation": ("dilationHFactor", "dilationWFactor")}


def filter_size(node: NodeView) -> tuple[int, ...]:
    """Return the window's height and width, or nothing for an op that has no window."""
    if _is_pooling(node):
        return node.options["filterHeight"], node.options["filterWidth"]
    weights = node.input(1)
    return weights.shape[1:3] if node.op.name in _CONVOLUTIONS and weights and len(weights.shape) == 4 else ()


def stride_and_dilation_traits(node: NodeView) -> Traits:
    for name, (height_key, width_key) in _STEP_OPTIONS.items():
        if height_key in node.options:
            down, across = node.options[height_key], node.options[width_key]
            yield name, str(down) if down == across else f"{down}x{across}"
            yield f"{name} against 1", "above 1" if max(down, across) > 1 else "1"
            yield f"{name} against itself", "the same both ways" if down == across else "not the same both ways"


def filter_traits(node: NodeView) -> Traits:
    if not (size := filter_size(node)):
        return
    height, width = size
    yield "filter", f"{height}x{width}"
    yield "filter against 1", "above 1x1" if max(size) > 1 else "of one pixel"
    yield "filter against 2", "odd in size" if height % 2 and width % 2 else "even in size"
    yield "filter against itself", "square" if height == width else "not square"
    if _is_pooling(node):  # For a convolution, this trait would only be a vaguer way to say that its filter is 1x1.
        skips_pixels = node.options["strideH"] > height or node.options["strideW"] > width
        yield "stride against the filter", "longer than the filter" if skips_pixels else "within the filter"
    overhangs = [side - length for side, length in zip(size, node.data.shape[1:3], strict=False)]
    covers_the_map = min(overhangs, default=0) >= 0
    yield "filter against the map", "as large as the map" if covers_the_map else "smaller than the map"
    if node.output.shape[1:3] == (1, 1):
        yield "only window", "larger than the map" if max(overhangs, default=0) > 0 else "within the map"


def grouping_traits(node: NodeView) -> Traits:
    """Say how a convolution divides its channels, which only the shapes of its input and weights show."""
    weights, depth = node.input(1), node.data.shape[-1] if node.data.shape else 0
    if filter_size(node) and weights and depth > 0 and weights.shape[-1] > 0:
        if node.op.name == "DEPTHWISE_CONV_2D":
            yield "depth multiplier", "above 1" if weights.shape[-1] > depth else "1"
        elif node.op.name == "CONV_2D":
            yield "groups", "above 1" if depth > weights.shape[-1] else "1"


def _is_pooling(node: NodeView) -> bool:
    return "filterHeight" in node.options
