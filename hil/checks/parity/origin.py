"""Where an output comes from in the graph, which says how far two correct runs may differ."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from hil.inputs.domains import MOVES_FIRST, POST_PROCESS
from hil.inputs.tensor_specs import quantisation
from hil.model import Model, Operator, Subgraph

_EXACT_OPS = MOVES_FIRST | {"DEQUANTIZE", "CONCATENATION", "PACK", "PAD", "SPLIT", "SPLIT_V", "MAX_POOL_2D", "ARG_MAX"}
_COARSE_TYPES = ("int8", "uint8", "int4", "uint4", "int2")
# A compiled graph or a recurrent cell hides its layers, so it counts as a network of ordinary depth.
_HIDDEN_LAYERS = 30
_RECURRENT = ("LSTM", "RNN", "SVDF")


@dataclass(frozen=True)
class Origin:
    op: str = ""  # the last op that did more than move or convert the values
    options: bytes = b""  # that op's, if it is a custom one
    port: int = 0  # which of that op's outputs
    step: float = 0.0  # of the quantised tensor, when the output is a DEQUANTIZE of one
    op_input_step: float = 0.0
    depth: int = 0  # ops on the longest path to the output
    layers: int = 0  # the same, of the ops that round to a quantisation step
    coarse: bool = False  # whether any of them works in 8 bits or fewer


class _Rounding(NamedTuple):
    depth: int = 0
    layers: int = 0
    coarse: bool = False


@lru_cache(maxsize=8)
def origins(model: Model, signature: str | None) -> tuple[Origin, ...]:
    entry = model.entry(signature)
    graph = model.subgraphs[entry.subgraph]
    producers = {tensor: op for op in graph.operators for tensor in op.outputs}
    rounding: dict[int, _Rounding] = {}
    for op in graph.operators:
        before = [rounding.get(tensor, _Rounding()) for tensor in op.inputs] or [_Rounding()]
        own = _own_rounding(model, graph, op)
        depths, layers, coarse = zip(*before, strict=True)
        after = _Rounding(max(depths) + own.depth, max(layers) + own.layers, any(coarse) or own.coarse)
        rounding.update(dict.fromkeys(op.outputs, after))
    return tuple(_origin(graph, producers, each.index, rounding.get(each.index, _Rounding())) for each in entry.outputs)


def _own_rounding(model: Model, graph: Subgraph, op: Operator) -> _Rounding:
    if op.name in _EXACT_OPS or op.name == POST_PROCESS:
        return _Rounding()
    tensors = list(graph.tensors_at(op.inputs + op.outputs))
    tensors += [each for call in op.calls for index in model.reachable(call) for each in model.subgraphs[index].tensors]
    quantised = [tensor for tensor in tensors if "int" in tensor.dtype and (tensor.scales or tensor.block_size)]
    depth = _HIDDEN_LAYERS if op.custom or op.calls or op.name.endswith(_RECURRENT) else 1
    # 8-bit weights are exact between 16-bit activations. Between floats, the kernel quantises its input to match.
    activations = [tensor for tensor in quantised if not tensor.is_constant] or quantised
    return _Rounding(depth, depth if quantised else 0, any(tensor.dtype in _COARSE_TYPES for tensor in activations))


def _origin(graph: Subgraph, producers: dict[int, Operator], tensor: int, rounding: _Rounding) -> Origin:
    step = 0.0
    for _ in graph.operators:  # a corrupt graph may hold a cycle
        op = producers.get(tensor)
        if op is None:
            break
        source = op.inputs[0] if op.inputs else -1
        source_step = quantisation(graph.tensors[source])[0] if source >= 0 else 0.0
        if op.name not in (*MOVES_FIRST, "DEQUANTIZE", "QUANTIZE", "CAST"):
            return Origin(op.name, op.custom_options, op.outputs.index(tensor), step, source_step, *rounding)
        if op.name == "DEQUANTIZE":
            step = step or source_step
        tensor = source
    return Origin("", b"", 0, step, 0.0, *rounding)
