"""Delegates as edgefirst-tflite hands them out."""

import os
from collections.abc import Mapping
from typing import Optional

from hil.runtime.delegates import AnyDelegate, NativeDelegate, create_delegate
from hil.runtime.dmabuf.camera import CameraAdaptor
from hil.runtime.dmabuf.vendor import DmaBuf
from hil.runtime.errors import InvalidArgumentError
from hil.runtime.library import find_library
from hil.runtime.native import PathLike


class Delegate:
    """From `load_delegate` or `xnnpack_delegate`. The interpreter that it is given to consumes it."""

    def __init__(self, delegate: AnyDelegate) -> None:
        self._delegate: Optional[AnyDelegate] = delegate

    @property
    def has_dmabuf(self) -> bool:
        return DelegateRef(self._unconsumed(), 0, None).has_dmabuf

    @property
    def has_camera_adaptor(self) -> bool:
        return DelegateRef(self._unconsumed(), 0, None).has_camera_adaptor

    def __repr__(self) -> str:
        return f"Delegate({'consumed' if self._delegate is None else 'active'})"

    def _unconsumed(self) -> AnyDelegate:
        if self._delegate is None:
            raise InvalidArgumentError("This delegate is already consumed by an Interpreter. Create another.")
        return self._delegate

    def _consume(self) -> AnyDelegate:
        delegate, self._delegate = self._unconsumed(), None
        return delegate


class DelegateRef:
    """A delegate of an interpreter, which it keeps alive."""

    def __init__(self, delegate: AnyDelegate, index: int, owner: object) -> None:
        self._native = delegate if isinstance(delegate, NativeDelegate) else None
        self._owner = owner
        self.index = index

    @property
    def has_dmabuf(self) -> bool:
        return self.dmabuf() is not None

    @property
    def has_camera_adaptor(self) -> bool:
        return self.camera_adaptor() is not None

    def dmabuf(self) -> Optional[DmaBuf]:
        return DmaBuf.of(self._native, owner=self._owner) if self._native else None

    def camera_adaptor(self) -> Optional[CameraAdaptor]:
        return CameraAdaptor.of(self._native, owner=self._owner) if self._native else None

    def __repr__(self) -> str:
        return f"DelegateRef(index={self.index})"


def load_delegate(library: PathLike, options: Optional[Mapping[str, str]] = None) -> Delegate:
    """An external plugin, or a library with the Hexagon or GPU delegate's own functions."""
    options = dict(options or {})
    if not all(isinstance(word, str) for option in options.items() for word in option):
        raise TypeError("A delegate's options must map str to str.")
    if any("\0" in key + value for key, value in options.items()):
        raise InvalidArgumentError("A delegate's options cannot hold a NUL character.")
    return Delegate(create_delegate("external", os.fspath(library), options, None))


def xnnpack_delegate(num_threads: int = 0, *, library_path: Optional[PathLike] = None) -> Delegate:
    """Its threads are its own: the interpreter's `num_threads` does not reach it."""
    return Delegate(create_delegate("xnnpack", None, {}, find_library(library_path), num_threads))
