"""Results that the host can make again, kept in files. A file that is missing or damaged only costs time."""

import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

from hil.atomic import replacing, write_atomically
from hil.errors import UsageError
from hil.places import cache_dir
from hil.protocol import codec, wire
from hil.protocol.files import Blob

MAX_FOLDER_BYTES = 2**30
_CHECKSUM_BYTES = 4
_may_compute: ContextVar[bool] = ContextVar("may_compute", default=True)


class _NotCached(Exception):
    pass


@contextmanager
def only_while_cached() -> Iterator[None]:
    """The block ends where it would have to run a reference or a compiler, which can take minutes."""
    before = _may_compute.set(False)
    try:
        with suppress(_NotCached):
            yield
    finally:
        _may_compute.reset(before)


def stop_unless_computing() -> None:
    if not _may_compute.get():
        raise _NotCached


def recall(folder: str, key: str) -> bytes | None:
    file = cache_dir() / folder / key
    try:
        stored = file.read_bytes()
    except OSError:
        return None
    with suppress(OSError):
        os.utime(file)
    data = stored[_CHECKSUM_BYTES:]
    return data if stored[:_CHECKSUM_BYTES] == _checksum(key, data) else None


def remember(folder: str, key: str, data: bytes) -> None:
    with suppress(OSError, UsageError):
        write_atomically(cache_dir() / folder / key, _checksum(key, data) + data)
        make_room(cache_dir() / folder)


def remember_file(folder: str, blob: Blob) -> None:
    """A plain copy, named by its SHA-256. Whoever uses it checks that."""
    file = cache_dir() / folder / blob.sha256
    with suppress(OSError, UsageError):
        if file.exists() and file.stat().st_size == blob.size:
            os.utime(file)
            return
        with replacing(file) as partial, blob.open() as source, partial.open("wb") as copy:
            shutil.copyfileobj(source, copy)
        make_room(file.parent)


def recall_value(folder: str, key: str, kind: type[codec.T]) -> codec.T | None:
    reader = wire.MessageReader()
    reader.feed(recall(folder, key) or b"")
    message = reader.next()
    return (
        codec.decode(kind, message["value"], message.parts.__getitem__) if message and message.kind == "value" else None
    )


def remember_value(folder: str, key: str, value: object) -> None:
    remember(folder, key, wire.pack_values("value", value=value))


def _checksum(key: str, data: bytes) -> bytes:
    return zlib.crc32(data, zlib.crc32(key.encode())).to_bytes(_CHECKSUM_BYTES, "little")


@cache
def make_room(folder: Path) -> None:
    """Once in a process, this drops the files that were used longest ago."""
    total = 0
    for entry in sorted(os.scandir(folder), key=lambda entry: -entry.stat().st_mtime):
        total += entry.stat().st_size
        if total > MAX_FOLDER_BYTES:
            os.unlink(entry)
