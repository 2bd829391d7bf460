"""TFLite's layout of a string tensor: a count, the offset of each string and of the end, then the bytes."""

import struct
from collections.abc import Sequence
from itertools import accumulate

from hil.runtime.errors import InvalidArgumentError


def pack_strings(strings: Sequence[bytes]) -> bytes:
    offsets = accumulate(map(len, strings), initial=4 * (len(strings) + 2))
    return struct.pack(f"<{len(strings) + 2}i", len(strings), *offsets) + b"".join(strings)


def unpack_strings(data: bytes) -> list[bytes]:
    """Also the check that keeps a kernel from reading outside the buffer."""
    count = int.from_bytes(data[:4], "little")
    header = 4 * (count + 2)
    offsets = list(struct.unpack_from(f"<{count + 1}i", data, 4)) if header <= len(data) else []
    if not offsets or offsets != sorted(offsets) or offsets[0] < header or offsets[-1] > len(data):
        raise InvalidArgumentError(f"These {len(data)} bytes are not in the layout of a TFLite string tensor.")
    return [data[offsets[item] : offsets[item + 1]] for item in range(count)]
