"""Messages on a byte stream: a JSON object, then the byte strings that it refers to by position."""

import json
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Optional

from hil.protocol.codec import encode

VERSION = 1
_MAGIC = b"hil" + bytes([VERSION])
_PREFIX = struct.Struct("<4sIQ")  # magic, size of the JSON, size of all the byte strings
_MAX_JSON = 1 << 28
_MAX_PARTS = 1 << 34


class WireError(ValueError):
    """The stream holds something other than a message."""


@dataclass(frozen=True)
class Message:
    kind: str
    fields: dict[str, Any]
    parts: tuple[bytes, ...] = ()

    def __getitem__(self, key: str) -> Any:
        return self.fields[key]

    def pack(self) -> bytes:
        return pack(self.kind, self.parts, **self.fields)


class BinaryParts(list[bytes]):
    """Collects the byte strings that `codec.encode` meets."""

    def put(self, data: bytes) -> int:
        self.append(data)
        return len(self) - 1


def pack_values(kind: str, /, **values: Any) -> bytes:
    """Encodes them first, with their byte strings beside the JSON."""
    parts = BinaryParts()
    encoded = encode(values, parts.put)
    return pack(kind, parts, **encoded)


def pack(kind: str, parts: Sequence[bytes] = (), /, **fields: Any) -> bytes:
    sizes = [len(part) for part in parts]
    text = json.dumps([kind, fields, sizes], separators=(",", ":")).encode()
    return b"".join([_PREFIX.pack(_MAGIC, len(text), sum(sizes)), text, *parts])


class MessageReader:
    """Takes the stream in pieces of any size."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def next(self) -> Optional[Message]:
        if not _MAGIC.startswith(self._buffer[: len(_MAGIC)]):
            raise WireError(f"expected a message, got {bytes(self._buffer[:60])!r}")
        if len(self._buffer) < _PREFIX.size:
            return None
        _, text_size, parts_size = _PREFIX.unpack_from(self._buffer)
        if text_size > _MAX_JSON or parts_size > _MAX_PARTS:
            raise WireError(f"a message claims to be {text_size + parts_size} bytes long")
        position = _PREFIX.size + text_size
        if len(self._buffer) < position + parts_size:
            return None
        kind, fields, sizes = _parse(self._buffer[_PREFIX.size : position], parts_size)
        parts = []
        with memoryview(self._buffer) as view:
            for size in sizes:
                parts.append(bytes(view[position : position + size]))
                position += size
        del self._buffer[:position]
        return Message(kind, fields, tuple(parts))


def _parse(text: bytearray, parts_size: int) -> tuple[str, dict[str, Any], list[int]]:
    try:
        kind, fields, sizes = json.loads(text)
        fits = all(type(size) is int and size >= 0 for size in sizes) and sum(sizes) == parts_size
    except (ValueError, TypeError, RecursionError) as error:
        raise WireError(f"a message is garbled: {error}") from None
    if not (fits and isinstance(kind, str) and isinstance(fields, dict)):
        raise WireError("a message is garbled")
    return kind, fields, sizes
