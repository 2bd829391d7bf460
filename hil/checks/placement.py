"""Which nodes ran on the CPU."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from hil.diagnosis.log import SearchableLog
from hil.diagnosis.refusals import reason_for_node, refusals
from hil.drawing.graph import graph
from hil.inputs.models import model_of
from hil.model import Model
from hil.protocol.job import Job
from hil.protocol.placement import Placement
from hil.text import some

_NODES_SHOWN = 6


@dataclass(frozen=True, order=True)
class Node:
    subgraph: int
    node: int
    op: str


def cpu_delegates(job: Job, placement: Placement) -> frozenset[str]:
    """XNNPACK is the CPU, under whatever name it was loaded."""
    by_kernel = (delegate.name for delegate in placement.delegates if "xnnpack" in delegate.kernel.lower())
    return frozenset((*by_kernel, *(spec.name for spec in job.delegates if spec.kind == "xnnpack")))


def cpu_nodes(placement: Placement, model: Model, on_cpu: Collection[str]) -> tuple[Node, ...]:
    nodes = []
    for part in (placement, *placement.subgraphs):
        operators = model.subgraphs[part.subgraph].operators
        indices = [index for delegate in part.delegates if delegate.name in on_cpu for index in delegate.node_indices]
        indices += [node.node for node in part.undelegated]
        nodes += [Node(part.subgraph, index, operators[index].name) for index in indices]
    return tuple(sorted(nodes))


def off_accelerator(job: Job, placement: Placement, model: Model) -> tuple[Node, ...]:
    return cpu_nodes(placement, model, _fallbacks(job, placement))


def refusal_lines(on_cpu: Sequence[Node], model: Model, log: str) -> list[str]:
    """The nodes on the CPU that a delegate gave a reason for, each op with that reason."""
    refused = refusals(SearchableLog(log)) if on_cpu else ()
    alike = defaultdict(list)
    for node in on_cpu if refused else ():
        subgraph = model.subgraphs[node.subgraph]
        alike[node.op, reason_for_node(subgraph, subgraph.operators[node.node], refused)].append(node)
    lines = [f"refused {by_op(nodes)}: {why}" for (_, why), nodes in alike.items() if why]
    tied = {why for _, why in alike}
    untied = [each.reason for each in refused if not each.ops and each.reason not in tied]
    return lines + [f"refused, without naming the op: {reason}" for reason in untied[:_NODES_SHOWN]]


def by_op(nodes: Iterable[Node]) -> str:
    places = defaultdict(list)
    for node in nodes:
        places[node.op].append(f"{node.node} of subgraph {node.subgraph}" if node.subgraph else str(node.node))
    return ", ".join(f"{op} (node{'s' * (len(at) > 1)} {some(at, _NODES_SHOWN)})" for op, at in places.items())


def placement_picture(job: Job, placement: Placement, stamp: str) -> str:
    return graph(job.model.name, stamp, model_of(job.model), placement, _fallbacks(job, placement))


def _fallbacks(job: Job, placement: Placement) -> frozenset[str]:
    """When XNNPACK is all that the chain has, it is the accelerator under test."""
    on_cpu = cpu_delegates(job, placement)
    return on_cpu if len(on_cpu) < len(job.delegates) else frozenset()
