"""What the graph shows of a model's outputs."""

import math
from dataclasses import dataclass
from functools import lru_cache

from hil.answers.declared import Declared, read_declared
from hil.inputs.arrays import integer_range
from hil.inputs.domains import MOVES_FIRST
from hil.inputs.tensor_specs import output_specs, quantisation
from hil.model import Model, Operator, Subgraph, Tensor

_KEEPS_MEANING = frozenset({*MOVES_FIRST, "DEQUANTIZE", "QUANTIZE", "CAST"})
_NUMBERS = ("float16", "bfloat16", "float32", "float64", "int8", "uint8", "int16", "uint16", "int32", "int64")
_SMALLEST_IMAGE = 16
_DEEPEST_JOIN = 4


class TensorTracer:
    """Follows tensors back to the ops that computed them."""

    def __init__(self, subgraph: Subgraph) -> None:
        self.tensors = subgraph.tensors
        self.op_names = {op.name for op in subgraph.operators}
        self._producers = {tensor: op for op in subgraph.operators for tensor in op.outputs}

    def source(self, tensor: int) -> tuple[Operator | None, int]:
        """The last op that did more than move or convert the values, and the tensor that it gave."""
        for _ in self._producers:  # A corrupt graph may hold a cycle.
            op = self._producers.get(tensor)
            if op is None or op.name not in _KEEPS_MEANING or not op.inputs:
                return op, tensor
            tensor = op.inputs[0]
        return None, tensor

    def last_op(self, tensor: int) -> str:
        """Of tensors that are joined, the first one's. Empty when a compiled graph hides the op."""
        for _ in range(_DEEPEST_JOIN):
            op, _ = self.source(tensor)
            if op is None or op.name != "CONCATENATION" or not op.inputs:
                break
            tensor = op.inputs[0]
        return "" if op is None or op.custom or op.name == "DISPATCH_OP" else op.name

    def columns(self, tensor: int, width: int, depth: int = 0) -> list[tuple[int, str]]:
        """The width and last op of each piece that was joined to make an axis of `width` values."""
        op, joined = self.source(tensor)
        if op is not None and op.name == "CONCATENATION" and op.inputs and depth < _DEEPEST_JOIN:
            whole, pieces = self.tensors[joined].shape, [self.tensors[each] for each in op.inputs]
            if all(len(piece.shape) == len(whole) for piece in pieces):
                axis = next((axis for axis, size in enumerate(whole) if pieces[0].shape[axis] != size), None)
                if axis is not None and whole[axis] == width:
                    return [part for each in pieces for part in self.columns(each.index, each.shape[axis], depth + 1)]
                # The scales of a detector are joined along the anchors, and each has the same columns.
                if len(parts := self.columns(op.inputs[0], width, depth + 1)) > 1 and width in pieces[0].shape:
                    return parts
        return [(width, self.last_op(tensor))]


@dataclass(frozen=True)
class OutputClues:
    position: int
    tensor: Tensor
    names: str  # all that the file and its metadata call it, in lower case
    role: str  # what the metadata calls it
    last_op: str

    @property
    def shape(self) -> tuple[int, ...]:
        return self.tensor.shape

    @property
    def sizes(self) -> tuple[int, ...]:
        """The shape without its dimensions of 1."""
        return tuple(size for size in self.shape if size != 1)

    @property
    def holds_ids(self) -> bool:
        return self.last_op == "ARG_MAX" or ("int" in self.tensor.dtype and not self.tensor.scales)

    @property
    def holds_probabilities(self) -> bool:
        """By its op, or else by a quantisation that reaches from 0 to 1."""
        scale, zero_point = quantisation(self.tensor)
        if self.last_op in ("SOFTMAX", "LOGISTIC") or not scale:
            return self.last_op in ("SOFTMAX", "LOGISTIC")
        low, high = ((end - zero_point) * scale for end in integer_range(self.tensor.dtype))
        return not self.last_op and low == 0 and math.isclose(high, 1, abs_tol=0.01)

    def is_named(self, *words: str) -> bool:
        return any(word in self.names for word in words)


@dataclass(frozen=True)
class Clues:
    graph: TensorTracer
    declared: Declared
    all_outputs: tuple[OutputClues, ...]
    outputs: tuple[OutputClues, ...]  # those that hold numbers for one sample, in a shape that the file states
    image: tuple[int, int, int] | None  # the height, width and channels of the input that is a picture


@lru_cache(maxsize=8)
def read_clues(model: Model, signature: str | None) -> Clues:
    entry = model.entry(signature)
    graph, declared = TensorTracer(model.subgraphs[entry.subgraph]), read_declared(model, entry)
    outputs = []
    for spec in output_specs(model, signature):
        role = declared.roles.get(spec.position, "")
        # The folders in a tensor's name are the layers before it, which say nothing of the output.
        names = " ".join(name.rpartition(";")[2].rpartition("/")[2] for name in (*spec.names, role)).lower()
        outputs.append(OutputClues(spec.position, spec.tensor, names, role, graph.last_op(spec.tensor.index)))
    image = next(filter(None, map(_image_size, entry.inputs)), None)
    return Clues(graph, declared, tuple(outputs), tuple(each for each in outputs if _is_plain(each.tensor)), image)


def _is_plain(tensor: Tensor) -> bool:
    shape = tensor.shape
    is_fixed = bool(shape) and min(shape) > 0 and -1 not in tensor.shape_signature[1:]
    return tensor.dtype in _NUMBERS and is_fixed and (len(shape) == 1 or shape[0] == 1)


def _image_size(tensor: Tensor) -> tuple[int, int, int] | None:
    if len(tensor.shape) == 4 and tensor.shape[0] == 1:
        _, first, second, third = tensor.shape
        for height, width, channels in ((first, second, third), (second, third, first)):
            if channels <= 4 and min(height, width) >= _SMALLEST_IMAGE:
                return height, width, channels
    return None
