"""Model files, each parsed once."""

from functools import lru_cache
from pathlib import Path

from hil.config import file_blob
from hil.model import Model
from hil.protocol.files import Blob


def open_model(path: Path) -> tuple[Blob, Model]:
    if not path.is_file():
        Model.open(path)  # says what is wrong in a model's terms
    file = file_blob(path)
    return file, _parsed(path, file.sha256)


def model_of(blob: Blob) -> Model:
    return Model.from_bytes(blob.source) if isinstance(blob.source, bytes) else open_model(Path(blob.source))[1]


@lru_cache(maxsize=32)
def _parsed(path: Path, _sha256: str) -> Model:
    return Model.open(path).verified()
