"""A model as the mutable tables of TFLite's schema, and back as a file."""

import hashlib
import os
import tempfile
import weakref
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import flatbuffers
from ai_edge_litert import schema_py_generated as schema

from hil.model import Model
from hil.model.inline import inline_offset_buffers
from hil.model.source import IDENTIFIER
from hil.protocol.files import Blob

LARGEST_FILE = 2**31 - 2**24  # A flatbuffer ends at 2 GiB, and a copy needs room for its new tables.
_LARGEST_IN_MEMORY = 32 << 20


class ModelCopy(NamedTuple):
    """A changed file. Its inputs and outputs are named by the tensors of the original that they stand for."""

    file: Blob
    added_inputs: tuple[int, ...]  # They follow those that the copy has kept.
    outputs: tuple[int, ...]
    nodes: Sequence[int]  # For each of its nodes, this is the number in the original.


@lru_cache(maxsize=2)
def tables_of(model: Model) -> Any:
    """Return the model's tables. They are shared and point into the file, so edit only a copy from `changed`."""
    return unpack(inline_offset_buffers(model.data, model.name) or model.data)


def changed(table: Any, **fields: Any) -> Any:
    table = copy(table)
    for name, value in fields.items():
        if not hasattr(table, name):
            raise AttributeError(f"{type(table).__name__} has no field '{name}'; it has {list(vars(table))}")
        setattr(table, name, value)
    return table


def unpack(data: Any) -> Any:
    return schema.ModelT.InitFromPackedBuf(data, 0)


def pack(model: Any) -> bytes:
    return bytes(_packed(model))


def file_of(model: Any, name: str) -> Blob:
    """Pack the tables as a .tflite file. A large one is kept in a temporary file, until nothing refers to it."""
    data = _packed(model)
    if len(data) < _LARGEST_IN_MEMORY:
        return Blob.of_bytes(bytes(data), name)
    with tempfile.NamedTemporaryFile(prefix="hil-", suffix=".tflite", delete=False) as file:
        path = _TemporaryPath(file.name)
        weakref.finalize(path, os.unlink, file.name)
        file.write(data)
    return Blob(hashlib.sha256(data).hexdigest(), len(data), name, path)


class _TemporaryPath(str):
    """Unlike a plain string, it can tell when it is no longer used."""


def _packed(model: Any) -> memoryview:
    buffers = [each if each.data is None else _AlignedBuffer(each.data) for each in model.buffers or ()]
    builder = flatbuffers.Builder(sum(len(each.data) for each in buffers if each.data is not None) + 2**20)
    builder.Finish(changed(model, buffers=buffers).Pack(builder), file_identifier=IDENTIFIER)
    return memoryview(builder.Bytes)[builder.Head() :]


@dataclass
class _AlignedBuffer:
    """The schema asks for 16-byte alignment, which its Python code does not give."""

    data: Any

    def Pack(self, builder: Any) -> Any:
        builder.Prep(16, len(self.data))
        builder.StartVector(1, len(self.data), 1)
        builder.head -= len(self.data)  # The builder's own methods would first copy the weights.
        memoryview(builder.Bytes)[builder.head : builder.head + len(self.data)] = memoryview(self.data)
        vector = builder.EndVector()
        schema.BufferStart(builder)
        schema.BufferAddData(builder, vector)
        return schema.BufferEnd(builder)
