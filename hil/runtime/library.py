"""Finds the TFLite C library the way boards ship it, and binds its functions as they are needed."""

import os
import re
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int32, c_int64, c_size_t, c_void_p
from functools import cache
from typing import Any, Optional

from hil.runtime.abi import TfLiteCustomAllocation, text
from hil.runtime.errors import LibraryError
from hil.runtime.native import PathLike, bind, open_library
from hil.runtime.search import installed

WHEEL = "wheel"
HOW_TO_GET_ONE = (
    "Install a TFLite C library (libtensorflow-lite.so.2.* or libtensorflowlite_c.so), or name one with the board's "
    "`library:` or TFLITE_LIBRARY_PATH; docs/runtime.md says where to get one."
)

# A va_list reaches a callback as one pointer on x86-64, arm64 and arm.
ErrorReporter = CFUNCTYPE(None, c_void_p, c_void_p, c_void_p)

_STEM = "libtensorflow(?:-lite|lite_c)"
_NUMBER = re.compile(r"\d+")

# Without the prefix "TfLite": result, then arguments.
_REQUIRED: dict[str, tuple[Any, ...]] = {
    "Version": (c_char_p,),
    "ModelCreate": (c_void_p, c_char_p, c_size_t),
    "ModelCreateFromFile": (c_void_p, c_char_p),
    "ModelDelete": (None, c_void_p),
    "InterpreterOptionsCreate": (c_void_p,),
    "InterpreterOptionsDelete": (None, c_void_p),
    "InterpreterOptionsSetNumThreads": (None, c_void_p, c_int32),
    "InterpreterOptionsSetErrorReporter": (None, c_void_p, ErrorReporter, c_void_p),
    "InterpreterCreate": (c_void_p, c_void_p, c_void_p),
    "InterpreterDelete": (None, c_void_p),
    "InterpreterModifyGraphWithDelegate": (c_int, c_void_p, c_void_p),
    "InterpreterResizeInputTensor": (c_int, c_void_p, c_int32, POINTER(c_int), c_int32),
    "InterpreterAllocateTensors": (c_int, c_void_p),
    "InterpreterInvoke": (c_int, c_void_p),
}
_OPTIONAL: dict[str, tuple[Any, ...]] = {
    "InterpreterResetVariableTensors": (c_int, c_void_p),
    "InterpreterOptionsSetTelemetryProfiler": (None, c_void_p, c_void_p),
    "InterpreterSetCustomAllocationForTensor": (c_int, c_void_p, c_int, POINTER(TfLiteCustomAllocation), c_int64),
    "InterpreterGetSignatureRunner": (c_void_p, c_void_p, c_char_p),
    "SignatureRunnerResizeInputTensor": (c_int, c_void_p, c_char_p, POINTER(c_int), c_int32),
    "SignatureRunnerAllocateTensors": (c_int, c_void_p),
    "SignatureRunnerInvoke": (c_int, c_void_p),
    "SignatureRunnerDelete": (None, c_void_p),
    "TensorRealloc": (None, c_size_t, c_void_p),  # newer versions return a status
}


class Library:
    """`library.InterpreterInvoke` is the function TfLiteInterpreterInvoke."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.cdll = open_library(path, "the TFLite library", "no-tflite")
        if missing := [name for name in _REQUIRED if not self.has(name)]:
            raise LibraryError(
                f"{path} is not a usable TFLite C library: it does not export TfLite{missing[0]}.", reason="no-tflite"
            )
        self.version = text(self.Version())

    def has(self, name: str) -> bool:
        return hasattr(self.cdll, f"TfLite{name}")

    def __getattr__(self, name: str) -> Any:
        signature = _REQUIRED.get(name) or _OPTIONAL.get(name)
        if signature is None:
            raise AttributeError(name)
        function = self.__dict__[name] = bind(self.cdll, f"TfLite{name}", *signature)
        return function

    @property
    def can_profile(self) -> bool:
        return self.has("InterpreterOptionsSetTelemetryProfiler")

    @property
    def release(self) -> tuple[int, ...]:
        """Major and minor version."""
        return tuple(int(number) for number in _NUMBER.findall(self.version)[:2])


def find_library(named: Optional[PathLike] = None) -> Optional[Library]:
    """The library named here or by TFLITE_LIBRARY_PATH, which must load; else the newest installed one.

    None leaves the work to the wheel engine: there is no library, or the name is "wheel".
    """
    if named is not None:
        return _named(os.fspath(named))
    if from_environment := os.environ.get("TFLITE_LIBRARY_PATH"):
        try:
            return _named(from_environment)
        except LibraryError as error:
            raise LibraryError(f"{error} (named by TFLITE_LIBRARY_PATH)", reason=error.reason) from None
    return _search(os.environ.get("LD_LIBRARY_PATH", ""))[0]


def rejected_libraries() -> tuple[str, ...]:
    """Why the search passed over each file that it could not use."""
    return _search(os.environ.get("LD_LIBRARY_PATH", ""))[1]


def _named(name: str) -> Optional[Library]:
    return None if name == WHEEL else _open(name)


@cache
def _open(path: str) -> Library:
    return Library(path)


@cache
def _search(search_path: str) -> tuple[Optional[Library], tuple[str, ...]]:
    rejected = []
    for path in installed(_STEM, search_path):
        try:
            return _open(path), ()
        except LibraryError as error:
            rejected.append(str(error))
    return None, tuple(rejected)
