"""edgefirst-tflite's `DmaBuf`: a delegate's own DMA-BUF functions."""

from collections.abc import Mapping
from typing import Any, Optional

from hil.runtime.dmabuf.extension import BufferDescription, Extension, TensorInfo
from hil.runtime.errors import InvalidArgumentError, TfLiteError

_MODES = {"none": 0, "read": 1, "write": 2, "readwrite": 3, "read_write": 3}
_OWNERS = {"client": 0, "delegate": 1}
_DTYPES = dict(enumerate(("u8", "i8", "u16", "i16", "u32", "i32", "u64", "i64", "f16", "f32", "f64")))
_NO_HANDLE = -1


class DmaBuf(Extension):
    """A `tensor_index` reaches the delegate unchanged: it counts all tensors of the graph, not only the inputs."""

    VX, HAL = "VxDelegate", "hal_dmabuf_"

    def is_supported(self) -> bool:
        return bool(self._call("hal_dmabuf_is_supported" if self.has_hal else "VxDelegateIsDmaBufSupported"))

    def tensor_info(self, tensor_index: int) -> dict[str, Any]:
        """The descriptor is borrowed: never close it. The vendors' shape and dtype are unreliable."""
        info = TensorInfo()
        self._hal("hal_dmabuf_get_tensor_info", tensor_index, info)
        shape, dtype = info.shape[: min(info.ndim, len(info.shape))], _DTYPES.get(info.dtype, "unknown")
        return {"fd": info.fd, "size": info.size, "offset": info.offset, "shape": shape, "dtype": dtype}

    def sync_for_device(self, tensor_index: int) -> None:
        if self.has_hal:
            self._hal("hal_dmabuf_sync_for_device", tensor_index)
        else:
            self.sync_for_device_by_handle(self._active(tensor_index))

    def sync_for_cpu(self, tensor_index: int) -> None:
        if self.has_hal:
            self._hal("hal_dmabuf_sync_for_cpu", tensor_index)
        else:
            self.sync_for_cpu_by_handle(self._active(tensor_index))

    def register(self, fd: int, size: int, sync_mode: str = "none") -> int:
        """The delegate does not duplicate the descriptor: keep it open."""
        return self._handle("VxDelegateRegisterDmaBuf", fd, size, _choice("sync_mode", sync_mode, _MODES))

    def unregister(self, handle: int) -> None:
        self._vx("VxDelegateUnregisterDmaBuf", handle)

    def request(self, tensor_index: int, ownership: str = "client", size: int = 0) -> tuple[int, dict[str, int]]:
        """A buffer of the delegate's, bound to the tensor unless that is -1. The vendor fails without a size."""
        given = BufferDescription(size=max(size, 0))
        handle = self._handle("VxDelegateRequestDmaBuf", tensor_index, _choice("ownership", ownership, _OWNERS), given)
        return handle, {"fd": given.fd, "size": given.size, "map_ptr": given.map_ptr or 0}

    def release(self, handle: int) -> None:
        self._vx("VxDelegateReleaseDmaBuf", handle)

    def bind_to_tensor(self, handle: int, tensor_index: int) -> None:
        self._vx("VxDelegateBindDmaBufToTensor", handle, tensor_index)

    def fd(self, handle: int) -> int:
        fd = int(self._call("VxDelegateGetDmaBufFd", handle))
        if fd < 0:
            raise InvalidArgumentError(f"The delegate has no buffer with the handle {handle}.")
        return fd

    def begin_cpu_access(self, handle: int, mode: str = "read") -> None:
        self._vx("VxDelegateBeginCpuAccess", handle, _choice("mode", mode, _MODES))

    def end_cpu_access(self, handle: int, mode: str = "read") -> None:
        self._vx("VxDelegateEndCpuAccess", handle, _choice("mode", mode, _MODES))

    def sync_for_device_by_handle(self, handle: int) -> None:
        self._vx("VxDelegateSyncForDevice", handle)

    def sync_for_cpu_by_handle(self, handle: int) -> None:
        self._vx("VxDelegateSyncForCpu", handle)

    def set_active(self, tensor_index: int, handle: int) -> None:
        """This succeeds on the NPU, which nevertheless goes on reading the buffer that it was compiled with."""
        self._vx("VxDelegateSetActiveDmaBuf", tensor_index, handle)

    def active_buffer(self, tensor_index: int) -> Optional[int]:
        handle = self._call("VxDelegateGetActiveBuffer", tensor_index) if self.has_vx else _NO_HANDLE
        return None if handle == _NO_HANDLE else int(handle)

    def invalidate_graph(self) -> None:
        self._vx("VxDelegateInvalidateGraph")

    def is_graph_compiled(self) -> bool:
        """It means only that no invalidation is pending, so it is true before the first invoke too."""
        return self.has_vx and bool(self._call("VxDelegateIsGraphCompiled"))

    def _handle(self, name: str, *arguments: object) -> int:
        handle = int(self._call(name, *arguments))
        if handle == _NO_HANDLE:
            raise TfLiteError(f"{name} gave no buffer. It needs a size above 0, and memory or a valid descriptor.")
        return handle

    def _active(self, tensor_index: int) -> int:
        handle = self.active_buffer(tensor_index)
        if handle is None:
            raise InvalidArgumentError(f"No DMA-BUF is bound to tensor {tensor_index}.")
        return handle


def _choice(what: str, name: str, values: Mapping[str, int]) -> int:
    if name not in values:
        raise InvalidArgumentError(f"Unknown {what} {name!r}. Choose from: {', '.join(values)}.")
    return values[name]
