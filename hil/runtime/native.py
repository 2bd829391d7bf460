"""Shared libraries and their symbols, with errors that name both."""

import os
from ctypes import CDLL
from typing import Any, Union

from hil.protocol.evidence import ErrorReason
from hil.runtime.errors import LibraryError

PathLike = Union[str, "os.PathLike[str]"]


def open_library(path: PathLike, what: str, reason: ErrorReason) -> CDLL:
    """Libraries are never unloaded, so code that TFLite points at stays valid."""
    name = os.fspath(path)
    if not name:
        raise LibraryError(f"Cannot load {what}: its path is empty.", reason=reason)
    try:
        return CDLL(name)
    except (OSError, ValueError) as error:
        why = str(error).removeprefix(f"{name}: ")
        raise LibraryError(f"Cannot load {what} {name}: {why}", reason=reason) from None


def bind(library: CDLL, symbol: str, result: Any, *arguments: Any) -> Any:
    """A function object of its own, so that no other user of the library changes its signature."""
    try:
        function = library[symbol]
    except AttributeError:
        raise LibraryError(f"{library._name} does not export {symbol}.") from None
    function.restype, function.argtypes = result, arguments
    return function
