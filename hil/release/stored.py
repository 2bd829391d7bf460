"""Reads and atomically writes JSON files that carry a format version."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hil.atomic import write_atomically
from hil.errors import UsageError
from hil.protocol.codec import encode


def save(path: Path, value: object, version: int, indent: int | None = None) -> None:
    write_atomically(path, json.dumps({"version": version, **encode(value)}, indent=indent).encode() + b"\n")


@contextmanager
def opened(path: Path, newest: int, remedy: str) -> Iterator[dict[str, Any]]:
    """Yield the JSON of any version up to `newest`. A decoding error in the `with` block is reported as damage."""
    try:
        data = json.loads(path.read_bytes())
        version = data.get("version") if isinstance(data, dict) else None
        if version not in range(1, newest + 1):
            is_newer = isinstance(version, int) and version > newest
            raise UsageError(
                f"{path} has format version {version!r:.20} and this hil reads versions up to {newest}. "
                + ("Upgrade tflite-hil." if is_newer else remedy)
            )
        yield data
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}. {remedy}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise UsageError(f"{path} is damaged: {error}. {remedy}") from None
