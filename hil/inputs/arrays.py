"""Between TFLite's buffers and numpy arrays."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.errors import UsageError
from hil.model import dtypes
from hil.protocol.files import Blob, BlobOrigin, InputTensor, OutputTensor
from hil.runtime.errors import InvalidArgumentError
from hil.runtime.strings import pack_strings, unpack_strings

Array = NDArray[Any]

# Types that numpy lacks, and what holds their values.
_HELD_AS = {"string": "object", "bfloat16": "float32", "int4": "int8", "uint4": "uint8"}
_NIBBLES = {"int4": (-8, 7), "uint4": (0, 15)}


def numpy_type(dtype: str) -> np.dtype[Any]:
    if dtype not in _HELD_AS and dtype not in np.sctypeDict:
        raise UsageError(f"tensors of type {dtype} cannot be fed or compared. Export the model with another type.")
    return np.dtype(_HELD_AS.get(dtype, dtype))


def integer_range(dtype: str) -> tuple[int, int]:
    if dtype in _NIBBLES:
        return _NIBBLES[dtype]
    limits = np.iinfo(dtype)
    return int(limits.min), int(limits.max)


def to_array(tensor: OutputTensor | InputTensor) -> Array:
    """The values as stored, not dequantised. Strings are `bytes` objects."""
    data = tensor.data if isinstance(tensor.data, bytes) else tensor.data.read()
    return from_buffer(data, tensor.dtype, tensor.shape)


def from_buffer(data: bytes, dtype: str, shape: tuple[int, ...]) -> Array:
    """Raises ValueError when the data does not fill the shape."""
    held_as = numpy_type(dtype)
    if dtype == "string":
        return np.array(_split_strings(data), held_as).reshape(shape)
    if len(data) != (size := dtypes.byte_size(dtype, shape)):
        raise ValueError(f"{len(data)} bytes, where {dtype}{list(shape)} takes {size}")
    if dtype == "bfloat16":
        return (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(held_as).reshape(shape)
    if dtype in _NIBBLES:
        packed = np.frombuffer(data, held_as)
        return np.stack([(packed << 4) >> 4, packed >> 4], axis=1).ravel()[: math.prod(shape)].reshape(shape)
    return np.frombuffer(data, held_as).reshape(shape)


def to_buffer(array: Array, dtype: str) -> bytes:
    if dtype == "string":
        return pack_strings([item if isinstance(item, bytes) else str(item).encode() for item in array.flat])
    flat = array.astype(numpy_type(dtype), copy=False).ravel()
    if dtype == "bfloat16":
        return (flat.view(np.uint32) >> 16).astype(np.uint16).tobytes()
    if dtype in _NIBBLES:
        nibbles = np.append(flat, [0] * (flat.size % 2)).astype(np.int8).view(np.uint8) & 15
        return bytes((nibbles[::2] | nibbles[1::2] << 4).astype(np.uint8).tobytes())
    return flat.tobytes()


def to_input(array: Array, dtype: str, name: str = "", origin: BlobOrigin | None = None) -> InputTensor:
    return InputTensor(dtype, array.shape, replace(Blob.of_bytes(to_buffer(array, dtype), name), origin=origin))


def real_values(stored: Array, scale: float = 0.0, zero_point: int = 0) -> Array:
    """What numbers stand for, as float64. A complex number becomes a last axis of two."""
    if stored.dtype.kind == "c":
        stored = np.stack([stored.real, stored.imag], axis=-1)
    with np.errstate(invalid="ignore"):  # signalling NaNs
        values = stored.astype(np.float64)
    return np.asarray((values - zero_point) * scale) if scale and stored.dtype.kind in "iu" else values


def quantise(values: Array, dtype: str, scale: float, zero_point: int) -> Array:
    return np.asarray(np.clip(np.rint(values / scale) + zero_point, *integer_range(dtype)), numpy_type(dtype))


def _split_strings(data: bytes) -> list[bytes]:
    try:
        return unpack_strings(data) if data else []
    except InvalidArgumentError:
        raise ValueError("a string tensor that is cut short, or has bad offsets") from None
