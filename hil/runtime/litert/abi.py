"""The constants and structs of LiteRT's headers under litert/c/. They are the same in every supported release."""

from collections.abc import Sequence
from ctypes import Structure, Union, c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint32, c_uint64

from hil.runtime.errors import InvalidArgumentError

CPU, GPU, NPU = 1, 2, 4
HARDWARE = {"npu": NPU, "gpu": GPU, "xnnpack": CPU}  # in the order in which LiteRT applies them

RUNTIME_FAILURE = 3
UNSUPPORTED = 5
_STATUSES = {
    1: "InvalidArgument",
    2: "MemoryAllocationFailure",
    RUNTIME_FAILURE: "RuntimeFailure",
    UNSUPPORTED: "Unsupported",
    6: "NotFound",
    7: "TimeoutExpired",
    8: "WrongVersion",
    500: "FileIO",
    501: "InvalidFlatbuffer",
    502: "DynamicLoading",
    504: "Compilation",
    1000: "IndexOOB",
    4000: "UnsupportedRuntimeVersion",
    4001: "UnsupportedCompilerVersion",
    4002: "IncompatibleByteCodeVersion",
}

# The tags of an environment's options.
PLUGIN_DIR = 0
DISPATCH_DIR = 1
COMPILER_CACHE_DIR = 18
RUNTIME_LIBRARY_DIR = 22
AUTO_REGISTER = 24
ANY_INT, ANY_STRING = 2, 8

LOCK_READ, LOCK_WRITE = 0, 1
HOST_MEMORY, DMA_BUF = 1, 4
OP_EVENT = 2
DELEGATE_EVENTS = (4, 8)  # of an op inside a delegate
_MAX_RANK = 8


class _Value(Union):
    _fields_ = (("number", c_int64), ("text", c_char_p))


class _Any(Structure):
    _fields_ = (("type", c_int), ("value", _Value))


class EnvOption(Structure):
    _fields_ = (("tag", c_int), ("any", _Any))


class LiteRtLayout(Structure):
    _fields_ = (("rank", c_uint32, 7), ("dimensions", c_int32 * _MAX_RANK), ("strides", c_uint32 * _MAX_RANK))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.dimensions[: self.rank])


class RankedTensorType(Structure):
    _fields_ = (("element_type", c_int), ("layout", LiteRtLayout))

    @classmethod
    def of(cls, element_type: int, shape: Sequence[int]) -> "RankedTensorType":
        if len(shape) > _MAX_RANK:
            raise InvalidArgumentError(f"LiteRT's tensor buffers have at most {_MAX_RANK} dimensions: {list(shape)}.")
        return cls(element_type, LiteRtLayout(len(shape), tuple(shape)))


class ProfiledEvent(Structure):
    _fields_ = (
        ("tag", c_char_p),
        ("type", c_int),
        ("start_us", c_uint64),
        ("elapsed_us", c_uint64),
        ("_memory", c_size_t * 6),
        ("node", c_int64),
        ("subgraph", c_int64),
        ("_source", c_int),
    )


def status_name(status: int) -> str:
    return f"kLiteRtStatusError{_STATUSES[status]}" if status in _STATUSES else f"status {status}"
