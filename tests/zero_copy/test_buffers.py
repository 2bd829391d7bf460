import errno
import gc
import os
from ctypes import sizeof, string_at

import pytest

from hil.runtime import InvalidArgumentError
from hil.runtime.dmabuf import (
    Camera,
    DeviceAccessError,
    DmaBufError,
    DmaBuffer,
    NotDmaBufError,
    allocate,
    buffer,
    heaps,
    v4l2_abi,
)
from tests.support.c_values import c_values


@pytest.fixture(autouse=True)
def _no_descriptor_leaks():
    gc.collect()
    before = set(os.listdir("/proc/self/fd"))
    yield
    gc.collect()
    assert len(os.listdir("/proc/self/fd")) <= len(before)


@pytest.mark.parametrize("name", ["frame", "dmabuf", "anon_inode:dmabuf", "x\nexp_name:\tudmabuf"])
def test_ordinary_memory_is_refused_whatever_its_name(name):
    with pytest.raises(NotDmaBufError, match="not a dma-buf"):
        DmaBuffer.adopt(os.memfd_create(name))


def test_a_closed_descriptor_is_refused():
    with pytest.raises(DmaBufError, match="Bad file descriptor"):
        DmaBuffer(-1)


def test_a_kernel_without_allocators_says_so(no_allocator):
    with pytest.raises(DmaBufError, match=r"neither .*dma_heap nor .*udmabuf exists"):
        allocate(1)


def test_contiguous_memory_comes_first_and_a_full_heap_is_passed_over(kernel):
    kernel.add_heap("linux,cma")
    kernel.add_heap("a-secure-heap")
    assert allocate(1).exporter == "linux,cma"
    kernel.errors["linux,cma"] = errno.ENOMEM
    assert allocate(1).exporter == "system"
    kernel.errors["system"] = errno.EACCES
    with pytest.raises(DeviceAccessError, match=r"linux,cma: Cannot allocate memory.*system: Permission denied"):
        allocate(1)


@pytest.mark.parametrize("name", ["linux,cma", "../dma_heap/system"])
def test_a_named_allocator_has_no_fallback(kernel, name):
    with pytest.raises(DmaBufError, match="it has system"):
        allocate(1, name)


@pytest.mark.parametrize("size", [0, -1, 2**64])
def test_an_impossible_size_is_refused(size):
    with pytest.raises(InvalidArgumentError):
        allocate(size)


def test_every_access_is_bracketed_by_syncs(kernel):
    with allocate(10) as memory:
        with pytest.raises(KeyError), memory.writing() as view:  # noqa: PT012
            view[:2] = b"hi"
            raise KeyError
        with memory.reading() as view:
            assert (bytes(view[:2]), view.readonly) == (b"hi", True)
    assert kernel.syncs == [3, 7, 1, 5]


def test_freed_memory_cannot_be_reached(kernel):
    memory = allocate(10)
    with memory.writing() as view:
        kept = view[:4]
    with pytest.raises(ValueError, match="released"):
        view[0]
    with pytest.raises(InvalidArgumentError, match="still in use"):
        memory.close()
    kept.release()
    memory.close()
    with pytest.raises(InvalidArgumentError, match="closed"), memory.reading():
        pass


def test_reading_a_little_past_the_end_is_harmless(kernel):
    memory = allocate(4096)
    pin = memory.pin()
    assert string_at(pin.address + memory.size, 16) == bytes(16)


def test_a_read_only_buffer_is_never_written(kernel):
    with allocate(1) as memory:
        read_only = DmaBuffer.adopt(os.open(f"/proc/self/fd/{memory.fileno()}", os.O_RDONLY))
    with read_only.reading() as view:
        assert view[0] == 0
    with pytest.raises(InvalidArgumentError, match="read-only"), read_only.writing():
        pass


def test_what_is_no_camera_is_named(tmp_path):
    with pytest.raises(DmaBufError, match=r"Cannot open the camera .*video9: No such file"):
        Camera(str(tmp_path / "video9"), 320, 180)
    (tmp_path / "file").touch()
    with pytest.raises(DmaBufError, match=r"Cannot use the camera .*file"):
        Camera(str(tmp_path / "file"), 320, 180)


def test_requests_and_structs_are_the_kernel_s(tmp_path):
    abi = v4l2_abi
    ours = {
        "DMA_BUF_IOCTL_SYNC": buffer.DMA_BUF_IOCTL_SYNC,
        "DMA_BUF_SYNC_READ": buffer.READ,
        "DMA_BUF_SYNC_WRITE": buffer.WRITE,
        "DMA_HEAP_IOCTL_ALLOC": heaps.DMA_HEAP_IOCTL_ALLOC,
        # As PretendKernel reads and writes them.
        "offsetof(struct dma_heap_allocation_data, len)": 0,
        "offsetof(struct dma_heap_allocation_data, fd)": 8,
        "UDMABUF_CREATE": heaps.UDMABUF_CREATE,
        **{name: value for name, value in vars(abi).items() if name.startswith("VIDIOC_")},
        "V4L2_BUF_FLAG_ERROR": abi.BUF_FLAG_ERROR,
        "sizeof(struct v4l2_plane)": sizeof(abi.Plane),
        "offsetof(struct v4l2_buffer, m)": abi.Buffer.m.offset,
        "offsetof(struct v4l2_format, fmt)": abi.Format.fmt.offset,
        "offsetof(struct v4l2_pix_format_mplane, plane_fmt[0].bytesperline)": abi.PixFormatMplane.bytesperline.offset,
    }
    headers = "".join(f"#include <linux/{name}.h>\n" for name in ("dma-buf", "dma-heap", "udmabuf", "videodev2"))
    assert c_values(tmp_path, headers, list(ours)) == ours
