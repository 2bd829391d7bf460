"""Versioned JSON files that are replaced in one step."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from hil.errors import UsageError
from hil.protocol.codec import decode, encode

T = TypeVar("T")
VERSION = 1


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a file to write, which takes the place of `path` once it is whole."""
    partial = path.parent / f".{uuid.uuid4().hex}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}. Choose a place that you can write to.") from None


def write_atomically(path: Path, data: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(data)


def save(path: Path, value: object, indent: int | None = None) -> None:
    write_atomically(path, json.dumps({"version": VERSION, **encode(value)}, indent=indent).encode() + b"\n")


def load(path: Path, kind: type[T], remedy: str) -> T:
    try:
        data = json.loads(path.read_bytes())
        version = data.get("version") if isinstance(data, dict) else None
        if version == VERSION:
            return decode(kind, data)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}. {remedy}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is damaged: {error}. {remedy}") from None
    newer = isinstance(version, int) and version > VERSION
    raise UsageError(
        f"{path} has format version {version!r:.20} and this hil reads version {VERSION}. "
        + ("Upgrade tflite-hil." if newer else remedy)
    )
