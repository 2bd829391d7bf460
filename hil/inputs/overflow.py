"""Keeps the first few megabytes of a case's inputs in memory, and the rest in temporary files."""

import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

from hil.atomic import write_atomically
from hil.protocol.files import InputTensor

_IN_MEMORY_BYTES = 8 << 20


class InputSpool:
    def __init__(self) -> None:
        self.size = 0

    def keep(self, tensor: InputTensor) -> InputTensor:
        blob = tensor.data
        self.size += blob.size
        if self.size <= _IN_MEMORY_BYTES or not isinstance(blob.source, bytes):
            return tensor
        file = Path(_folder().name, blob.sha256)
        if not file.exists():
            write_atomically(file, blob.source)
        return replace(tensor, data=replace(blob, source=str(file)))


@cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    """It is removed when the process ends."""
    return tempfile.TemporaryDirectory(prefix="hil-inputs-")
