"""A tensor that lives in dma-bufs, whichever way it got there."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple, Optional

from hil.runtime.dmabuf.buffer import DmaBuffer
from hil.runtime.errors import InvalidArgumentError


class BufferRegion(NamedTuple):
    buffer: DmaBuffer
    offset: int = 0  # it need not be a multiple of the page size


class Binding:
    """For each frame: fill a buffer, by `writing` or by a device, then invoke inside `using`."""

    def __init__(
        self,
        slots: Sequence[BufferRegion],
        size: int,
        use: Callable[[int], "AbstractContextManager[None]"],
        delegate: Optional[str] = None,
    ) -> None:
        self._regions, self._use = tuple(slots), use
        self.size = size  # of one frame, in bytes
        self.delegate = delegate  # the name of the one that reads the buffers; None for TFLite itself

    @property
    def buffers(self) -> tuple[DmaBuffer, ...]:
        return tuple(region.buffer for region in self._regions)

    @contextmanager
    def writing(self, index: int = 0) -> Iterator[memoryview]:
        buffer, offset = self._region(index)
        with buffer.writing() as whole, whole[offset : offset + self.size] as frame:
            yield frame

    @contextmanager
    def reading(self, index: int = 0) -> Iterator[memoryview]:
        buffer, offset = self._region(index)
        with buffer.reading() as whole, whole[offset : offset + self.size] as frame:
            yield frame

    def using(self, index: int = 0) -> "AbstractContextManager[None]":
        """Make this buffer the tensor's, and hand it to whatever computes until the block ends."""
        self._region(index)
        return self._use(index)

    def _region(self, index: int) -> BufferRegion:
        if not 0 <= index < len(self._regions):
            raise InvalidArgumentError(f"Buffer {index} is out of range (count: {len(self._regions)}).")
        return self._regions[index]
