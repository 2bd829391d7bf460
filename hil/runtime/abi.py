"""The structs of TFLite's common.h, as far as they are read here. These parts are the same from 2.3 on."""

from collections.abc import Sequence
from ctypes import (
    CFUNCTYPE,
    POINTER,
    Array,
    Structure,
    c_bool,
    c_char_p,
    c_float,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_void_p,
)
from typing import Optional

OK = 0
ERROR = 1
APPLICATION_ERROR = 3

ALLOCATION_READ_ONLY = 1
ALLOCATION_DYNAMIC = 4
QUANTIZATION_AFFINE = 1
FLAG_ALLOW_DYNAMIC_TENSORS = 1
FLAG_REQUIRE_PROPAGATED_SHAPES = 2

Prepare = CFUNCTYPE(c_int, c_void_p, c_void_p)
GetExecutionPlan = CFUNCTYPE(c_int, c_void_p, POINTER(c_void_p))
GetNodeAndRegistration = CFUNCTYPE(c_int, c_void_p, c_int, POINTER(c_void_p), POINTER(c_void_p))
OpInit = CFUNCTYPE(c_void_p, c_void_p, c_void_p, c_size_t)
OpFree = CFUNCTYPE(None, c_void_p, c_void_p)


class TfLiteQuantization(Structure):
    _fields_ = (("type", c_int), ("params", c_void_p))


class TfLiteTensor(Structure):
    _fields_ = (
        ("type", c_int),
        ("data", c_void_p),
        ("dims", c_void_p),
        ("scale", c_float),
        ("zero_point", c_int32),
        ("allocation_type", c_int),
        ("bytes", c_size_t),
        ("allocation", c_void_p),
        ("name", c_char_p),
        ("delegate", c_void_p),
        ("buffer_handle", c_int),
        ("data_is_stale", c_bool),
        ("is_variable", c_bool),
        ("quantization", TfLiteQuantization),
        ("sparsity", c_void_p),
        ("dims_signature", c_void_p),
    )


class TfLiteAffineQuantization(Structure):
    _fields_ = (("scale", c_void_p), ("zero_point", c_void_p), ("quantized_dimension", c_int32))


class TfLiteSparsity(Structure):
    _fields_ = (
        ("traversal_order", c_void_p),
        ("block_map", c_void_p),
        ("dim_metadata", c_void_p),
        ("dim_metadata_size", c_int),
    )


class TfLiteDimensionMetadata(Structure):
    _fields_ = (("format", c_int), ("dense_size", c_int), ("array_segments", c_void_p), ("array_indices", c_void_p))


class TfLiteCustomAllocation(Structure):
    _fields_ = (("data", c_void_p), ("bytes", c_size_t))


class TfLiteContext(Structure):
    _fields_ = (
        ("tensors_size", c_size_t),
        ("GetExecutionPlan", c_void_p),
        ("tensors", c_void_p),
        ("impl_", c_void_p),
        ("ResizeTensor", c_void_p),
        ("ReportError", c_void_p),
        ("AddTensors", c_void_p),
        ("GetNodeAndRegistration", c_void_p),
    )


class TfLiteNode(Structure):
    _fields_ = (
        ("inputs", c_void_p),
        ("outputs", c_void_p),
        ("intermediates", c_void_p),
        ("temporaries", c_void_p),
        ("user_data", c_void_p),
        ("builtin_data", c_void_p),
        ("custom_initial_data", c_void_p),
        ("custom_initial_data_size", c_int),
        ("delegate", c_void_p),
    )


class TfLiteRegistration(Structure):
    _fields_ = (
        ("init", c_void_p),
        ("free", c_void_p),
        ("prepare", c_void_p),
        ("invoke", c_void_p),
        ("profiling_string", c_void_p),
        ("builtin_code", c_int32),
        ("custom_name", c_char_p),
        ("version", c_int),
        ("registration_external", POINTER(c_char_p)),  # exists wherever opaque delegates do; begins with the name
    )


class TfLiteDelegate(Structure):
    _fields_ = (
        ("data_", c_void_p),
        ("Prepare", Prepare),
        ("CopyFromBufferHandle", c_void_p),
        ("CopyToBufferHandle", c_void_p),
        ("FreeBufferHandle", c_void_p),
        ("flags", c_int64),
        ("opaque_delegate_builder", c_void_p),
    )


class TfLiteDelegateParams(Structure):
    _fields_ = (("delegate", c_void_p), ("nodes_to_replace", c_void_p))


class TfLiteOpaqueDelegateParams(Structure):
    _fields_ = (("delegate", c_void_p), ("delegate_data", c_void_p), ("nodes_to_replace", c_void_p))


def read_ints(address: Optional[int]) -> tuple[int, ...]:
    """A TfLiteIntArray."""
    if not address:
        return ()
    return tuple((c_int * c_int.from_address(address).value).from_address(address + 4)[:])


def read_floats(address: Optional[int]) -> tuple[float, ...]:
    """A TfLiteFloatArray."""
    if not address:
        return ()
    return tuple((c_float * c_int.from_address(address).value).from_address(address + 4)[:])


def int_array(values: Sequence[int]) -> "Array[c_int]":
    """A TfLiteIntArray that Python owns."""
    return (c_int * (len(values) + 1))(len(values), *values)


def text(value: Optional[bytes]) -> str:
    return (value or b"").decode("utf-8", "replace")
