"""Which values an input may take, read from the ops that use it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, floor, prod

from hil.errors import UsageError
from hil.inputs.arrays import integer_range, numpy_type
from hil.inputs.tensor_specs import TensorSpec, quantisation
from hil.model import Operator, Subgraph, Tensor


@dataclass(frozen=True)
class ValueDomain:
    low: float
    high: float
    whole: bool = False  # indices, sizes and flags, drawn one by one; otherwise a signal, drawn as a pattern
    step: float = 0.0  # of the quantisation that the values meet
    zero: float = 0.0  # what stands for zero
    guessed: bool = False  # the file gives no range, so the search may try others


POST_PROCESS = "TFLite_Detection_PostProcess"  # gives boxes, classes, scores and their count

_SMALL_COUNT = ValueDomain(1, 9, whole=True)
_SIZE = ValueDomain(1, 4, whole=True)
_OFFSET = ValueDomain(0, 1, whole=True)
_POSITIVE = ValueDomain(0.5, 2, zero=1)
# Above 1, so that loops end whether they add, double or square.
_LOOP_VARIABLE = ValueDomain(2, 9, zero=2)

# By op and position among its inputs.
_NEEDS = {
    **dict.fromkeys([("STRIDED_SLICE", 1), ("SLICE", 1)], _OFFSET),
    **dict.fromkeys([("STRIDED_SLICE", 2), ("SLICE", 2), ("TILE", 1), ("FILL", 0), ("RANGE", 1), ("PAD", 1)], _SIZE),
    **dict.fromkeys([("TOPK_V2", 1), ("RESIZE_BILINEAR", 1), ("RESIZE_NEAREST_NEIGHBOR", 1), ("RESHAPE", 1)], _SIZE),
    **dict.fromkeys([("DIV", 1), ("FLOOR_DIV", 1), ("FLOOR_MOD", 1), ("LOG", 0), ("SQRT", 0), ("RSQRT", 0)], _POSITIVE),
}
# These hand on the values of their first input, or of every input, unchanged.
MOVES_FIRST = {"RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "STRIDED_SLICE", "SLICE", "GATHER", "UNPACK", "TILE"}
_MOVES_ALL = {"CAST", "PACK", "CONCATENATION"}


def domains(
    graph: Subgraph, specs: Sequence[TensorSpec], spans: Mapping[int, tuple[float, float]]
) -> list[ValueDomain]:
    """`spans` are the ranges that the user gave, by position."""
    users: dict[int, list[tuple[Operator, int]]] = defaultdict(list)
    for op in graph.operators:
        for position, tensor in enumerate(op.inputs):
            users[tensor].append((op, position))
    found = [_domain(graph, spec, list(_uses(spec.tensor.index, users))) for spec in specs]
    return [
        _narrowed(domain, spec, *spans[spec.position]) if spec.position in spans else domain
        for domain, spec in zip(found, specs, strict=True)
    ]


def _uses(tensor: int, users: Mapping[int, list[tuple[Operator, int]]]) -> Iterator[tuple[Operator, int]]:
    seen, waiting = {tensor}, [tensor]
    while waiting:
        for op, position in users.get(waiting.pop(), ()):
            yield op, position
            if op.name in _MOVES_ALL or (op.name in MOVES_FIRST and position == 0):
                waiting += set(op.outputs) - seen
                seen.update(op.outputs)


def _domain(graph: Subgraph, spec: TensorSpec, uses: list[tuple[Operator, int]]) -> ValueDomain:
    kind = numpy_type(spec.dtype).kind
    if kind in "bO":
        return ValueDomain(0, 1 if kind == "b" else 999_999, whole=True)
    if spec.quantisation[0]:
        low, high = integer_range(spec.dtype)
        return ValueDomain(low, high, step=1, zero=spec.quantisation[1])
    needs = [need for op, position in uses if (need := _need(graph, op, position))]
    if counts := [need for need in needs if need.whole]:
        most = min(*(need.high for need in counts), integer_range(spec.dtype)[1] if kind in "iu" else 2**24)
        return ValueDomain(min(max(need.low for need in counts), most), most, whole=True)
    loops = prod(spec.shape) == 1 and any(op.name == "WHILE" for op, _ in uses)
    if kind in "iu":
        counting = needs or loops or numpy_type(spec.dtype).itemsize > 2
        return _SMALL_COUNT if counting else ValueDomain(*integer_range(spec.dtype))
    for op, _ in uses:
        scale, zero_point = quantisation(graph.tensors[op.outputs[0]]) if op.name == "QUANTIZE" else (0.0, 0)
        if scale:
            low, high = integer_range(graph.tensors[op.outputs[0]].dtype)
            return ValueDomain((low - zero_point) * scale, (high - zero_point) * scale, step=scale)
    return _LOOP_VARIABLE if loops else _POSITIVE if needs else ValueDomain(-1, 1, guessed=True)


def _need(graph: Subgraph, op: Operator, position: int) -> ValueDomain | None:
    if (op.name, position) not in (("GATHER", 1), ("GATHER_ND", 1), ("EMBEDDING_LOOKUP", 0), ("ONE_HOT", 0)):
        return _NEEDS.get((op.name, position))
    indices, table, result = graph.tensors_at([op.inputs[position], op.inputs[1 - position], op.outputs[0]])
    if op.name == "GATHER":
        sizes = _gathered_sizes(table, indices, result)
    elif op.name == "GATHER_ND":
        sizes = table.shape[: indices.shape[-1] if indices.shape else 1]
    else:
        sizes = table.shape[:1] if op.name == "EMBEDDING_LOOKUP" else result.shape[-1:]
    return ValueDomain(0, max(min(sizes, default=1) - 1, 0), whole=True)


def _gathered_sizes(table: Tensor, indices: Tensor, result: Tensor) -> tuple[int, ...]:
    """The sizes of the axes that the indices may run along, judged by the shape of the result."""
    shape = table.shape
    fits = [size for axis, size in enumerate(shape) if shape[:axis] + indices.shape + shape[axis + 1 :] == result.shape]
    return tuple(fits) or shape


def _narrowed(domain: ValueDomain, spec: TensorSpec, low: float, high: float) -> ValueDomain:
    """A user's range is in real values, as the model was trained on."""
    scale, zero_point = spec.quantisation
    given = [low, high]
    if scale:
        low, high = round(low / scale) + zero_point, round(high / scale) + zero_point
    if "int" in spec.dtype:
        least, most = integer_range(spec.dtype)
        low, high = max(low, least, -(2**53)), min(high, most, 2**53)
    if domain.whole or "int" in spec.dtype:
        low, high = ceil(low), floor(high)
    if low > high:
        raise UsageError(f"inputs.range: {spec} holds no value in {given}. Give a range of its real values.")
    return ValueDomain(low, high, domain.whole, domain.step, domain.zero)
