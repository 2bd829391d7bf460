"""Frames from a V4L2 camera, in dma-bufs."""

import fcntl
import os
import select
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import addressof, c_int32
from time import monotonic
from typing import Any, Union

from hil.runtime.dmabuf import v4l2_abi as abi
from hil.runtime.dmabuf.buffer import DmaBuffer
from hil.runtime.dmabuf.errors import DmaBufError, from_os_error
from hil.runtime.errors import InvalidArgumentError


class Camera:
    """Streams until it is closed. Its buffers outlive it for as long as something refers to them."""

    def __init__(
        self, device: str, width: int, height: int, fourcc: str = "RGB3", buffers: Union[int, Sequence[DmaBuffer]] = 4
    ) -> None:
        """`buffers` is how many the driver should export, or your own for it to capture into. One plane only."""
        if len(fourcc) != 4 or not fourcc.isascii():
            raise InvalidArgumentError(f"A FourCC has four characters, such as RGB3, unlike {fourcc!r}.")
        self.device = device
        try:
            self._fd = os.open(device, os.O_RDWR | os.O_NONBLOCK)
        except OSError as error:
            raise from_os_error(f"open the camera {device}", error) from None
        self._finalizer = weakref.finalize(self, os.close, self._fd)
        try:
            capability = self._ask("use", abi.VIDIOC_QUERYCAP, abi.Capability())
            self._type = abi.CAPTURE_MPLANE if capability.device_caps & abi.CAP_VIDEO_CAPTURE_MPLANE else abi.CAPTURE
            self.stride = self._set_format(width, height, fourcc)  # bytes from one row to the next
            self._memory = abi.MEMORY_MMAP if isinstance(buffers, int) else abi.MEMORY_DMABUF
            self.buffers = self._export(buffers) if isinstance(buffers, int) else self._import(buffers)
            for index in range(len(self.buffers)):
                self._exchange("queue a buffer on", abi.VIDIOC_QBUF, index)
            self._ask("start", abi.VIDIOC_STREAMON, c_int32(self._type))
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "Camera":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._finalizer()
        self.buffers = ()

    @contextmanager
    def frame(self, timeout_s: float = 5.0) -> Iterator[int]:
        """The index in `buffers` of the next frame. The camera leaves that buffer alone until the block ends."""
        deadline = monotonic() + timeout_s
        while True:
            if not select.select([self._open_fd()], [], [], max(0.0, deadline - monotonic()))[0]:
                raise DmaBufError(f"The camera {self.device} gave no good frame in {timeout_s:g} s.")
            filled = self._exchange("take a frame from", abi.VIDIOC_DQBUF, 0)
            try:
                if not filled.flags & abi.BUF_FLAG_ERROR:
                    yield filled.index
                    return
            finally:
                if self._finalizer.alive:
                    self._exchange("queue a buffer on", abi.VIDIOC_QBUF, filled.index)

    def _set_format(self, width: int, height: int, fourcc: str) -> int:
        request = abi.Format(self._type)
        pixels = request.fmt.pix if self._type == abi.CAPTURE else request.fmt.pix_mp
        pixels.width, pixels.height, pixels.field = width, height, abi.FIELD_NONE
        pixels.pixelformat = int.from_bytes(fourcc.encode(), "little")
        self._ask("set the format of", abi.VIDIOC_S_FMT, request)
        # A driver picks the nearest that it has, and reports success.
        given = f"{pixels.width}x{pixels.height} {pixels.pixelformat.to_bytes(4, 'little').decode('latin-1')}"
        if given != f"{width}x{height} {fourcc}":
            raise DmaBufError(f"The camera {self.device} cannot give {width}x{height} {fourcc}; it offers {given}.")
        return int(pixels.bytesperline)

    def _request(self, count: int) -> int:
        request = abi.RequestBuffers(count, self._type, self._memory)
        given = int(self._ask("get buffers from", abi.VIDIOC_REQBUFS, request).count)
        if not 0 < count <= given:
            raise DmaBufError(f"The camera {self.device} cannot work with {count} buffers.")
        return given

    def _export(self, count: int) -> tuple[DmaBuffer, ...]:
        flags = os.O_RDWR | os.O_CLOEXEC
        requests = (abi.ExportBuffer(self._type, index, 0, flags) for index in range(self._request(count)))
        return tuple(DmaBuffer.adopt(self._ask("export from", abi.VIDIOC_EXPBUF, each).fd) for each in requests)

    def _import(self, buffers: Sequence[DmaBuffer]) -> tuple[DmaBuffer, ...]:
        self._request(len(buffers))
        return tuple(buffers)

    def _exchange(self, action: str, request: int, index: int) -> Any:
        buffer, plane = abi.Buffer(index, self._type, memory=self._memory), abi.Plane()
        if self._type == abi.CAPTURE_MPLANE:
            buffer.m.planes, buffer.length = addressof(plane), 1
        if self._memory == abi.MEMORY_DMABUF:
            (buffer if self._type == abi.CAPTURE else plane).m.fd = self.buffers[index].fileno()
        return self._ask(action, request, buffer)

    def _ask(self, action: str, request: int, argument: Any) -> Any:
        try:
            fcntl.ioctl(self._open_fd(), request, argument)
        except OSError as error:
            raise from_os_error(f"{action} the camera {self.device}", error) from None
        return argument

    def _open_fd(self) -> int:
        if not self._finalizer.alive:
            raise InvalidArgumentError(f"The camera {self.device} is closed.")
        return self._fd
