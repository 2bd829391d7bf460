"""Remembers what the search chose, so that a warm case only has to draw those inputs again."""

import contextlib
import hashlib
import json
import zlib
from pathlib import Path

from hil.atomic import write_atomically
from hil.errors import UsageError
from hil.inputs.patterns import GUESSED_SPANS, Candidate
from hil.model import Model
from hil.places import cache_dir
from hil.protocol.files import Sample

_VERSION = 1


def choice_file(model: Model, signature: str | None, first: Sample, settings: str) -> Path:
    """The first candidate is part of the key, since it changes whenever the generator does."""
    key = repr((zlib.crc32(model.data), len(model.data), signature, [each.data.sha256 for each in first], settings))
    return cache_dir() / "inputs" / f"v{_VERSION}-{hashlib.sha256(key.encode()).hexdigest()}.json"


def recall(path: Path, count: int) -> list[Candidate] | None:
    try:
        chosen = [Candidate(int(round_number), int(number)) for round_number, number in json.loads(path.read_bytes())]
    except (OSError, ValueError, TypeError):
        return None
    valid = all(0 <= each.round < len(GUESSED_SPANS) and each.number >= 0 for each in chosen)
    return chosen if valid and len(chosen) == count else None


def remember(path: Path, chosen: list[Candidate]) -> None:
    with contextlib.suppress(UsageError):  # without a cache, the search runs again and finds the same
        write_atomically(path, json.dumps(chosen).encode())
