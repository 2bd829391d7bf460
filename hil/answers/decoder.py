"""The `decoder` key of a suite, and the user's function that it names."""

import hashlib
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

from pydantic import BeforeValidator, WithJsonSchema

from hil.config import HostPath, Strict
from hil.config.hashes import file_blob
from hil.config.reading import note
from hil.errors import UsageError, file_errors
from hil.inputs.arrays import Array
from hil.text import did_you_mean, printable


class _DecoderLocation(Strict):
    file: HostPath
    function: str


def _file_and_function(given: Any) -> Any:
    if isinstance(given, _DecoderLocation):
        return given
    file, _, function = given.rpartition(":") if isinstance(given, str) else ("", "", "")
    if not file.endswith(".py") or not function.isidentifier():
        raise ValueError("name a Python file and a function in it, as in `decoders.py:faces`.")
    return {"file": file, "function": function}


DecoderName = Annotated[_DecoderLocation, BeforeValidator(_file_and_function), WithJsonSchema({"type": "string"})]


@dataclass(frozen=True)
class Decoder:
    file: Path
    name: str  # as in decoders.py:faces
    sha256: str  # of the file
    function: Callable[[Sequence[Array]], object] = field(compare=False, repr=False)

    def __call__(self, outputs: Sequence[Array], occasion: str = "") -> object:
        with _blaming(self.file, f"The decoder {self.name} failed{occasion}"):
            return self.function(outputs)


def load_decoder(named: DecoderName) -> Decoder:
    note(named.file)
    blob = file_blob(named.file)
    with file_errors(named.file):
        source = bytes(blob.read())
    contents = vars(_module(named.file, source))
    if not callable(function := contents.get(named.function)):
        functions = [name for name, each in contents.items() if callable(each) and not name.startswith("_")]
        hint = did_you_mean(named.function, functions) if functions else "Define it there."
        raise UsageError(f"{named.file} has no function '{named.function}'. {hint}")
    return Decoder(named.file, f"{named.file.name}:{named.function}", blob.sha256, function)


@cache
def _module(file: Path, source: bytes) -> ModuleType:
    """An import could take stale bytecode, or another suite's file of the same name."""
    module = ModuleType(f"hil_decoder_{hashlib.sha256(bytes(file) + source).hexdigest()[:16]}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module  # Dataclasses look their module up.
    with _blaming(file, f"{file} cannot be loaded"):
        exec(compile(source, str(file), "exec"), vars(module))
    return module


@contextmanager
def _blaming(file: Path, what: str) -> Iterator[None]:
    """A fault in the user's code is not hil's, so it is told in one message with its line."""
    try:
        yield
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        where = f", at line {lines[-1]}" if lines else ""
        raise UsageError(printable(f"{what}{where}: {type(error).__name__}: {error!s:.500}")) from None
