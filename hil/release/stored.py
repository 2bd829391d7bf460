"""Versioned JSON files that are replaced in one step."""

import json
from pathlib import Path
from typing import TypeVar

from hil.atomic import write_atomically
from hil.errors import UsageError
from hil.protocol.codec import decode, encode

T = TypeVar("T")
VERSION = 1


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
