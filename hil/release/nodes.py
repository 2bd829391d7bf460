"""Which nodes a placement leaves off the accelerator."""

from pathlib import Path

from hil.model import Model, ModelError
from hil.protocol.files import Blob
from hil.protocol.job import Job
from hil.protocol.placement import Placement
from hil.release.entry import Node
from hil.runner.prepared import open_model


def model_of(blob: Blob) -> Model:
    """Through the runner's cache, which has it parsed already. Raises ModelError."""
    return Model.from_bytes(blob.source) if isinstance(blob.source, bytes) else open_model(Path(blob.source))[1]


def cpu_delegates(job: Job) -> frozenset[str]:
    """XNNPACK counts as the CPU, unless it is all that the chain has."""
    names = frozenset(delegate.name for delegate in job.delegates if delegate.kind == "xnnpack")
    return names if len(names) < len(job.delegates) else frozenset()


def off_accelerator(job: Job, placement: Placement) -> tuple[Node, ...]:
    on_cpu = cpu_delegates(job)
    nodes = []
    for part in (placement, *placement.subgraphs):
        nodes += [Node(part.subgraph, node.node, node.op) for node in part.undelegated]
        indices = [index for delegate in part.delegates if delegate.name in on_cpu for index in delegate.node_indices]
        nodes += [Node(part.subgraph, index, _op(job.model, part.subgraph, index)) for index in indices]
    return tuple(sorted(nodes, key=lambda node: (node.subgraph, node.node)))


def _op(model: Blob, subgraph: int, node: int) -> str:
    try:
        return model_of(model).subgraphs[subgraph].operators[node].name
    except (ModelError, IndexError):  # the file changed under the run
        return "unknown op"
