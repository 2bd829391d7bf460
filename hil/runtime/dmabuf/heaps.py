"""New dma-bufs, from the kernel's DMA heaps or from udmabuf."""

import fcntl
import mmap
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Optional

from hil.runtime.dmabuf.buffer import DmaBuffer
from hil.runtime.dmabuf.errors import DeviceAccessError, DmaBufError, from_os_error
from hil.runtime.errors import InvalidArgumentError

HEAPS = "/dev/dma_heap"
UDMABUF = "/dev/udmabuf"
DMA_HEAP_IOCTL_ALLOC = 0xC0184800
UDMABUF_CREATE = 0x40187542
_UDMABUF_CLOEXEC = 1
# Contiguous memory first, since an NPU without an IOMMU needs it. Its heap's name varies with the kernel.
_PREFERRED = ("linux,cma", "reserved", "default_cma_region", "linux,cma-uncached", "system", "qcom,system", "udmabuf")


def allocators() -> tuple[str, ...]:
    """This kernel's heaps, and `udmabuf` if it has that."""
    heaps = sorted(os.listdir(HEAPS)) if os.path.isdir(HEAPS) else []
    return (*heaps, "udmabuf") if os.path.exists(UDMABUF) else tuple(heaps)


def allocate(size: int, allocator: Optional[str] = None) -> DmaBuffer:
    """At least `size` bytes, from the named allocator or else from the first usual one that works."""
    if not 0 < size < 2**63 - mmap.PAGESIZE:
        raise InvalidArgumentError(f"A dma-buf cannot have {size} bytes.")
    present = allocators()
    # Other heaps may hold secure memory, which the CPU must not touch.
    candidates = [name for name in ((allocator,) if allocator else _PREFERRED) if name in present]
    if not candidates:
        wanted = f"DMA-BUF allocator {allocator!r}" if allocator else "usual DMA-BUF allocator"
        there = f"it has {', '.join(present)}" if present else f"neither {HEAPS} nor {UDMABUF} exists"
        raise DmaBufError(f"This kernel has no {wanted}: {there}.")
    whole_pages = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    failures = []
    for name in candidates:
        try:
            return DmaBuffer.adopt(_from_udmabuf(whole_pages) if name == "udmabuf" else _from_heap(name, whole_pages))
        except OSError as error:
            device = UDMABUF if name == "udmabuf" else f"{HEAPS}/{name}"
            failures.append(from_os_error(f"allocate {whole_pages} bytes from {device}", error))
    denied = any(isinstance(failure, DeviceAccessError) for failure in failures)
    raise (DeviceAccessError if denied else DmaBufError)(" ".join(map(str, failures)))


def _from_heap(name: str, size: int) -> int:
    request = bytearray(struct.pack("QIIQ", size, 0, os.O_RDWR | os.O_CLOEXEC, 0))
    with _closing(os.open(f"{HEAPS}/{name}", os.O_RDONLY)) as heap:
        fcntl.ioctl(heap, DMA_HEAP_IOCTL_ALLOC, request)
    return int(struct.unpack("QIIQ", request)[1])


def _from_udmabuf(size: int) -> int:
    with _closing(os.memfd_create("hil", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)) as memory:
        os.ftruncate(memory, size)
        fcntl.fcntl(memory, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        request = bytearray(struct.pack("IIQQ", memory, _UDMABUF_CLOEXEC, 0, size))
        with _closing(os.open(UDMABUF, os.O_RDWR)) as device:
            return int(fcntl.ioctl(device, UDMABUF_CREATE, request))


@contextmanager
def _closing(fd: int) -> Iterator[int]:
    try:
        yield fd
    finally:
        os.close(fd)
