"""Finds libLiteRt.so, and tells its releases apart, since the arguments of its functions change between them."""

import os
from contextlib import suppress
from ctypes import byref, c_char_p, c_int, c_void_p
from functools import cache
from importlib.machinery import PathFinder
from typing import Any, Optional

from hil.runtime.abi import text
from hil.runtime.errors import LibraryError, TfLiteError
from hil.runtime.litert.abi import UNSUPPORTED, status_name
from hil.runtime.native import open_library
from hil.runtime.search import in_folder, installed

_STEM = "libLiteRt"
_NAME = f"{_STEM}.so"
_WHEEL = "ai_edge_litert"
_SUPPORTED = "hil supports LiteRT 2.1.0 and later, with version 1 of the runtime's ABI."
# No release before 2.4 states its version, so each is known by a function that it added. 2.1.1 added none.
_ADDED_IN = {
    (2, 1, 0): "UnwrapDelegate",
    (2, 1, 2): "GetProfileSummary",
    (2, 1, 3): "RunCompiledModelWithOptions",
    (2, 1, 4): "GetCustomEvent",
    (2, 1, 5): "GetSubgraphName",
    (2, 1, 6): "CreateModelFromFd",
    (2, 2, 0): "ExternalLiteRtBufferContextGetRunOptions",
    (2, 3, 0): "CompiledModelIsNonCpuFullyAccelerated",
    (2, 4, 0): "GetRuntimeAbiVersion",
}


class LiteRt:
    """Functions go by their names without the prefix "LiteRt". Pass handles as c_void_p, and sizes as c_size_t."""

    can_profile = True

    def __init__(self, path: str) -> None:
        self.path = path
        self.folder = os.path.dirname(path)
        self.cdll = open_library(path, "the LiteRT library", "no-litert")
        if not self.has("CreateCompiledModel"):
            raise LibraryError(
                f"{path} is not LiteRT's {_NAME}: it does not export LiteRtCreateCompiledModel.", reason="no-litert"
            )
        # The release whose interface it has.
        self.release: tuple[int, ...] = max((each for each, name in _ADDED_IN.items() if self.has(name)), default=())
        if not self.release:
            raise LibraryError(
                f"{path} is a LiteRT from before 2.1.0, whose functions differ. {_SUPPORTED}", reason="no-litert"
            )
        abi = self._abi_version()
        if abi and not abi.startswith("1."):
            raise LibraryError(
                f"{path} is a LiteRT with version {abi} of the ABI, whose functions differ. {_SUPPORTED}",
                reason="no-litert",
            )
        self.version = _wheel_version(self.folder) or (f"ABI {abi}" if abi else ".".join(map(str, self.release)))

    @property
    def has_dmabuf(self) -> bool:
        """A build without them lacks the function, or has one that says so before it looks at its null arguments."""
        name = "CreateTensorBufferFromDmaBufBuffer"
        return self.has(name) and self.function(name)(*[None] * 7) != UNSUPPORTED

    def has(self, name: str) -> bool:
        return hasattr(self.cdll, f"LiteRt{name}")

    def function(self, name: str) -> Any:
        if not self.has(name):
            raise LibraryError(f"{self.path} does not export LiteRt{name}.")
        return getattr(self.cdll, f"LiteRt{name}")

    def call(self, name: str, *arguments: object) -> None:
        if status := self.function(name)(*arguments):
            raise TfLiteError(f"LiteRt{name} failed with {status_name(status)}; see the log.")

    def get(self, name: str, *arguments: object, kind: Any = c_void_p) -> Any:
        """For the many functions that give their result through the last argument."""
        result = kind()
        self.call(name, *arguments, byref(result))
        return result

    def count(self, name: str, *arguments: object) -> int:
        return int(self.get(name, *arguments, kind=c_int).value)

    def _abi_version(self) -> str:
        return text(self.get("GetRuntimeAbiVersion", kind=c_char_p).value) if self.has("GetRuntimeAbiVersion") else ""


@cache
def find_litert(named: Optional[str] = None) -> LiteRt:
    """The library named here, which must load; else the system's, or that of the wheel ai-edge-litert."""
    if named:
        return LiteRt(named)
    wheel = PathFinder.find_spec(_WHEEL)  # without importing it, which would need numpy
    in_wheel = [path for each in (wheel and wheel.submodule_search_locations) or () for path in in_folder(_STEM, each)]
    for path in installed(_STEM, os.environ.get("LD_LIBRARY_PATH", "")) + in_wheel:
        if os.path.exists(path):  # not a link that leads nowhere
            return LiteRt(path)
    raise LibraryError(
        f"No LiteRT was found: no {_NAME} in the system's folders or in the wheel ai-edge-litert. Install either, "
        f"or name the library with the board's `litert:`. {_SUPPORTED}",
        reason="no-litert",
    )


def _wheel_version(folder: str) -> str:
    parent, package = os.path.split(folder)
    with suppress(OSError):
        for name in os.listdir(parent) if package == _WHEEL else ():
            if name.startswith(f"{_WHEEL}-") and name.endswith(".dist-info"):
                return name.removeprefix(f"{_WHEEL}-").removesuffix(".dist-info")
    return ""
