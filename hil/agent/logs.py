"""Logs of bounded size: a child's output, and the kernel's."""

import os
from contextlib import suppress
from typing import Optional

from hil.protocol.fatal_phrases import FATAL_PHRASES

LOG_LIMIT = 256 << 10
_LINE_REACH = 400  # bytes of a fatal line that are kept on each side of its phrase
_PHRASES = [phrase.encode() for phrase in FATAL_PHRASES]


class BoundedLog:
    """Keeps the start, where delegates introduce themselves, the end, where things went wrong, and any fatal line."""

    def __init__(self, limit: int = LOG_LIMIT) -> None:
        self._head_size, self._tail_size = limit // 4, limit - limit // 4
        self._kept = bytearray()
        self._fatal_lines: dict[bytes, bytes] = {}  # the first with each phrase
        self._last_cut = b""  # the bytes that came just before the tail
        self.dropped = 0

    def add(self, data: bytes) -> None:
        self._kept += data
        if (excess := len(self._kept) - self._head_size - self._tail_size) > 0:
            start, end = self._head_size, self._head_size + excess
            cut = (self._last_cut or bytes(self._kept[max(0, start - _LINE_REACH) : start])) + self._kept[start:end]
            self._keep_fatal_lines(cut + self._kept[end : end + _LINE_REACH], before=len(cut))
            self._last_cut = cut[-_LINE_REACH:]
            del self._kept[start:end]
            self.dropped += excess

    def data(self) -> bytes:
        gap = [b"", b"[%d bytes left out]" % self.dropped, *dict.fromkeys(self._fatal_lines.values()), b""]
        middle = b"\n".join(gap) if self.dropped else b""
        return bytes(self._kept[: self._head_size] + middle + self._kept[self._head_size :])

    def text(self) -> str:
        return self.data().decode(errors="replace")

    def _keep_fatal_lines(self, text: bytes, before: int) -> None:
        lower = text.lower()
        for phrase in _PHRASES:
            if phrase not in self._fatal_lines and 0 <= (at := lower.find(phrase)) < before:
                start = text[max(0, at - _LINE_REACH) : at].rpartition(b"\n")[2]
                self._fatal_lines[phrase] = start + text[at : at + _LINE_REACH].partition(b"\n")[0]


def bounded(text: str) -> str:
    log = BoundedLog()
    log.add(text.encode())
    return log.text()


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
