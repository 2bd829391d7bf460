"""Which op an output comes from, which says what its values are."""

from dataclasses import dataclass
from functools import lru_cache

from hil.inputs.domains import MOVES_FIRST
from hil.inputs.tensor_specs import quantisation
from hil.model import Model, Operator, Subgraph


@dataclass(frozen=True)
class Origin:
    op: str = ""  # the last op that did more than move or convert the values
    options: bytes = b""  # that op's, if it is a custom one
    port: int = 0  # which of that op's outputs
    step: float = 0.0  # of the quantised tensor, when the output is a DEQUANTIZE of one


@lru_cache(maxsize=8)
def origins(model: Model, signature: str | None) -> tuple[Origin, ...]:
    entry = model.entry(signature)
    graph = model.subgraphs[entry.subgraph]
    producers = {tensor: op for op in graph.operators for tensor in op.outputs}
    return tuple(_origin(graph, producers, output.index) for output in entry.outputs)


def _origin(graph: Subgraph, producers: dict[int, Operator], tensor: int) -> Origin:
    step = 0.0
    for _ in graph.operators:  # A corrupt graph may hold a cycle.
        op = producers.get(tensor)
        if op is None:
            break
        if op.name not in (*MOVES_FIRST, "DEQUANTIZE", "QUANTIZE", "CAST"):
            return Origin(op.name, op.custom_options, op.outputs.index(tensor), step)
        tensor = op.inputs[0] if op.inputs else -1
        if op.name == "DEQUANTIZE" and tensor >= 0:
            step = step or quantisation(graph.tensors[tensor])[0]
    return Origin(step=step)
