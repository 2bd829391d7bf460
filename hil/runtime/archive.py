"""The zip appended to a model, with edgefirst-tflite's errors."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Optional

from hil.model import ModelError, archive
from hil.model.archive import has_archive
from hil.model.source import read_file
from hil.runtime.errors import InvalidArgumentError
from hil.runtime.native import PathLike

__all__ = ["ModelArchive", "as_runtime_errors", "has_archive"]


@contextmanager
def as_runtime_errors() -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        raise InvalidArgumentError(str(error)) from None


class ModelArchive(archive.ModelArchive):
    """Give `path` or `content`. A missing or damaged archive or entry is an InvalidArgumentError."""

    def __init__(self, path: Optional[PathLike] = None, *, content: Optional[bytes] = None) -> None:
        if (path is None) == (content is None):
            raise ValueError("ModelArchive takes either `path` or `content`.")
        name = "" if path is None else os.fspath(path)
        try:
            data = read_file(name) if content is None else content
        except ModelError as error:
            raise ValueError(str(error)) from None
        with as_runtime_errors():
            super().__init__(content=data, name=name)

    read = as_runtime_errors()(archive.ModelArchive.read)
    read_to_string = as_runtime_errors()(archive.ModelArchive.read_to_string)
    ultralytics = as_runtime_errors()(archive.ModelArchive.ultralytics)
