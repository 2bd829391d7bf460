"""Moves data that a file keeps after its flatbuffer inside it, for C libraries that cannot find it there.

Offsets in a flatbuffer only point forwards, so new tables go at the end and the lists are pointed at them.
Everything else stays where it is, including fields newer than this code.
"""

import struct
from collections.abc import Mapping
from typing import Optional, Union

from hil.model import schema
from hil.model.flat import Data, FlatBuffer, FlatTable, ModelError
from hil.model.source import check_identifier

_MAX_SIZE = 2**31 - 1
_ALIGNMENT = 16  # of tensor data
_OPERATOR_VECTORS = {1: 4, 2: 4, 7: 1, 8: 4}  # slot: bytes per item
_Vector = tuple[int, bytes]  # its number of items, and their bytes


def inline_offset_buffers(data: Data, name: str = "the model") -> Optional[bytes]:
    """None when the file has nothing to move, and can be used as it is."""
    check_identifier(data, name)
    flat = FlatBuffer(data, name)
    root = flat.root()
    buffers = _stored_outside(root, 4, offset=1)
    operators = [each for graph in root.tables(2) for each in _stored_outside(graph, 3, offset=9)]
    if not buffers and not operators:
        return None
    if len(data) + sum(schema.buffer(table).size + 64 for _, table in buffers) > _MAX_SIZE:
        raise ModelError(
            f"{name} keeps its weights after the flatbuffer, and is too large to hold them inside. "
            "Use a TFLite library from after November 2025, which reads them where they are."
        )
    result = bytearray(data)
    for link, table in buffers:
        _replace(result, link, {0: _bytes(flat, schema.buffer(table))})
    for link, table in operators:
        _replace(result, link, _operator_fields(table))
    return bytes(result)


def _stored_outside(owner: FlatTable, slot: int, offset: int) -> list[tuple[int, FlatTable]]:
    """The tables of a list that hold such an offset, each with the place in the list that points at it."""
    start, _ = owner.extent(slot, 4)
    return [(start + 4 * at, table) for at, table in enumerate(owner.tables(slot)) if table.integer(offset, "Q") > 1]


def _bytes(flat: FlatBuffer, extent: schema.Extent) -> _Vector:
    return extent.size, flat.copy(*extent)


def _operator_fields(table: FlatTable) -> dict[int, Union[int, _Vector]]:
    fields: dict[int, Union[int, _Vector]] = {0: table.integer(0, "I"), 6: table.integer(6, "B")}
    fields[5] = _bytes(table.flat, schema.custom_options(table))
    for slot, item_size in _OPERATOR_VECTORS.items():
        start, length = table.extent(slot, item_size)
        fields[slot] = length, table.flat.copy(start, length * item_size)
    return fields


def _replace(result: bytearray, link: int, fields: Mapping[int, Union[int, _Vector]]) -> None:
    """Append a vtable, a table with four bytes for each field, and its vectors."""
    places = {slot: 4 + 4 * position for position, slot in enumerate(fields)}
    offsets = [places.get(slot, 0) for slot in range(max(fields) + 1)]
    vtable = _pad(result, 4)
    result += struct.pack(f"<{2 + len(offsets)}H", 4 + 2 * len(offsets), 4 + 4 * len(fields), *offsets)
    table = _pad(result, 4)
    result += struct.pack("<i", table - vtable) + bytes(4 * len(fields))
    struct.pack_into("<I", result, link, table - link)
    for slot, value in fields.items():
        at = table + places[slot]
        if isinstance(value, tuple):
            length, content = value
            value = _pad(result, _ALIGNMENT, header=4) - at
            result += struct.pack("<I", length)
            result += content
        struct.pack_into("<I", result, at, value)


def _pad(result: bytearray, alignment: int, header: int = 0) -> int:
    result += bytes(-(len(result) + header) % alignment)
    return len(result)
