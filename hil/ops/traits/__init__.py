"""The traits of a node: properties, such as its stride, on which an accelerator's fault may depend.

They are read in the same way from a probe and from a user's model, so that the two can be matched. A trait is a name
and a value, which together read as plain words: `stride 2`. One property may give several traits, such as
`stride against 1`, and the part from " against " on is never shown. Sizes are given as classes, such as `above 256`,
because no model has exactly the sizes of a probe.
"""

from collections.abc import Mapping

from hil.model import Model, Operator
from hil.ops.traits import operands, options, tensors, windows
from hil.ops.traits.node import DATA_INPUT, NodeView
from hil.ops.traits.operands import WIRING
from hil.ops.traits.tensors import INPUT_TYPE, LONG_SUM, OUTPUT_TYPE
from hil.surgery.tables import tables_of

__all__ = ["INPUT_TYPE", "LONG_SUM", "OUTPUT_TYPE", "WIRING", "in_words", "is_long_sum", "traits_of"]

# The likelier causes of a fault come first. This order settles ties when faulty probes are grouped.
_READERS = (
    windows.stride_and_dilation_traits,
    windows.filter_traits,
    windows.grouping_traits,
    options.option_traits,
    options.activation_range_traits,
    options.axis_traits,
    options.permutation_traits,
    options.resize_traits,
    options.resized_axis_traits,
    options.slice_traits,
    operands.broadcast_traits,
    operands.constant_operand_traits,
    operands.operand_list_traits,
    operands.wiring_traits,
    tensors.shape_traits,
    tensors.channel_traits,
    tensors.sum_length_traits,
    tensors.type_traits,
)
_WORDING = {"filter": "a {} filter", "broadcast": "{}", "output use": "{}", "input use": "{}", "operands": "{}"}


def traits_of(model: Model, subgraph: int, op: Operator) -> dict[str, str]:
    graph = model.subgraphs[subgraph]
    inputs, outputs = graph.tensors_at(op.inputs[DATA_INPUT.get(op.name, 0) :]), graph.tensors_at(op.outputs)
    if not inputs or not outputs:
        return {}
    builtin_options = tables_of(model).subgraphs[subgraph].operators[op.index].builtinOptions
    node = NodeView(model, graph, op, vars(builtin_options) if builtin_options else {}, inputs[0], outputs[0])
    return {name: value for read in _READERS for name, value in read(node)}


def is_long_sum(op: str, traits: Mapping[str, str]) -> bool:
    """Whether the node does nothing but add values up, and adds so many that it may overflow."""
    return op in ("SUM", "MEAN", "CUMSUM") and LONG_SUM in traits.items()


def in_words(name: str, value: str) -> str:
    return _WORDING[name].format(value) if name in _WORDING else f"{name.partition(' against ')[0]} {value}"
