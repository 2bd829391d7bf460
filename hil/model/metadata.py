"""The TFLITE_METADATA entry, which is a flatbuffer of its own."""

from dataclasses import dataclass
from typing import Optional

from hil.model.flat import FlatBuffer, FlatTable
from hil.model.model import Model

_ENTRY = "TFLITE_METADATA"
_SLOTS = {"name": 0, "description": 1, "version": 2, "author": 4, "license": 5, "min_parser_version": 7}
_NORMALISATION, _CALIBRATION = 1, 2  # in the union ProcessUnitOptions
_AUDIO = 4  # in the union ContentProperties
_LABEL_FILES = (2, 3)  # TENSOR_AXIS_LABELS and TENSOR_VALUE_LABELS
_CALIBRATION_FILE = 4  # TENSOR_AXIS_SCORE_CALIBRATION


@dataclass(frozen=True)
class Metadata:
    name: Optional[str] = None
    version: Optional[str] = None
    description: Optional[str] = None  # the file's own description, then the entry's
    author: Optional[str] = None
    license: Optional[str] = None
    min_parser_version: Optional[str] = None

    def __str__(self) -> str:
        shown = ("name", "version", "description", "author", "license")
        return "".join(f"{key.title()}: {getattr(self, key)}\n" for key in shown if getattr(self, key) is not None)


def read_metadata(model: Model) -> Optional[Metadata]:
    """None when the model has no such entry."""
    data = model.metadata_entry(_ENTRY)
    if not data:
        return None
    root = FlatBuffer(data, f"the {_ENTRY} entry of {model.name}").root()
    fields = {name: root.text(slot) if root.position(slot) else None for name, slot in _SLOTS.items()}
    fields["description"] = " ".join(filter(None, (model.description, fields["description"]))) or None
    return Metadata(**fields)


@dataclass(frozen=True)
class ScoreCalibration:
    file: str  # an entry of the model's archive
    transformation: int
    default_score: float


@dataclass(frozen=True)
class TensorMetadata:
    """What the entry says of one input or output."""

    name: str = ""
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    sample_rate: int = 0
    label_file: str = ""  # an entry of the model's archive
    calibration: Optional[ScoreCalibration] = None


def read_tensor_metadata(model: Model) -> tuple[list[TensorMetadata], list[TensorMetadata]]:
    """For the inputs and the outputs of the first subgraph, in their order. Empty when the model has no such entry."""
    data = model.metadata_entry(_ENTRY)
    graphs = FlatBuffer(data, f"the {_ENTRY} entry of {model.name}").root().tables(3) if data else []
    if not graphs:
        return [], []
    return [_tensor(table) for table in graphs[0].tables(2)], [_tensor(table) for table in graphs[0].tables(3)]


def _tensor(table: FlatTable) -> TensorMetadata:
    normalisation = next((unit.table(1) for unit in table.tables(4) if unit.integer(0, "B") == _NORMALISATION), None)
    content = table.table(3)
    audio = content.table(1) if content and content.integer(0, "B") == _AUDIO else None
    return TensorMetadata(
        name=table.text(0),
        mean=normalisation.numbers(0, "f") if normalisation else (),
        std=normalisation.numbers(1, "f") if normalisation else (),
        sample_rate=audio.integer(0, "I") if audio else 0,
        label_file=next((file.text(0) for file in table.tables(6) if file.integer(2, "b") in _LABEL_FILES), ""),
        calibration=_calibration(table),
    )


def _calibration(table: FlatTable) -> Optional[ScoreCalibration]:
    options = next((unit.table(1) for unit in table.tables(4) if unit.integer(0, "B") == _CALIBRATION), None)
    file = next((file.text(0) for file in table.tables(6) if file.integer(2, "b") == _CALIBRATION_FILE), "")
    return ScoreCalibration(file, options.integer(0, "b"), options.real(1)) if options and file else None
