"""Watches which files a project's own code reads and which folders it searches, since a Python test may depend on them.

Watching starts before the first conftest.py is imported, so this module imports nothing heavy.
"""

import glob
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from types import FrameType
from typing import Any

# The names of Python's audit events. Python raises none for what native code or another process reads.
_LISTINGS = ("os.listdir", "os.scandir")
_GLOBS = ("glob.glob/2", "pathlib.Path.glob", "pathlib.Path.rglob")
_EVENTS = frozenset(("open", "os.rename", "ctypes.dlopen", *_LISTINGS, *_GLOBS))
_TOOLS = ("hil.", "_pytest.", "importlib._bootstrap", "importlib.metadata", "_frozen_importlib")
_RUNNERS = ("hil", "__main__")
_NOT_THE_PROJECTS = {"site-packages", "dist-packages", "__pycache__"}
_SYSTEM = ("/dev", "/etc", "/lib", "/proc", "/run", "/sys", "/usr")
_STANDARD_LIBRARY = os.path.join(os.path.dirname(os.__file__), "")
_watching: list["FileAccessWatcher"] = []  # a stack, because pytest may run within pytest


class FileAccessWatcher:
    def __init__(self, root: str) -> None:
        self.started = time.time()
        self.written: set[str] = set()
        self._root = os.path.join(root, "")
        self._system_folders = tuple(os.path.join(folder, "") for folder in (*_SYSTEM, tempfile.gettempdir()))
        self._files: list[str] = []
        self._patterns: list[str] = []
        self._taken: set[str] = set()
        self._modules = 0

    def watch(self) -> None:
        _add_hook()
        if self not in _watching:
            _watching.append(self)

    def stop(self) -> None:
        with suppress(ValueError):
            _watching.remove(self)

    def new_files(self) -> Iterator[str]:
        """Yield the files opened or imported since the last call, and earlier ones that have since been written."""
        if self._modules != len(sys.modules):
            modules = [getattr(module, "__dict__", {}) for module in list(sys.modules.values())]
            self._modules = len(modules)
            others = (module for module in modules if str(module.get("__name__")).split(".")[0] not in _RUNNERS)
            self._files += filter(self._is_project_path, (str(module.get("__file__")) for module in others))
        return self._take(self._files)

    def new_patterns(self) -> Iterator[str]:
        return self._take(self._patterns)

    def note(self, event: str, arguments: tuple[Any, ...], caller: FrameType | None) -> None:
        """Record one audit event, if the project's code caused it and it is about one of the project's files."""
        path = os.path.abspath(os.fsdecode(_event_path(event, arguments)))
        if not self._is_project_path(path) or not self._is_caused_by_project(event, caller):
            return
        if event == "os.rename" or (event == "open" and arguments[2] & os.O_ACCMODE != os.O_RDONLY):
            self.written.add(path)
            if path in self._taken:
                self._taken.remove(path)
                self._files.append(path)
        elif event in _GLOBS:
            self._patterns.append(path)
        elif event not in _LISTINGS:
            self._files.append(path)
        elif os.path.join(path, "") != self._root:
            self._patterns.append(os.path.join(glob.escape(path), "*"))
        else:  # Reports and logs pile up in the project's root, so watch it only for extensions that it already has.
            kinds = {os.path.splitext(name)[1] for name in os.listdir(path)} - {""}
            self._patterns += (os.path.join(glob.escape(path), f"*{glob.escape(kind)}") for kind in kinds)

    def _take(self, paths: list[str]) -> Iterator[str]:
        while paths:
            if (path := paths.pop()) not in self._taken:
                self._taken.add(path)
                yield path

    def _is_project_path(self, path: str) -> bool:
        """Whether the path is the project's: not a system, library or temporary file, nor in a hidden folder."""
        inside = os.path.join(path, "").startswith(self._root)
        if not inside and (not os.path.isabs(path) or os.path.join(path, "").startswith(self._system_folders)):
            return False
        names = (path[len(self._root) :] if inside else path).split("/")
        is_excluded = any(name.startswith(".") or name in _NOT_THE_PROJECTS for name in names)
        return not (is_excluded or path.startswith(_STANDARD_LIBRARY))

    def _is_caused_by_project(self, event: str, frame: FrameType | None) -> bool:
        """Whether the project's code caused the event, perhaps through a library, and not hil or pytest."""
        while frame:
            module, function = frame.f_globals.get("__name__", ""), frame.f_code.co_name
            if module.startswith(_TOOLS) and not module.startswith("hil.runtime"):
                return False
            is_globbing = module == "glob" or (module.startswith("pathlib") and function.endswith("glob"))
            if is_globbing and event in _LISTINGS:  # the glob's own event has recorded the exact pattern
                return False
            if not module.startswith("hil.") and self._is_project_path(str(frame.f_globals.get("__file__"))):
                return True
            frame = frame.f_back
        return True  # no frame decides, as in a thread that the project started on a library's function


def _event_path(event: str, arguments: tuple[Any, ...]) -> Any:
    """Return the path or glob pattern that an audit event is about."""
    if event == "glob.glob/2":
        return os.path.join(glob.escape(os.fsdecode(arguments[2] or "")), os.fsdecode(arguments[0]))
    if event in _GLOBS:
        return os.path.join(glob.escape(str(arguments[0])), "**" if event.endswith("rglob") else "", arguments[1])
    return arguments[1] if event == "os.rename" else arguments[0] or "."


@cache
def _add_hook() -> None:
    """Install the audit hook, only once, because Python cannot remove an audit hook."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS and _watching:
            with suppress(TypeError, AttributeError, OSError):  # the event may hold a file descriptor, not a path
                _watching[-1].note(event, arguments, sys._getframe().f_back)

    sys.addaudithook(hook)
