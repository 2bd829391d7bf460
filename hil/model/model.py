"""A model file."""

import os
import re
from functools import cached_property
from typing import Optional, Union

from hil.model import schema
from hil.model.flat import Data, FlatBuffer, ModelError
from hil.model.graph import EntryPoint, LiteRtStamp, NeutronStamp, Operator, SignatureDef, Subgraph, Tensor
from hil.model.source import check_identifier, read_file

_STAMP_FIELD = 125


class Model:
    """Opening checks the file's outline. The rest is decoded on first use, which can still raise ModelError."""

    def __init__(self, data: Data, name: str) -> None:
        check_identifier(data, name)
        self.data = data
        self.name = name
        self._root = FlatBuffer(data, name).root()
        self.description = self._root.text(3)
        self._codes = [schema.op_code(table) for table in self._root.tables(1)]
        # Buffer 0 stands for "no data", whether or not the file lists it.
        self._buffers = [schema.buffer(table) for table in self._root.tables(4)] or [schema.Extent(0, 0)]
        self._metadata = dict(schema.metadata_entry(table, self._buffers) for table in self._root.tables(6))
        self._graphs = self._root.tables(2)
        if not self._graphs:
            raise self._root.flat.corrupt("it has no graph")

    @classmethod
    def open(cls, path: "Union[str, os.PathLike[str]]") -> "Model":
        name = os.fspath(path)
        return cls(read_file(name), name)

    @classmethod
    def from_bytes(cls, data: Union[bytes, bytearray, memoryview], name: str = "the model") -> "Model":
        return cls(bytes(data), name)

    def __repr__(self) -> str:
        return f"<Model {self.name}>"

    def verified(self) -> "Model":
        """Decode everything now, so that no later use finds the file corrupt."""
        _ = self.signatures, [list(graph.tensors) for graph in self.subgraphs]
        return self

    @cached_property
    def subgraphs(self) -> tuple[Subgraph, ...]:
        return tuple(
            schema.subgraph(table, index, self._codes, self._buffers, len(self._graphs))
            for index, table in enumerate(self._graphs)
        )

    @cached_property
    def signatures(self) -> tuple[SignatureDef, ...]:
        return tuple(schema.signature(table, self.subgraphs) for table in self._root.tables(7))

    @property
    def converter(self) -> Optional[NeutronStamp]:
        """Converter 1.x writes one sentence; later ones write a line for each fact."""
        text = self.description[:4096]
        if "neutron-converter" not in text:
            return None
        version = re.search(r"(?:neutron-converter|Version:)[ \t]*(\d\S*)", text)
        target = re.search(r"Target:[ \t]*(\S+)", text) or re.search(r" for (.+?) target", text)
        return NeutronStamp(version[1] if version else None, target[1] if target else None)

    @property
    def stamp(self) -> Optional[LiteRtStamp]:
        """LiteRT's build_stamp.cc writes two strings, each padded with NULs."""
        data = self.metadata_entry("LiteRtStamp")
        if data is None or len(data) != 2 * _STAMP_FIELD:
            return None
        fields = (data[:_STAMP_FIELD], data[_STAMP_FIELD:])
        return LiteRtStamp(*(each.partition(b"\0")[0].decode(errors="replace") for each in fields))

    @property
    def is_compiled(self) -> bool:
        """For an NPU, so that no CPU can run it."""
        return bool(self.converter or self.stamp)

    @cached_property
    def is_stateful(self) -> bool:
        """Whether one invoke can change what the next one gives."""
        once = {index for op in self.operators() if op.name == "CALL_ONCE" for index in op.calls}
        return any(
            any(tensor.is_variable for tensor in graph.tensors)
            or any(op.name == "ASSIGN_VARIABLE" for op in graph.operators)
            for graph in self.subgraphs
            if graph.index not in once
        )

    def reachable(self, entry: int = 0) -> tuple[int, ...]:
        """The entry subgraph, then those that it calls, directly or not, in rising order."""
        seen, waiting = {entry}, [entry]
        while waiting:
            called = {index for op in self.subgraphs[waiting.pop()].operators for index in op.calls}
            waiting += called - seen
            seen |= called
        return (entry, *sorted(seen - {entry}))

    def operators(self, entry: Optional[int] = None) -> list[Operator]:
        """Those of every subgraph, or only of those that run when the subgraph `entry` does."""
        graphs = self.subgraphs if entry is None else (self.subgraphs[index] for index in self.reachable(entry))
        return [op for graph in graphs for op in graph.operators]

    def graph(self, signature: Optional[str] = None) -> Subgraph:
        """The subgraph that a signature runs, or the main one."""
        return self.subgraphs[self.entry(signature).subgraph]

    def entry(self, signature: Optional[str] = None) -> EntryPoint:
        if signature is None:
            graph = self.subgraphs[0]
            inputs, outputs = graph.tensors_at(graph.inputs), graph.tensors_at(graph.outputs)
            return EntryPoint(
                0, inputs, outputs, tuple(each.name for each in inputs), tuple(each.name for each in outputs)
            )
        for found in self.signatures:
            if found.key == signature:
                inputs, outputs = tuple(found.inputs.values()), tuple(found.outputs.values())
                return EntryPoint(found.subgraph, inputs, outputs, tuple(found.inputs), tuple(found.outputs))
        keys = ", ".join(each.key for each in self.signatures)
        fix = f"Choose from: {keys}." if keys else "It has none, so leave the signature out."
        raise ModelError(f"{self.name} has no signature {signature!r}. {fix}")

    def constant(self, tensor: Tensor) -> Optional[bytes]:
        """The tensor's data as stored, or None when the file holds none."""
        start, size = self._buffers[tensor.buffer]
        return self.data[start : start + size] if size else None

    def metadata_entry(self, name: str) -> Optional[bytes]:
        if name not in self._metadata:
            return None
        start, size = self._metadata[name]
        return self.data[start : start + size]
