"""Works out which nodes ran on the CPU, and describes them."""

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
    """Name the delegates that run on the CPU. That is XNNPACK, under whatever name it was loaded."""
    by_kernel = (delegate.name for delegate in placement.delegates if "xnnpack" in delegate.kernel.lower())
    return frozenset((*by_kernel, *(spec.name for spec in job.delegates if spec.kind == "xnnpack")))


def cpu_nodes(placement: Placement, model: Model, on_cpu: Collection[str]) -> tuple[Node, ...]:
    """List the nodes that no delegate took, and those that the delegates named in `on_cpu` took."""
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
    """Describe the reasons that delegates logged for leaving nodes on the CPU, grouped by op and reason."""
    refused = refusals(SearchableLog(log)) if on_cpu else ()
    by_reason = defaultdict(list)
    for node in on_cpu if refused else ():
        subgraph = model.subgraphs[node.subgraph]
        by_reason[node.op, reason_for_node(subgraph, subgraph.operators[node.node], refused)].append(node)
    lines = [f"refused {by_op(nodes)}: {why}" for (_, why), nodes in by_reason.items() if why]
    attributed = {why for _, why in by_reason}
    unattributed = [each.reason for each in refused if not each.ops and each.reason not in attributed]
    return lines + [f"refused, without naming the op: {reason}" for reason in unattributed[:_NODES_SHOWN]]


def by_op(nodes: Iterable[Node]) -> str:
    places = defaultdict(list)
    for node in nodes:
        places[node.op].append(f"{node.node} of subgraph {node.subgraph}" if node.subgraph else str(node.node))
    return ", ".join(f"{op} (node{'s' * (len(at) > 1)} {some(at, _NODES_SHOWN)})" for op, at in places.items())


def placement_picture(job: Job, placement: Placement, stamp: str) -> str:
    return graph(job.model.name, stamp, model_of(job.model), placement, _fallbacks(job, placement))


def _fallbacks(job: Job, placement: Placement) -> frozenset[str]:
    """Name the CPU delegates that only catch leftover nodes. XNNPACK alone in a chain counts as the accelerator."""
    on_cpu = cpu_delegates(job, placement)
    return on_cpu if len(on_cpu) < len(job.delegates) else frozenset()
