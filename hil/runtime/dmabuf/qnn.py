"""QNN's shared memory, and the dma-buf behind it."""

import os
import weakref
from ctypes import CDLL, c_size_t, c_void_p

from hil.runtime.dmabuf.binding import BufferRegion
from hil.runtime.dmabuf.buffer import DmaBuffer
from hil.runtime.dmabuf.errors import DmaBufError, NotDmaBufError
from hil.runtime.native import bind

ALLOCATE, _FREE = "TfLiteQnnDelegateAllocCustomMem", "TfLiteQnnDelegateFreeCustomMem"
_ALIGNMENT = 64


class SharedMemory:
    """Freed once nothing refers to it."""

    def __init__(self, library: CDLL, size: int) -> None:
        free = bind(library, _FREE, None, c_void_p)
        self.address: int = bind(library, ALLOCATE, c_void_p, c_size_t, c_size_t)(size, _ALIGNMENT)
        if not self.address:
            raise DmaBufError(f"{ALLOCATE} gave no memory. It needs the htp backend and /dev/dma_heap/system.")
        weakref.finalize(self, free, self.address).atexit = False

    def region(self) -> BufferRegion:
        """The allocator gives only an address, so the kernel is asked what is mapped there."""
        file, offset = _mapped_at(self.address)
        for name in os.listdir("/proc/self/fd"):
            try:
                status = os.fstat(int(name))
            except OSError:
                continue  # the descriptor of the listing itself
            if (status.st_dev, status.st_ino) == file:
                return BufferRegion(DmaBuffer(int(name)), offset)
        raise NotDmaBufError(f"{ALLOCATE} gave ordinary memory, not a dma-buf.")


def _mapped_at(address: int) -> tuple[tuple[int, int], int]:
    """The device and inode of the file, and the position in it."""
    with open("/proc/self/maps", "rb") as maps:
        for line in maps:
            span, _, offset, device, inode = line.split()[:5]
            start, end = (int(edge, 16) for edge in span.split(b"-"))
            if start <= address < end:
                major, minor = (int(number, 16) for number in device.split(b":"))
                return (os.makedev(major, minor), int(inode)), int(offset, 16) + address - start
    raise DmaBufError(f"{ALLOCATE} gave an address that is not mapped.")
