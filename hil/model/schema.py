"""From the tables of TFLite's schema.fbs to the parts of a model. The numbers given to a table are its slots."""

from collections.abc import Sequence
from typing import NamedTuple

from hil.model import dtypes, ops
from hil.model.flat import FlatBuffer, FlatTable, LazyTables
from hil.model.graph import Operator, SignatureDef, Subgraph, Tensor

MAX_RANK = 64
_BLOCKWISE = 2  # in the union QuantizationDetails
# The slots that hold a subgraph's index, by the member of BuiltinOptions or BuiltinOptions2.
_CALLS = {16: (0,), 92: (0, 1), 93: (0, 1), 103: (0,)}  # CALL, IF, WHILE, CALL_ONCE
_CALLS_2 = {6: (1,), 7: (6,), 13: (5,), 14: (2,), 15: (0, 1), 21: (1,)}  # StableHLO's
_CALL_LISTS_2 = {5: 4, 23: 0}  # STABLEHLO_CUSTOM_CALL, STABLEHLO_CASE


class OpCode(NamedTuple):
    name: str
    builtin_code: int
    version: int


class Extent(NamedTuple):
    start: int
    size: int


def op_code(table: FlatTable) -> OpCode:
    # Codes outgrew their first field, which older files still use alone.
    code = max(table.integer(0, "b"), table.integer(3, "i"))
    return OpCode(table.text(1) if code == ops.CUSTOM else ops.builtin_name(code), code, table.integer(2, "i", 1))


def buffer(table: FlatTable) -> Extent:
    return _stored(table, inside=0, offset=1)


def custom_options(operator: FlatTable) -> Extent:
    return _stored(operator, inside=5, offset=9)


def _stored(table: FlatTable, *, inside: int, offset: int) -> Extent:
    """Bytes that are either a vector or, given an offset above 1, stored after the flatbuffer."""
    start = table.integer(offset, "Q")
    if start <= 1:
        return Extent(*table.extent(inside))
    size = table.integer(offset + 1, "Q")
    table.flat.check(start, size)
    return Extent(start, size)


def subgraph(
    table: FlatTable, index: int, codes: Sequence[OpCode], buffers: Sequence[Extent], subgraphs: int
) -> Subgraph:
    tensors = LazyTables(table, 0, lambda each, position: _tensor(each, position, buffers))  # a job needs only a few
    operators = tuple(_operator(each, position, codes) for position, each in enumerate(table.tables(3)))
    inputs, outputs = table.numbers(1, "i"), table.numbers(2, "i")
    _in_range(table.flat, "tensor", inputs + outputs, len(tensors), lowest=-1)
    for op in operators:
        _in_range(table.flat, "tensor", op.inputs + op.outputs, len(tensors), lowest=-1)
        _in_range(table.flat, "subgraph", op.calls, subgraphs)
    return Subgraph(index, table.text(4), tensors, operators, inputs, outputs)


def signature(table: FlatTable, subgraphs: Sequence[Subgraph]) -> SignatureDef:
    index = table.integer(4, "I")
    _in_range(table.flat, "subgraph", (index,), len(subgraphs))
    tensors = subgraphs[index].tensors

    def named(slot: int) -> dict[str, Tensor]:
        indices = {each.text(0): each.integer(1, "I") for each in table.tables(slot)}
        _in_range(table.flat, "tensor", tuple(indices.values()), len(tensors))
        return {name: tensors[at] for name, at in indices.items()}

    return SignatureDef(table.text(2), index, named(0), named(1))


def metadata_entry(table: FlatTable, buffers: Sequence[Extent]) -> tuple[str, Extent]:
    index = table.integer(1, "I")
    _in_range(table.flat, "buffer", (index,), len(buffers))
    return table.text(0), buffers[index]


def _tensor(table: FlatTable, index: int, buffers: Sequence[Extent]) -> Tensor:
    buffer = table.integer(2, "I")
    _in_range(table.flat, "buffer", (buffer,), len(buffers))
    shape = table.numbers(0, "i")
    if len(shape) > MAX_RANK:
        raise table.flat.corrupt(f"tensor {index} has {len(shape)} dimensions (limit: {MAX_RANK})")
    quantization = table.table(4)
    details = quantization.table(5) if quantization and quantization.integer(4, "B") == _BLOCKWISE else None
    return Tensor(
        index=index,
        name=table.text(3),
        dtype=dtypes.from_schema(table.integer(1, "b")),
        shape=shape,
        shape_signature=table.numbers(7, "i") or shape,
        scales=quantization.numbers(2, "f") if quantization else (),
        zero_points=quantization.numbers(3, "q") if quantization else (),
        quantized_dimension=quantization.integer(6, "i") if quantization else 0,
        is_variable=bool(table.integer(5, "B")),
        is_constant=bool(buffers[buffer].size or table.integer(10, "I")),
        is_sparse=bool(table.position(6)),
        buffer=buffer,
        block_size=details.integer(2, "i") if details else 0,
    )


def _operator(table: FlatTable, index: int, codes: Sequence[OpCode]) -> Operator:
    position = table.integer(0, "I")
    _in_range(table.flat, "operator code", (position,), len(codes))
    code = codes[position]
    return Operator(
        index=index,
        name=code.name,
        custom=code.builtin_code == ops.CUSTOM,
        builtin_code=code.builtin_code,
        version=code.version,
        inputs=table.numbers(1, "i"),
        outputs=table.numbers(2, "i"),
        calls=_calls(table),
        custom_options=table.flat.copy(*custom_options(table)),
    )


def _calls(operator: FlatTable) -> tuple[int, ...]:
    first, second = operator.integer(3, "B"), operator.integer(11, "B")
    if first in _CALLS and (options := operator.table(4)):
        return tuple(options.integer(slot, "i") for slot in _CALLS[first])
    if second in _CALLS_2 and (options := operator.table(12)):
        return tuple(options.integer(slot, "i") for slot in _CALLS_2[second])
    if second in _CALL_LISTS_2 and (options := operator.table(12)):
        return options.numbers(_CALL_LISTS_2[second], "i")
    return ()


def _in_range(flat: FlatBuffer, what: str, indices: Sequence[int], count: int, lowest: int = 0) -> None:
    for index in indices:
        if not lowest <= index < count:
            raise flat.corrupt(f"it refers to {what} {index} of {count}")
