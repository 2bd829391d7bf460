"""Files and tensors as jobs and evidence name them."""

import hashlib
import io
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, is_dataclass
from typing import Any, BinaryIO, Optional, Union

from hil.protocol.codec import LOCAL


@dataclass(frozen=True)
class BlobOrigin:
    """The file on the host that a blob comes from."""

    path: str
    settings: str = ""  # for an input tensor, how the file was read, as JSON


@dataclass(frozen=True)
class Blob:
    """Content that the harness sends to a board, which caches it by hash."""

    sha256: str
    size: int
    name: str = ""
    # A path or the bytes themselves on the host; in a job's child, the path of the cached copy.
    source: Union[str, bytes] = field(default="", compare=False, repr=False, metadata=LOCAL)
    origin: Optional[BlobOrigin] = field(default=None, compare=False, repr=False, metadata=LOCAL)

    @classmethod
    def of_bytes(cls, data: bytes, name: str = "") -> "Blob":
        return cls(hashlib.sha256(data).hexdigest(), len(data), name, data)

    @classmethod
    def of_file(cls, path: "Union[str, os.PathLike[str]]") -> "Blob":
        digest = hashlib.sha256()
        with open(path, "rb") as file:
            while chunk := file.read(1 << 20):
                digest.update(chunk)
            source = os.path.abspath(path)
            return cls(digest.hexdigest(), file.tell(), os.path.basename(path), source, BlobOrigin(source))

    def open(self) -> BinaryIO:
        return io.BytesIO(self.source) if isinstance(self.source, bytes) else open(self.source, "rb")

    def read(self) -> bytes:
        with self.open() as file:
            return file.read()


# A path or soname that the board already has, or a file pushed from the host.
BoardFile = Union[str, Blob]


def local_path(file: BoardFile) -> str:
    """Where a job's child finds the file."""
    return file if isinstance(file, str) else os.fsdecode(file.source)


@dataclass(frozen=True)
class InputTensor:
    """`dtype` is TFLite's type in lower case. The data is TFLite's own buffer layout, for strings too."""

    dtype: str
    shape: tuple[int, ...]
    data: Blob


@dataclass(frozen=True)
class OutputTensor:
    name: str
    dtype: str
    shape: tuple[int, ...]
    data: bytes = field(repr=False)
    scale: float = 0.0  # 0 when not quantised
    zero_point: int = 0


# One tensor for each model input or output, in the model's order (the signature's, when a job names one).
Sample = tuple[InputTensor, ...]
Outputs = tuple[OutputTensor, ...]


class LazyOutputs(Sequence[Outputs]):
    """Those of many samples, which are not all in memory."""

    def of_sample(self, index: int) -> Outputs:
        raise NotImplementedError

    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        return tuple(map(self.of_sample, chosen)) if isinstance(chosen, range) else self.of_sample(chosen)


def blobs_in(value: object) -> Iterator[Blob]:
    if isinstance(value, Blob):
        yield value
    elif isinstance(value, (tuple, list)):
        for item in value:
            yield from blobs_in(item)
    elif is_dataclass(value):
        yield from blobs_in(list(vars(value).values()))
