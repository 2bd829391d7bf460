"""The traits that come from an op's parameters, whether they are builtin options or constant inputs."""

import math
import re
from collections.abc import Sequence

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from hil.ops.traits.node import REDUCTIONS, NodeView, Traits

_AXES_INPUT = {"SPLIT": 0, "SPLIT_V": 2} | dict.fromkeys(
    (*REDUCTIONS, "ARG_MAX", "ARG_MIN", "CUMSUM", "REVERSE_V2", "EXPAND_DIMS"), 1
)
_ENUMS = {
    "padding": ("padding", schema.Padding),
    "fusedActivationFunction": ("activation", schema.ActivationFunctionType),
    "mode": ("mode", schema.MirrorPadMode),
}
_ACTIVATION_LIMITS = {
    schema.ActivationFunctionType.RELU: (0, math.inf),
    schema.ActivationFunctionType.RELU6: (0, 6),
    schema.ActivationFunctionType.RELU_N1_TO_1: (-1, 1),
}
# Other traits describe these options, or they only repeat what the tensors say.
_COVERED_ELSEWHERE = re.compile(r"(stride|dilation|filter)[HW].*|axis|depthMultiplier|.*Type|potScaleInt16|valuesCount")
_GROW_OR_CUT_AXES = ("PAD", "PADV2", "MIRROR_PAD", "SLICE", "STRIDED_SLICE", "TILE")


def option_traits(node: NodeView) -> Traits:
    """Yield a trait for each builtin option that no other trait describes."""
    for key, value in node.options.items():
        name = re.sub("([A-Z])", r" \1", key).lower()
        if key in _ENUMS:
            name, kind = _ENUMS[key]
            yield name, next((word for word, code in vars(kind).items() if code == value), str(value)).lower()
            if name == "activation":
                yield "activation against none", "fused" if value else "none"
        elif _COVERED_ELSEWHERE.fullmatch(key):
            continue
        elif isinstance(value, bool) or key.endswith("Mask"):
            yield name, "on" if value else "off"
        elif isinstance(value, int | float):
            yield name, f"{value:.3g}"
            if key == "beta":
                yield "beta against 1", "1" if value == 1 else "not 1"


def activation_range_traits(node: NodeView) -> Traits:
    """Say whether the quantised output can hold values that the fused activation would clamp.

    If it cannot, saturation clamps them anyway, which hides a delegate that drops the activation.
    """
    limits, output = _ACTIVATION_LIMITS.get(node.options.get("fusedActivationFunction")), node.output
    if limits and output.scales and output.zero_points and output.dtype in ("int8", "uint8", "int16"):
        codes, step = np.iinfo(output.dtype), output.scales[0]
        low, high = ((code - output.zero_points[0]) * step for code in (codes.min, codes.max))
        below, above = low < limits[0] - step, high > limits[1] + step
        ends = "both ends" if below and above else "the low end only" if below else "the high end only"
        yield "output range", f"past the activation's at {ends}" if below or above else "within the activation's"


def axis_traits(node: NodeView) -> Traits:
    if given := given_axes(node):
        axes, last = non_negative_axes(node, given), len(node.data.shape) - 1
        yield "axis", " and ".join(map(str, axes))
        yield "axes against the last", "that include the last" if last in axes else "that leave out the last"
        yield "axes against the first", "that include the first" if 0 in axes else "that leave out the first"
        yield "axis against 0", "given as negative" if min(given) < 0 else "not given as negative"


def given_axes(node: NodeView) -> list[int]:
    """Return the op's axes as the file gives them, in an input or in its options. They may be negative."""
    if node.op.name in _AXES_INPUT:
        return node.constant_integers(_AXES_INPUT[node.op.name])
    return [node.options["axis"]] if "axis" in node.options else []


def non_negative_axes(node: NodeView, axes: Sequence[int]) -> list[int]:
    adds_an_axis = node.op.name in ("PACK", "EXPAND_DIMS", "ONE_HOT")
    return sorted({axis + (len(node.data.shape) + adds_an_axis) * (axis < 0) for axis in axes})


def permutation_traits(node: NodeView) -> Traits:
    if node.op.name == "TRANSPOSE" and (order := node.constant_integers(1)):
        yield "permutation", ",".join(map(str, order))


def resize_traits(node: NodeView) -> Traits:
    before, after = node.data.shape, node.output.shape
    if node.op.name.startswith("RESIZE_") and len(before) == len(after) == 4 and min(before) > 0:
        sides = list(zip(before[1:3], after[1:3], strict=True))
        yield "resizing", "down" if any(new < old for old, new in sides) else "up"
        yield "factor", "not whole" if any(new % old for old, new in sides) else "whole"


def resized_axis_traits(node: NodeView) -> Traits:
    """Say whether padding, slicing or tiling touches the channels (the last axis) or the batch (the first)."""
    before, after = node.data.shape, node.output.shape
    if node.op.name in _GROW_OR_CUT_AXES and len(before) == len(after) > 0:
        yield "last axis", "kept" if before[-1] == after[-1] else "changed"
        yield "first axis", "kept" if before[0] == after[0] else "changed"


def slice_traits(node: NodeView) -> Traits:
    if node.op.name == "STRIDED_SLICE" and (steps := node.constant_integers(3)):
        yield "step", "negative" if min(steps) < 0 else "above 1" if max(steps) > 1 else "1"
        yield "step against 1", "1" if set(steps) == {1} else "not 1"
    if node.op.name in ("SLICE", "STRIDED_SLICE") and (begin := node.constant_integers(1)):
        yield "start", "negative" if min(begin) < 0 else "above 0" if max(begin) else "0"
