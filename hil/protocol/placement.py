"""Where each node ran, as read from the execution plan. Node indices are those of the model file."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DelegatedNodes:
    name: str
    kernel: str  # empty when the delegate took no node
    node_indices: tuple[int, ...]
    partitions: int


@dataclass(frozen=True)
class CpuNode:
    node: int
    op: str  # a builtin's name, such as CONV_2D, or a custom op's own


@dataclass(frozen=True)
class Placement:
    total_nodes: int
    delegates: tuple[DelegatedNodes, ...]  # one for each delegate that stayed applied, in order
    undelegated: tuple[CpuNode, ...]
    subgraphs: "tuple[Placement, ...]" = ()  # all that the entry subgraph reaches, directly or not, as a flat list
    subgraph: int = 0

    def nodes_taken(self) -> dict[str, int]:
        """By each delegate that stayed applied, in all subgraphs together."""
        parts = [part for graph in (self, *self.subgraphs) for part in graph.delegates]
        return {each.name: sum(len(part.node_indices) for part in parts if part.name == each.name) for each in parts}
