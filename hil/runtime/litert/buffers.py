"""A model's inputs and outputs, which under LiteRT live in tensor buffers and not in the interpreter."""

from ctypes import byref, c_size_t, c_void_p, memmove, string_at
from typing import Optional

from hil.model import Tensor, dtypes
from hil.runtime.errors import InvalidArgumentError
from hil.runtime.litert import abi
from hil.runtime.litert.environment import Environment


class BufferedTensor:
    is_dynamic = False

    def __init__(self, environment: Environment, tensor: Tensor) -> None:
        if tensor.dtype not in dtypes.BITS:
            raise InvalidArgumentError(
                f"The litert engine cannot run this model: its tensor {tensor.name!r} is of the type {tensor.dtype}, "
                "and LiteRT's tensor buffers hold only numbers.",
                reason="model-not-for-litert",
            )
        self._environment, self._library = environment, environment.library
        self.index, self.name, self.dtype, self.shape = tensor.index, tensor.name, tensor.dtype, tuple(tensor.shape)
        per_tensor = len(tensor.scales) == 1
        self.scale = tensor.scales[0] if per_tensor else 0.0
        self.zero_point = tensor.zero_points[0] if per_tensor and tensor.zero_points else 0
        self.handle = c_void_p()
        self.size = 0  # in bytes
        self.accepted_types: list[int] = []  # the kinds of memory that its accelerator takes, the best first
        # The dispatch kernel of LiteRT 2.1.0 releases the first buffer that it is given, without having retained it.
        self.is_released_twice = False
        self._owned: list[c_void_p] = []

    @property
    def on_device(self) -> bool:
        return self._library.count("GetTensorBufferType", self.handle) != abi.HOST_MEMORY

    def allocate(self, requirements: c_void_p) -> None:
        library = self._library
        self.accepted_types = [
            library.count("GetTensorBufferRequirementsSupportedTensorBufferType", requirements, index)
            for index in range(library.count("GetNumTensorBufferRequirementsSupportedBufferTypes", requirements))
        ]
        self.handle = self._create(
            "ManagedTensorBufferFromRequirements", self._environment.handle, self._type(), requirements
        )
        self.size = library.get("GetTensorBufferPackedSize", self.handle, kind=c_size_t).value

    def wrap(self, address: int, dmabuf_fd: Optional[int]) -> c_void_p:
        """Another buffer, in the caller's memory: as host memory, or as a dma-buf that an accelerator can import."""
        memory, size = c_void_p(address), c_size_t(self.size)
        if dmabuf_fd is None:
            return self._create("TensorBufferFromHostMemory", self._type(), memory, size, None)
        return self._create("TensorBufferFromDmaBufBuffer", self._type(), memory, dmabuf_fd, size, c_size_t(0), None)

    def write(self, data: bytes) -> None:
        if len(data) != self.size:
            raise InvalidArgumentError(f"Tensor {self.index} ({self.name}) takes {self.size} bytes, not {len(data)}.")
        memmove(self._lock(abi.LOCK_WRITE), data, len(data))
        self._library.call("UnlockTensorBuffer", self.handle)

    def read(self) -> bytes:
        data = string_at(self._lock(abi.LOCK_READ), self.size)
        self._library.call("UnlockTensorBuffer", self.handle)
        return data

    def close(self) -> None:
        while self._owned:
            self._library.function("DestroyTensorBuffer")(self._owned.pop())

    def _type(self) -> object:
        return byref(abi.RankedTensorType.of(dtypes.C_CODES[self.dtype], self.shape))

    def _create(self, kind: str, *arguments: object) -> c_void_p:
        self._owned.append(self._library.get(f"Create{kind}", *arguments))
        if self.is_released_twice:
            self._library.call("DuplicateTensorBuffer", self._owned[-1])
        return self._owned[-1]

    def _lock(self, mode: int) -> c_void_p:
        address = c_void_p()
        self._library.call("LockTensorBuffer", self.handle, byref(address), mode)
        return address
