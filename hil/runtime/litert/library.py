"""Finds libLiteRt.so, and tells its releases apart, since the arguments of its functions change between them."""

import os
from contextlib import suppress
from ctypes import byref, c_char_p, c_int, c_void_p
from functools import cache
from importlib.machinery import PathFinder
from typing import Any, Optional

from hil.runtime.abi import text
from hil.runtime.errors import LibraryError, TfLiteError
from hil.runtime.library import SYSTEM_FOLDERS
from hil.runtime.litert.abi import UNSUPPORTED, status_name
from hil.runtime.native import open_library

_NAME = "libLiteRt.so"
_WHEEL = "ai_edge_litert"
_SUPPORTED = "hil supports LiteRT 2.1.0, which is NXP's, and 2.4 or later with version 1 of the runtime's ABI."


class LiteRt:
    """Functions go by their names without the prefix "LiteRt". Pass handles as c_void_p, and sizes as c_size_t."""

    can_profile = True

    def __init__(self, path: str) -> None:
        self.path = path
        self.folder = os.path.dirname(path)
        self.cdll = open_library(path, "the LiteRT library")
        if not self.has("CreateCompiledModel"):
            raise LibraryError(f"{path} is not LiteRT's {_NAME}: it does not export LiteRtCreateCompiledModel.")
        # That release states no version. 2.1.1 has the same interface, and 2.1.2 added the second of these.
        self.is_2_1_0 = self.has("CreateCpuOptions") and not self.has("GetProfileSummary")
        abi = self._abi_version()
        self.version = _wheel_version(self.folder) or ("2.1.0" if self.is_2_1_0 else abi and f"ABI {abi}")
        if not self.is_2_1_0 and not abi.startswith("1."):
            release = f"LiteRT {self.version}" if self.version else "a release of LiteRT from between 2.1.2 and 2.3"
            raise LibraryError(f"{path} is {release}, whose functions take other arguments. {_SUPPORTED}")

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
    own = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    for folder in filter(None, (*own, *SYSTEM_FOLDERS, *((wheel and wheel.submodule_search_locations) or ()))):
        if os.path.exists(path := os.path.join(folder, _NAME)):
            return LiteRt(path)
    raise LibraryError(
        f"No LiteRT was found: no {_NAME} in the system's folders or in the wheel ai-edge-litert. Install either, "
        f"or name the library with the board's `litert:`. {_SUPPORTED}"
    )


def _wheel_version(folder: str) -> str:
    parent, package = os.path.split(folder)
    with suppress(OSError):
        for name in os.listdir(parent) if package == _WHEEL else ():
            if name.startswith(f"{_WHEEL}-") and name.endswith(".dist-info"):
                return name.removeprefix(f"{_WHEEL}-").removesuffix(".dist-info")
    return ""
