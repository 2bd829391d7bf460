"""The TFLITE_METADATA entry, which is a flatbuffer of its own."""

from dataclasses import dataclass
from typing import Optional

from hil.model.flat import Flat
from hil.model.model import Model

_ENTRY = "TFLITE_METADATA"
_SLOTS = {"name": 0, "description": 1, "version": 2, "author": 4, "license": 5, "min_parser_version": 7}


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
    root = Flat(data, f"the {_ENTRY} entry of {model.name}").root()
    fields = {name: root.text(slot) if root.position(slot) else None for name, slot in _SLOTS.items()}
    fields["description"] = " ".join(filter(None, (model.description, fields["description"]))) or None
    return Metadata(**fields)
