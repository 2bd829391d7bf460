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
    whole: bool = False  # True for indices, sizes and flags, which are drawn one by one and not as a pattern.
    step: float = 0.0  # The step of the quantisation that the values go through, or 0.
    zero: float = 0.0  # The stored value that means zero, or the nearest safe one.
    guessed: bool = False  # The file gives no range, so the search for inputs may try others.


POST_PROCESS = "TFLite_Detection_PostProcess"  # gives boxes, classes, scores and their count

_SMALL_COUNT = ValueDomain(1, 9, whole=True)
_SIZE = ValueDomain(1, 4, whole=True)
_OFFSET = ValueDomain(0, 1, whole=True)
_POSITIVE = ValueDomain(0.5, 2, zero=1)
# Above 1, so that loops end whether they add, double or square.
_LOOP_VARIABLE = ValueDomain(2, 9, zero=2)
# These are for bool and string inputs. A generated string is a number's digits.
_BY_NUMPY_KIND = {"b": ValueDomain(0, 1, whole=True), "O": ValueDomain(0, 999_999, whole=True)}
_LARGEST_WHOLE_FLOAT32 = 2**24  # Above this, float32 skips whole numbers.

# The values that an op accepts, by its name and the position of the input.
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
    """Return the values to generate for each input. `spans` are the ranges that the user gave, by position."""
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
    """Yield each op that reads the tensor, and at which input. Values are followed through ops that only move them."""
    seen, waiting = {tensor}, [tensor]
    while waiting:
        for op, position in users.get(waiting.pop(), ()):
            yield op, position
            if op.name in _MOVES_ALL or (op.name in MOVES_FIRST and position == 0):
                waiting += set(op.outputs) - seen
                seen.update(op.outputs)


def _domain(graph: Subgraph, spec: TensorSpec, uses: list[tuple[Operator, int]]) -> ValueDomain:
    dtype = numpy_type(spec.dtype)
    if dtype.kind in _BY_NUMPY_KIND:
        return _BY_NUMPY_KIND[dtype.kind]
    scale, zero_point = spec.quantisation
    if scale:
        return ValueDomain(*integer_range(spec.dtype), step=1, zero=zero_point)
    needs = [need for op, position in uses if (need := _need(graph, op, position))]
    if index_needs := [need for need in needs if need.whole]:
        return _index_domain(spec, index_needs)
    is_loop_variable = _is_loop_variable(spec, uses)
    if dtype.kind in "iu":
        is_a_count = needs or is_loop_variable or dtype.itemsize > 2
        return _SMALL_COUNT if is_a_count else ValueDomain(*integer_range(spec.dtype))
    if quantised := _domain_of_quantize(graph, uses):
        return quantised
    if is_loop_variable:
        return _LOOP_VARIABLE
    return _POSITIVE if needs else ValueDomain(-1, 1, guessed=True)


def _index_domain(spec: TensorSpec, needs: list[ValueDomain]) -> ValueDomain:
    """Return the whole numbers that every op accepts as an index or size, and that the input's type can hold."""
    is_integer = numpy_type(spec.dtype).kind in "iu"
    type_limit = integer_range(spec.dtype)[1] if is_integer else _LARGEST_WHOLE_FLOAT32
    high = min(*(need.high for need in needs), type_limit)
    low = max(need.low for need in needs)
    return ValueDomain(min(low, high), high, whole=True)


def _is_loop_variable(spec: TensorSpec, uses: list[tuple[Operator, int]]) -> bool:
    return prod(spec.shape) == 1 and any(op.name == "WHILE" for op, _ in uses)


def _domain_of_quantize(graph: Subgraph, uses: list[tuple[Operator, int]]) -> ValueDomain | None:
    """A float input that feeds a QUANTIZE node takes the real values that the quantised tensor can hold."""
    for quantised in (graph.tensors[op.outputs[0]] for op, _ in uses if op.name == "QUANTIZE"):
        scale, zero_point = quantisation(quantised)
        if scale:
            low, high = integer_range(quantised.dtype)
            return ValueDomain((low - zero_point) * scale, (high - zero_point) * scale, step=scale)
    return None


def _need(graph: Subgraph, op: Operator, position: int) -> ValueDomain | None:
    """Return the values that the op accepts at this input, or None if it takes any."""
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
    """Apply the user's range. It is in real values, so it is quantised for a quantised input."""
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
