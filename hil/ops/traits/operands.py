"""The traits of a node's operands: how they broadcast, which are constant, and how they are wired to the graph."""

import math
import re
from functools import lru_cache

from hil.model import Model
from hil.ops.traits.node import BIAS_INPUT, DATA_INPUT, NodeView, Traits, size_classes

WIRING = ("output use", "input use")
_BROADCASTING = re.compile(
    "ADD|SUB|MUL|DIV|POW|PRELU|ATAN2|M..IMUM|SQUARED_DIFFERENCE|FLOOR_(DIV|MOD)|LOGICAL_(AND|OR)|SELECT(_V2)?"
    "|(NOT_)?EQUAL|(LESS|GREATER)(_EQUAL)?|BITWISE_XOR|RIGHT_SHIFT"
)


def broadcast_traits(node: NodeView) -> Traits:
    first, second = node.data, node.input(DATA_INPUT.get(node.op.name, 0) + 1)
    if not second or not (node.op.name == "BATCH_MATMUL" or _BROADCASTING.fullmatch(node.op.name)):
        return
    end = -2 if node.op.name == "BATCH_MATMUL" else None  # A matrix product broadcasts only its batch axes.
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


def constant_operand_traits(node: NodeView) -> Traits:
    """Say of each of the first three operands, and of the bias, whether it is a constant or another node's result."""
    bias_at = BIAS_INPUT.get(node.op.name)
    labels = ("first operand", "second operand" if bias_at is None else "weights", "third operand")
    for position, label in enumerate(labels):
        if position != bias_at and (tensor := node.input(position)):
            yield label, "constant" if node.is_constant(tensor) else "computed"
    if bias_at is not None:
        bias = node.input(bias_at)
        yield "bias", "absent" if not bias else "constant" if node.is_constant(bias) else "computed"


def operand_list_traits(node: NodeView) -> Traits:
    """Describe the operands together: whether one repeats, how many there are, and whether their scales agree."""
    name = node.op.name
    given = [index for index in node.op.inputs if index >= 0]  # TFLite writes -1 for an optional input that is absent.
    if len(given) > 1:
        yield "operands", "one tensor read twice" if len(set(given)) < len(given) else "distinct operands"
    if name in ("CONCATENATION", "PACK", "ADD_N"):
        yield from size_classes("number of operands", len(given), (2, 4, 8))
    if name == "CONCATENATION" or _BROADCASTING.fullmatch(name):
        scales = {(each.scales, each.zero_points) for each in node.graph.tensors_at(given) if each.scales}
        if scales:
            yield "operand scales", "unequal" if len(scales) > 1 else "equal"


def wiring_traits(node: NodeView) -> Traits:
    """Some delegates go wrong on a tensor that is both an output of the model and an input of another node."""
    shared = _outputs_that_nodes_read(node.model, node.graph.index)
    writes_one, reads_one = shared.intersection(node.op.outputs), shared.intersection(node.op.inputs)
    yield "output use", f"{'an' if writes_one else 'no'} output of the model that a node also reads"
    yield "input use", f"{'an' if reads_one else 'no'} input that is also an output of the model"


@lru_cache(maxsize=4)
def _outputs_that_nodes_read(model: Model, subgraph: int) -> frozenset[int]:
    graph = model.subgraphs[subgraph]
    return frozenset(graph.outputs).intersection(index for op in graph.operators for index in op.inputs)
