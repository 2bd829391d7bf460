"""Logs of bounded size: a child's output, and the kernel's."""

import os
from contextlib import suppress
from typing import Optional

LOG_LIMIT = 256 << 10


class BoundedLog:
    """Keeps the start, where delegates introduce themselves, and the end, where things went wrong."""

    def __init__(self, limit: int = LOG_LIMIT) -> None:
        self._head_size, self._tail_size = limit // 4, limit - limit // 4
        self._kept = bytearray()
        self._dropped = 0

    def add(self, data: bytes) -> None:
        self._kept += data
        if (excess := len(self._kept) - self._head_size - self._tail_size) > 0:
            del self._kept[self._head_size : self._head_size + excess]
            self._dropped += excess

    def text(self) -> str:
        gap = f"\n[{self._dropped} bytes left out]\n".encode() if self._dropped else b""
        return (self._kept[: self._head_size] + gap + self._kept[self._head_size :]).decode(errors="replace")


class KernelLog:
    """What the kernel logs from the moment that this is made."""

    def __init__(self, path: str = "/dev/kmsg") -> None:
        self._descriptor: Optional[int] = None
        with suppress(OSError):  # reading it often needs root
            self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            os.lseek(self._descriptor, 0, os.SEEK_END)

    def read(self) -> Optional[str]:
        if self._descriptor is None:
            return None
        log = BoundedLog()
        for _ in range(100_000):  # a driver may log faster than this reads
            try:
                record = os.read(self._descriptor, 8192)
            except BrokenPipeError:
                log.add(b"[the kernel overwrote some lines]\n")
                continue
            except OSError:
                break
            if not record:
                break
            log.add(as_dmesg(record))
        return log.text()

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)


def as_dmesg(record: bytes) -> bytes:
    """A record is `priority,sequence,microseconds,flags;text`, then lines of properties."""
    prefix, _, text = record.split(b"\n")[0].partition(b";")
    try:
        return b"[%12.6f] %s\n" % (int(prefix.split(b",")[2]) / 1e6, text)
    except (ValueError, IndexError):
        return record
