"""A FlatBuffers reader that trusts nothing: every offset is checked, and the work done is bounded."""

import mmap
import struct
from collections.abc import Callable, Sequence
from typing import Any, Optional, TypeVar, Union

from hil.errors import UsageError

T = TypeVar("T")
Data = Union[bytes, mmap.mmap]

MAX_TABLES = 1_000_000  # as in TFLite's own verifier
MAX_NUMBERS = 20_000_000  # shapes, indices, scales and zero points together; weights are never decoded
_MAX_SLOTS = 16
_MAX_SHARING = 16  # tables may share data, so a small file could otherwise decode to a huge one


class ModelError(UsageError):
    """A model file is missing, damaged or not a TFLite model."""


class FlatBuffer:
    """One flatbuffer. `name` is what errors call it."""

    def __init__(self, data: Data, name: str) -> None:
        self.data = data
        self.name = name
        self.size = len(data)
        self._tables_left = min(MAX_TABLES, self.size)
        self._numbers_left = MAX_NUMBERS
        self._bytes_left = _MAX_SHARING * self.size
        self._layouts: dict[int, tuple[int, ...]] = {}

    def root(self) -> "FlatTable":
        return FlatTable(self, self.follow(0))

    def corrupt(self, detail: str) -> ModelError:
        return ModelError(f"{self.name} is truncated or corrupt: {detail}. Copy or convert it again.")

    def check(self, start: int, size: int) -> None:
        if start < 0 or start + size > self.size:
            raise self.corrupt(f"it has {self.size} bytes but refers to byte {start + size}")

    def read(self, kind: str, at: int) -> int:
        scalar = _SCALARS[kind]
        if not 0 <= at <= self.size - scalar.size:
            self.check(at, scalar.size)
        value: int = scalar.unpack_from(self.data, at)[0]
        return value

    def layout(self, table: int) -> tuple[int, ...]:
        """Where a table keeps each field, from its vtable, which most tables share with others."""
        vtable = table - self.read("i", table)
        if vtable not in self._layouts:
            slots = min(max(self.read("H", vtable) - 4, 0) // 2, _MAX_SLOTS)
            self.check(vtable + 4, 2 * slots)
            self._layouts[vtable] = struct.unpack_from(f"<{slots}H", self.data, vtable + 4)
        return self._layouts[vtable]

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


class FlatTable:
    """Fields are named by their slot: their position in the schema, where a union takes two."""

    def __init__(self, flat: FlatBuffer, at: int) -> None:
        self.flat = flat
        self._at = at
        self._offsets = flat.layout(at)

    def position(self, slot: int) -> int:
        """Where the field is stored; 0 when it is absent."""
        offset = self._offsets[slot] if slot < len(self._offsets) else 0
        return self._at + offset if offset else 0

    def integer(self, slot: int, kind: str, default: int = 0) -> int:
        at = self.position(slot)
        return self.flat.read(kind, at) if at else default

    def real(self, slot: int) -> float:
        at = self.position(slot)
        return self.flat.read("f", at) if at else 0.0

    def table(self, slot: int) -> Optional["FlatTable"]:
        at = self.position(slot)
        return FlatTable(self.flat, self.flat.follow(at)) if at else None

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
        start, length = self.extent(slot, _SCALARS[kind].size)
        if not length:
            return ()
        self.flat.spend(numbers=length, size=length * _SCALARS[kind].size)
        return struct.unpack_from(f"<{length}{kind}", self.flat.data, start)

    def tables(self, slot: int) -> list["FlatTable"]:
        return [FlatTable(self.flat, at) for at in self.table_positions(slot)]

    def table_positions(self, slot: int) -> list[int]:
        start, length = self.extent(slot, 4)
        self.flat.spend(tables=length)
        offsets = struct.unpack_from(f"<{length}I", self.flat.data, start)
        return [start + 4 * position + offset for position, offset in enumerate(offsets)]

    def text(self, slot: int) -> str:
        return self.flat.copy(*self.extent(slot)).decode(errors="replace")


class LazyTables(Sequence[T]):
    """A list of tables, each decoded when it is first asked for."""

    def __init__(self, owner: FlatTable, slot: int, decode: Callable[[FlatTable, int], T]) -> None:
        self._flat, self._positions, self._decode = owner.flat, owner.table_positions(slot), decode
        self._items: dict[int, T] = {}

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, index: Any) -> Any:
        index = range(len(self))[index]
        if isinstance(index, range):
            return [self[each] for each in index]
        if index not in self._items:
            self._items[index] = self._decode(FlatTable(self._flat, self._positions[index]), index)
        return self._items[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)


_SCALARS = {kind: struct.Struct("<" + kind) for kind in "bBHiIqQf"}
