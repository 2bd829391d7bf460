"""Tensors as numpy arrays."""

import math
from ctypes import c_char
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.model import dtypes
from hil.runtime import abi
from hil.runtime.errors import InvalidArgumentError, TfLiteError
from hil.runtime.graph import LiveTensor
from hil.runtime.strings import pack_strings, unpack_strings

NumpyArray = NDArray[Any]

# Types that are stored otherwise than numpy would, with the dtype that stands for each.
_CONVERTED = {"string": "S", "int4": "int8", "uint4": "uint8"}
_NOT_IN_NUMPY = ("bfloat16", "float8_e4m3fn", "float8_e5m2")


def numpy_dtype(tensor: LiveTensor) -> "np.dtype[Any]":
    name = tensor.dtype
    if name not in _CONVERTED and (name in _NOT_IN_NUMPY or not dtypes.item_size(name)):
        raise TfLiteError(f"Tensor {tensor.index} ({tensor.name}) has the type {name}, which numpy does not have.")
    return np.dtype(_CONVERTED.get(name, name))


def is_viewable(tensor: LiveTensor) -> bool:
    return tensor.dtype not in _CONVERTED and not tensor.struct.sparsity


def fits(tensor: LiveTensor, value: NumpyArray) -> bool:
    return value.dtype.kind in "SUO" if tensor.dtype == "string" else value.dtype == numpy_dtype(tensor)


def copy_of(tensor: LiveTensor) -> NumpyArray:
    dtype, count = numpy_dtype(tensor), math.prod(tensor.shape)
    if is_viewable(tensor):
        return view_of(tensor).copy()
    if tensor.struct.sparsity:  # only the stored values, as in tflite_runtime
        return np.frombuffer(tensor.read(), dtype).copy()
    if tensor.dtype == "string":
        strings = unpack_strings(tensor.read()) if tensor.size else []
        if len(strings) != count:
            raise TfLiteError(f"Tensor {tensor.index} ({tensor.name}) has no data. Allocate tensors, or invoke, first.")
        return np.array(strings, dtype=object).reshape(tensor.shape)
    packed = np.frombuffer(tensor.read(), dtype)
    return (np.stack([packed << 4, packed], axis=-1) >> 4).ravel()[:count].reshape(tensor.shape)  # type: ignore[no-any-return]


def to_bytes(tensor: LiveTensor, value: NumpyArray) -> bytes:
    if tensor.dtype == "string":
        if not all(isinstance(item, (str, bytes)) for item in value.flat):
            raise TypeError(f"Tensor {tensor.index} ({tensor.name}) takes bytes or str.")
        return pack_strings([item.encode() if isinstance(item, str) else bytes(item) for item in value.flat])
    low = -8 if tensor.dtype == "int4" else 0
    if value.size and (value.min() < low or value.max() > low + 15):
        raise InvalidArgumentError(f"Tensor {tensor.index} ({tensor.name}) takes values from {low} to {low + 15}.")
    nibbles = np.pad(value.ravel().view(np.uint8) & 15, (0, value.size % 2))
    return bytes((nibbles[::2] | nibbles[1::2] << 4).tobytes())


def view_of(tensor: LiveTensor, lease: object = None) -> NumpyArray:
    """Without a lease, nothing keeps the memory in place."""
    dtype, shape = numpy_dtype(tensor), tensor.shape
    size = math.prod(shape) * dtype.itemsize
    if not size:
        return np.empty(shape, dtype)
    if size > tensor.size:
        raise TfLiteError(f"Tensor {tensor.index} ({tensor.name}) has no data. Allocate tensors, or invoke, first.")
    memory = (c_char * size).from_address(tensor.address)
    memory.lease = lease  # type: ignore[attr-defined]
    buffer = memoryview(memory)
    read_only = tensor.struct.allocation_type == abi.ALLOCATION_READ_ONLY
    return np.frombuffer(buffer.toreadonly() if read_only else buffer, dtype).reshape(shape)
