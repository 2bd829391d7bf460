"""A piece: some nodes that were cut out of a model, with inputs to run them on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from hil.inputs.models import model_of
from hil.model import Model, Subgraph
from hil.protocol.files import Blob, Sample
from hil.surgery.tables import file_of

STEM = "reduced"


@dataclass(frozen=True)
class ModelPiece:
    file: Blob
    samples: tuple[Sample, ...]
    numbers: Sequence[int]  # For each of its nodes, this is the number in the original.

    @cached_property
    def model(self) -> Model:
        return model_of(self.file)

    @property
    def graph(self) -> Subgraph:
        return self.model.subgraphs[0]

    def with_tables(self, tables: Any) -> "ModelPiece":
        return replace(self, file=file_of(tables, f"{STEM}.tflite"))
