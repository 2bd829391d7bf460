"""What the comparison of a model's nodes found."""

from dataclasses import dataclass

from hil.model import Model
from hil.surgery.tables import tables_of
from hil.text import printable


@dataclass(frozen=True)
class NodeResult:
    node: int
    delegate: str  # It is empty for the plain kernels.
    over_limit: float
    text: str
    is_flat: bool = False  # Its operands were one value throughout, or its result was zero, as a dead node's is.
    is_right_at_first: bool = False  # It went wrong only in a later invoke.
    is_the_files_fault: bool = False  # It is wrong against the source's node, and right against the file's own.

    @property
    def is_wrong(self) -> bool:
        return self.over_limit > 1


@dataclass(frozen=True)
class UncomparedNode:
    node: int
    delegate: str
    reason: str


@dataclass(frozen=True)
class NodeReport:
    """Nodes that only unpack weights are in neither list. They are judged with the node that reads the weights."""

    compared: tuple[NodeResult, ...] = ()
    not_compared: tuple[UncomparedNode, ...] = ()
    right_alone: tuple[int, ...] = ()  # These looked wrong in the tapped model, and were right in a run of their own.
    is_like_the_source: bool = True  # Otherwise the file has another graph or other scales, and so other outputs.
    had_a_failed_job: bool = False  # Another try may compare more.

    @property
    def wrong(self) -> list[NodeResult]:
        return [each for each in self.compared if each.is_wrong]


def describe_node(model: Model, subgraph: int, node: int) -> str:
    """Such as `node 6 (CONV_2D, 1x1, stride 2, int8)`."""
    graph = model.subgraphs[subgraph]
    op, options = graph.operators[node], tables_of(model).subgraphs[subgraph].operators[node].builtinOptions
    facts = [printable(op.name)]
    if op.name in ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"):
        facts += ["x".join(map(str, graph.tensors[op.inputs[1]].shape[1:3]))]
    elif hasattr(options, "filterHeight"):
        facts += [f"{options.filterHeight}x{options.filterWidth}"]
    for name, fields in (("stride", ("strideH", "strideW")), ("dilation", ("dilationHFactor", "dilationWFactor"))):
        sizes = dict.fromkeys(str(getattr(options, field, 1)) for field in fields)
        facts += [f"{name} {'x'.join(sizes)}"] if list(sizes) != ["1"] else []
    facts += [each.dtype for each in graph.tensors_at(op.outputs[:1])]
    return f"node {node} ({', '.join(facts)})"
