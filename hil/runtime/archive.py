"""A model and the zip appended to it, with edgefirst-tflite's errors."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from mmap import mmap
from typing import Optional

from hil.model import Model, ModelError, archive
from hil.model.source import read_file
from hil.runtime.errors import InvalidArgumentError
from hil.runtime.native import PathLike


@contextmanager
def as_runtime_errors() -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        raise InvalidArgumentError(str(error)) from None


def read_model(path: Optional[PathLike], content: Optional[bytes]) -> Model:
    """A file is read, not mapped, so that overwriting it cannot crash a running program."""
    if content is None and path is None:
        raise InvalidArgumentError("Either model_path or model_content must be provided.")
    if content is None and isinstance(path, (bytes, bytearray)):
        raise TypeError("model_path takes a str or a Path. Give a model's bytes as model_content.")
    with as_runtime_errors():
        if content is not None:
            return Model.from_bytes(_bytes(content)).verified()
        name = os.fspath(path or "")
        return Model.from_bytes(bytes(read_file(name)), name).verified()


def has_archive(content: bytes) -> bool:
    return archive.has_archive(_bytes(content))


def _bytes(content: object) -> bytes:
    if not isinstance(content, (bytes, bytearray, memoryview, mmap)):
        raise TypeError(f"A model's content is bytes, not {type(content).__name__}. Read the file first.")
    return bytes(content)


class ModelArchive(archive.ArchiveReader):
    """Give `path` or `content`. A missing or damaged archive or entry is an InvalidArgumentError."""

    def __init__(self, path: Optional[PathLike] = None, *, content: Optional[bytes] = None) -> None:
        if (path is None) == (content is None):
            raise ValueError("ModelArchive takes either `path` or `content`.")
        name = "" if path is None else os.fspath(path)
        try:
            data = read_file(name) if content is None else _bytes(content)
        except ModelError as error:
            raise ValueError(str(error)) from None
        with as_runtime_errors():
            super().__init__(content=data, name=name)

    read = as_runtime_errors()(archive.ArchiveReader.read)
    read_to_string = as_runtime_errors()(archive.ArchiveReader.read_to_string)
    ultralytics = as_runtime_errors()(archive.ArchiveReader.ultralytics)
