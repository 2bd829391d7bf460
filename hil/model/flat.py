"""A FlatBuffers reader that trusts nothing: every offset is checked, and the work done is bounded."""

import mmap
import struct
from typing import Any, Optional, Union

from hil.errors import UsageError

Data = Union[bytes, mmap.mmap]

MAX_TABLES = 1_000_000  # as in TFLite's own verifier
MAX_NUMBERS = 20_000_000  # shapes, indices, scales and zero points together; weights are never decoded
_MAX_SHARING = 16  # tables may share data, so a small file could otherwise decode to a huge one


class ModelError(UsageError):
    """A model file is missing, damaged or not a TFLite model."""


class Flat:
    """One flatbuffer. `name` is what errors call it."""

    def __init__(self, data: Data, name: str) -> None:
        self.data = data
        self.name = name
        self.size = len(data)
        self._tables_left = min(MAX_TABLES, self.size)
        self._numbers_left = MAX_NUMBERS
        self._bytes_left = _MAX_SHARING * self.size

    def root(self) -> "Table":
        return Table(self, self.follow(0))

    def corrupt(self, detail: str) -> ModelError:
        return ModelError(f"{self.name} is truncated or corrupt: {detail}. Copy or convert it again.")

    def check(self, start: int, size: int) -> None:
        if start < 0 or start + size > self.size:
            raise self.corrupt(f"it has {self.size} bytes but refers to byte {start + size}")

    def read(self, kind: str, at: int) -> int:
        self.check(at, _SIZES[kind])
        value: int = struct.unpack_from("<" + kind, self.data, at)[0]
        return value

    def follow(self, at: int) -> int:
        return at + self.read("I", at)

    def copy(self, start: int, size: int) -> bytes:
        self.check(start, size)
        self.spend(size=size)
        return self.data[start : start + size]

    def spend(self, *, tables: int = 0, numbers: int = 0, size: int = 0) -> None:
        self._tables_left -= tables
        self._numbers_left -= numbers
        self._bytes_left -= size
        if min(self._tables_left, self._numbers_left, self._bytes_left) < 0:
            limits = f"{MAX_TABLES} tables, {MAX_NUMBERS} numbers, {_MAX_SHARING} times its size"
            raise self.corrupt(f"it describes more than a model of its size can hold (limits: {limits})")


class Table:
    """Fields are named by their slot: their position in the schema, where a union takes two."""

    def __init__(self, flat: Flat, at: int) -> None:
        self.flat = flat
        self._at = at
        vtable = at - flat.read("i", at)
        slots = min(max(flat.read("H", vtable) - 4, 0) // 2, 32)
        flat.check(vtable + 4, 2 * slots)
        self._offsets = struct.unpack_from(f"<{slots}H", flat.data, vtable + 4)

    def position(self, slot: int) -> int:
        """Where the field is stored; 0 when it is absent."""
        offset = self._offsets[slot] if slot < len(self._offsets) else 0
        return self._at + offset if offset else 0

    def integer(self, slot: int, kind: str, default: int = 0) -> int:
        at = self.position(slot)
        return self.flat.read(kind, at) if at else default

    def table(self, slot: int) -> Optional["Table"]:
        at = self.position(slot)
        return Table(self.flat, self.flat.follow(at)) if at else None

    def extent(self, slot: int, item_size: int = 1) -> tuple[int, int]:
        """A vector's first byte and its number of items."""
        at = self.position(slot)
        if not at:
            return 0, 0
        start = self.flat.follow(at) + 4
        length = self.flat.read("I", start - 4)
        self.flat.check(start, length * item_size)
        return start, length

    def numbers(self, slot: int, kind: str) -> tuple[Any, ...]:
        start, length = self.extent(slot, _SIZES[kind])
        if not length:
            return ()
        self.flat.spend(numbers=length, size=length * _SIZES[kind])
        return struct.unpack_from(f"<{length}{kind}", self.flat.data, start)

    def tables(self, slot: int) -> list["Table"]:
        start, length = self.extent(slot, 4)
        self.flat.spend(tables=length)
        return [Table(self.flat, self.flat.follow(at)) for at in range(start, start + 4 * length, 4)]

    def text(self, slot: int) -> str:
        return self.flat.copy(*self.extent(slot)).decode(errors="replace")


_SIZES = {kind: struct.calcsize("<" + kind) for kind in "bBHiIqQf"}
