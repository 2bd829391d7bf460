import fcntl
import os

import pytest

from hil.runtime.dmabuf import buffer, heaps


class PretendKernel:
    """Lets memfds stand for a heap's dma-bufs, to test bookkeeping. tests/virtual_board has the real kernel."""

    def __init__(self, folder):
        self.folder, self.syncs, self.errors = folder, [], {}
        self._ioctl = fcntl.ioctl

    def add_heap(self, name):
        (self.folder / name).touch()

    def ioctl(self, fd, request, argument=0):
        if request == buffer.DMA_BUF_IOCTL_SYNC:
            return self.syncs.append(int.from_bytes(argument, "little"))
        if request != heaps.DMA_HEAP_IOCTL_ALLOC:
            return self._ioctl(fd, request, argument)
        heap = os.path.basename(os.readlink(f"/proc/self/fd/{fd}"))
        if heap in self.errors:
            raise OSError(self.errors[heap], os.strerror(self.errors[heap]))
        memory = os.memfd_create(heap)
        os.ftruncate(memory, int.from_bytes(argument[:8], "little"))
        argument[8:12] = memory.to_bytes(4, "little")
        return 0

    def exporter_of(self, fd):
        return os.readlink(f"/proc/self/fd/{fd}").removeprefix("/memfd:").removesuffix(" (deleted)")


@pytest.fixture
def no_allocator(tmp_path, monkeypatch):
    monkeypatch.setattr(heaps, "HEAPS", str(tmp_path / "dma_heap"))
    monkeypatch.setattr(heaps, "UDMABUF", str(tmp_path / "udmabuf"))


@pytest.fixture
def kernel(no_allocator, tmp_path, monkeypatch):
    (tmp_path / "dma_heap").mkdir()
    pretend = PretendKernel(tmp_path / "dma_heap")
    pretend.add_heap("system")
    monkeypatch.setattr(fcntl, "ioctl", pretend.ioctl)
    monkeypatch.setattr(buffer, "exporter_of", pretend.exporter_of)
    monkeypatch.setenv("STANDIN_FAULT", "memfd")
    return pretend
