"""Which nodes ran on the CPU."""

from collections.abc import Collection
from dataclasses import dataclass

from hil.drawing.graph import graph
from hil.inputs.models import model_of
from hil.model import Model
from hil.protocol.job import Job
from hil.protocol.placement import Placement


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


def placement_picture(job: Job, placement: Placement, stamp: str) -> str:
    return graph(job.model.name, stamp, model_of(job.model), placement, _fallbacks(job, placement))


def _fallbacks(job: Job, placement: Placement) -> frozenset[str]:
    """When XNNPACK is all that the chain has, it is the accelerator under test."""
    on_cpu = cpu_delegates(job, placement)
    return on_cpu if len(on_cpu) < len(job.delegates) else frozenset()
