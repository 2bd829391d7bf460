"""A dma-buf: its descriptor, its mapping and its cache."""

import fcntl
import mmap
import os
import struct
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ctypes import CDLL, Array, addressof, c_char, c_int, c_long, c_size_t, c_void_p, get_errno
from typing import Optional

from hil.runtime.dmabuf.errors import NotDmaBufError, from_os_error
from hil.runtime.errors import InvalidArgumentError
from hil.runtime.native import bind

DMA_BUF_IOCTL_SYNC = 0x40086200
READ, WRITE, _END = 1, 2, 4
_MAP_FIXED = 0x10
_mmap = bind(CDLL(None, use_errno=True), "mmap", c_void_p, c_void_p, c_size_t, c_int, c_int, c_int, c_long)


def exporter_of(fd: int) -> Optional[str]:
    """The kernel's name for the driver behind a dma-buf, or None for any other descriptor."""
    with open(f"/proc/self/fdinfo/{fd}", encoding="utf-8") as info:
        for line in info:
            if line.startswith("exp_name:"):
                return line.partition(":")[2].strip()
    # Kernels before 5.3 name no exporter.
    return "unnamed" if os.readlink(f"/proc/self/fd/{fd}") == "anon_inode:dmabuf" else None


class DmaBuffer:
    """Closed by `close`, by leaving a `with` block, or once nothing refers to it."""

    def __init__(self, fd: int) -> None:
        """Import any dma-buf. The descriptor is duplicated, so the caller's stays the caller's."""
        try:
            own = os.dup(fd)
        except OSError as error:
            raise from_os_error(f"import descriptor {fd}", error) from None
        self._fd = own
        self._mapping: Optional[mmap.mmap] = None
        self._finalizer = weakref.finalize(self, os.close, own)
        exporter = exporter_of(own)
        if exporter is None:
            what = os.readlink(f"/proc/self/fd/{own}")
            self._finalizer()
            raise NotDmaBufError(f"Descriptor {fd} is {what}, which is not a dma-buf.")
        self.exporter = exporter
        self.size = os.lseek(own, 0, os.SEEK_END)
        self.writable = fcntl.fcntl(own, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY

    @classmethod
    def adopt(cls, fd: int) -> "DmaBuffer":
        """Import a descriptor and close it."""
        try:
            return cls(fd)
        finally:
            os.close(fd)

    def __enter__(self) -> "DmaBuffer":
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(InvalidArgumentError):  # an array made in the block outlives it, and closing then waits
            self.close()

    def fileno(self) -> int:
        if not self._finalizer.alive:
            raise InvalidArgumentError("The dma-buf is closed.")
        return self._fd

    def close(self) -> None:
        try:
            if self._mapping is not None:
                self._mapping.close()
        except BufferError:
            raise InvalidArgumentError("The dma-buf is still in use by a view or an interpreter.") from None
        self._finalizer()

    @contextmanager
    def reading(self) -> Iterator[memoryview]:
        """The contents, with what a device wrote."""
        with self.synced(READ), memoryview(self._map())[: self.size].toreadonly() as view:
            yield view

    @contextmanager
    def writing(self) -> Iterator[memoryview]:
        """The contents, which a device sees after the block."""
        if not self.writable:
            raise InvalidArgumentError("The dma-buf was exported read-only.")
        with self.synced(READ | WRITE), memoryview(self._map())[: self.size] as view:
            yield view

    @contextmanager
    def synced(self, access: int) -> Iterator[None]:
        """Bracket an access by the CPU."""
        self._sync(access)
        try:
            yield
        finally:
            self._sync(access | _END)

    def pin(self) -> "PinnedMapping":
        return PinnedMapping(self, (c_char * self.size).from_buffer(self._map()))

    def _sync(self, flags: int) -> None:
        while True:
            try:
                fcntl.ioctl(self.fileno(), DMA_BUF_IOCTL_SYNC, struct.pack("Q", flags))
                return
            except (InterruptedError, BlockingIOError):
                continue  # the kernel's documentation asks for this
            except OSError as error:
                raise from_os_error(f"sync a dma-buf of {self.exporter}", error) from None

    def _map(self) -> mmap.mmap:
        fd = self.fileno()
        if self._mapping is None:
            # XNNPACK reads a few bytes past the end of a tensor, so the buffer is laid over a longer mapping.
            mapping = mmap.mmap(-1, self.size + mmap.PAGESIZE, flags=mmap.MAP_PRIVATE)
            address = addressof(c_char.from_buffer(mapping))
            protection = mmap.PROT_READ | (mmap.PROT_WRITE if self.writable else 0)
            if _mmap(address, self.size, protection, mmap.MAP_SHARED | _MAP_FIXED, fd, 0) != address:
                raise from_os_error(f"map a dma-buf of {self.exporter}", OSError(get_errno(), os.strerror(get_errno())))
            self._mapping = mapping
        return self._mapping


class PinnedMapping:
    """While this lives, the buffer stays open and mapped at `address`."""

    def __init__(self, buffer: DmaBuffer, memory: "Array[c_char]") -> None:
        self._held = (buffer, memory)
        self.address = addressof(memory)
