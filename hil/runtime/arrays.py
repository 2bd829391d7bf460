"""Tensors as numpy arrays, including views of TFLite's own memory that can never outlive it."""

import math
import weakref
from collections.abc import Sequence
from ctypes import c_char
from functools import cached_property
from typing import Any, Optional

import numpy as np
from numpy.typing import NDArray

from hil.model import dtypes
from hil.runtime import abi
from hil.runtime.delegates import AnyDelegate
from hil.runtime.errors import InvalidArgumentError, TfLiteError
from hil.runtime.executor import Executor
from hil.runtime.graph import Tensor
from hil.runtime.strings import pack_strings, unpack_strings

Array = NDArray[Any]

# Types that are stored otherwise than numpy would, with the dtype that stands for each.
_CONVERTED = {"string": "S", "int4": "int8", "uint4": "uint8"}
_NOT_IN_NUMPY = ("bfloat16", "float8_e4m3fn", "float8_e5m2")


def numpy_dtype(tensor: Tensor) -> "np.dtype[Any]":
    name = tensor.dtype
    if name not in _CONVERTED and (name in _NOT_IN_NUMPY or not dtypes.item_size(name)):
        raise TfLiteError(f"Tensor {tensor.index} ({tensor.name}) has the type {name}, which numpy does not have.")
    return np.dtype(_CONVERTED.get(name, name))


def is_viewable(tensor: Tensor) -> bool:
    return tensor.dtype not in _CONVERTED and not tensor.struct.sparsity


def fits(tensor: Tensor, value: Array) -> bool:
    return value.dtype.kind in "SUO" if tensor.dtype == "string" else value.dtype == numpy_dtype(tensor)


def copy_of(tensor: Tensor) -> Array:
    dtype, count = numpy_dtype(tensor), math.prod(tensor.shape)
    if is_viewable(tensor):
        return _view(tensor).copy()
    if tensor.struct.sparsity:  # only the stored values, as in tflite_runtime
        return np.frombuffer(tensor.read(), dtype).copy()
    if tensor.dtype == "string":
        strings = unpack_strings(tensor.read()) if tensor.size else []
        if len(strings) != count:
            raise TfLiteError(f"Tensor {tensor.index} ({tensor.name}) has no data. Allocate tensors, or invoke, first.")
        return np.array(strings, dtype=object).reshape(tensor.shape)
    packed = np.frombuffer(tensor.read(), dtype)
    return (np.stack([packed << 4, packed], axis=-1) >> 4).ravel()[:count].reshape(tensor.shape)  # type: ignore[no-any-return]


def _to_bytes(tensor: Tensor, value: Array) -> bytes:
    if tensor.dtype == "string":
        if not all(isinstance(item, (str, bytes)) for item in value.flat):
            raise TypeError(f"Tensor {tensor.index} ({tensor.name}) takes bytes or str.")
        return pack_strings([item.encode() if isinstance(item, str) else bytes(item) for item in value.flat])
    low = -8 if tensor.dtype == "int4" else 0
    if value.size and (value.min() < low or value.max() > low + 15):
        raise InvalidArgumentError(f"Tensor {tensor.index} ({tensor.name}) takes values from {low} to {low + 15}.")
    nibbles = np.pad(value.ravel().view(np.uint8) & 15, (0, value.size % 2))
    return bytes((nibbles[::2] | nibbles[1::2] << 4).tobytes())


def _view(tensor: Tensor, lease: object = None) -> Array:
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


class _Lease:
    """Every view that was handed out refers to it, and so does whatever numpy derives from a view."""

    def __init__(self, executor: Executor) -> None:
        self.executor = executor


class ArrayExecutor(Executor):
    """Refuses whatever would move memory while a view of it is live."""

    generation = 0  # goes up whenever memory may have moved
    _lease: "Optional[weakref.ref[_Lease]]" = None

    @cached_property
    def steady_views(self) -> dict[int, Array]:
        """Private views by tensor index, which save looking a tensor up again. Emptied before memory moves."""
        return {}

    @cached_property
    def is_dynamic(self) -> bool:
        return self.graphs[0].has_dynamic_tensors()

    def refuse_if_viewed(self, action: str) -> None:
        if self._lease and self._lease():
            raise TfLiteError(
                f"Cannot {action}: there is at least 1 reference to internal data in the form of a numpy array or "
                "slice, and its memory could move. Keep only the function that tensor() returns, or copy the array."
            )

    def view(self, index: int) -> Array:
        tensor = self.tensor(index)
        if not is_viewable(tensor):
            raise TfLiteError(f"Tensor {index} ({tensor.name}) is not stored as numpy would. Take a copy instead.")
        lease = (self._lease and self._lease()) or _Lease(self)
        self._lease = weakref.ref(lease)
        return _view(tensor, lease)

    def get(self, index: int, subgraph: int = 0) -> Array:
        tensor = self.tensor(index, subgraph)
        copy = copy_of(tensor)
        self._remember(tensor, subgraph)
        return copy

    def set(self, index: int, value: Array, subgraph: int = 0) -> None:
        """The caller has checked the type and the number of items."""
        tensor = self.tensor(index, subgraph)
        if is_viewable(tensor):
            _view(tensor)[...] = value.reshape(tensor.shape)
            self._remember(tensor, subgraph)
        else:
            self.write(index, _to_bytes(tensor, value), subgraph)

    def apply(self, name: str, delegate: AnyDelegate, exclude_nodes: Sequence[int] = (), subgraph: int = 0) -> None:
        self._before_moving("apply a delegate")
        super().apply(name, delegate, exclude_nodes, subgraph)

    def resize(self, index: int, shape: Sequence[int], subgraph: int = 0) -> None:
        self._before_moving("resize a tensor")
        super().resize(index, shape, subgraph)

    def allocate(self, subgraph: int = 0) -> None:
        self._before_moving("allocate tensors")
        super().allocate(subgraph)

    def set_custom_allocation(self, index: int, address: int, size: int, owner: object = None) -> None:
        self._before_moving("give a tensor other memory")
        super().set_custom_allocation(index, address, size, owner)

    def _remember(self, tensor: Tensor, subgraph: int) -> None:
        if subgraph == 0 and is_viewable(tensor) and not (tensor.is_dynamic or self.is_dynamic):
            self.steady_views[tensor.index] = _view(tensor)

    def _before_moving(self, action: str) -> None:
        self.refuse_if_viewed(action)
        self.generation += 1
        self.steady_views.clear()
        self.__dict__.pop("is_dynamic", None)
