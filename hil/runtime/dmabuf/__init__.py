"""DMA-BUF: allocate or import a buffer, fill it from a camera, and put a tensor in it without a copy."""

from hil.runtime.dmabuf.binding import Binding
from hil.runtime.dmabuf.buffer import DmaBuffer
from hil.runtime.dmabuf.errors import DeviceAccessError, DmaBufError, NotDmaBufError
from hil.runtime.dmabuf.heaps import allocate, allocators
from hil.runtime.dmabuf.paths import bind_tensor
from hil.runtime.dmabuf.v4l2 import Camera

__all__ = [
    "Binding",
    "Camera",
    "DeviceAccessError",
    "DmaBufError",
    "DmaBuffer",
    "NotDmaBufError",
    "allocate",
    "allocators",
    "bind_tensor",
]
