"""Finds the content that a job needs on the board."""

import dataclasses
from collections.abc import Iterator

from hil.protocol.files import Blob


def blobs_in(value: object) -> Iterator[Blob]:
    if isinstance(value, Blob):
        yield value
    elif isinstance(value, (tuple, list)):
        for item in value:
            yield from blobs_in(item)
    elif dataclasses.is_dataclass(value):
        yield from blobs_in(list(vars(value).values()))
