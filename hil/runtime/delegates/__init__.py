"""Creates a delegate of any kind."""

from typing import Optional, Union

from hil.runtime.delegates.base import NativeDelegate, Options
from hil.runtime.delegates.gpu import create_gpu
from hil.runtime.delegates.hexagon import create_hexagon
from hil.runtime.delegates.plugin import create_plugin
from hil.runtime.delegates.qnn import logging_errors, show_skels
from hil.runtime.delegates.xnnpack import WheelXnnpack, create_xnnpack, thread_count
from hil.runtime.engines.wheel import needs_c_library
from hil.runtime.errors import InvalidArgumentError
from hil.runtime.library import Library
from hil.runtime.native import open_library

__all__ = ["AnyDelegate", "NativeDelegate", "WheelXnnpack", "create_delegate"]

AnyDelegate = Union[NativeDelegate, WheelXnnpack]

# Each interface, with the symbol that it is known by. Every other kind is a plugin.
_INTERFACES = {
    "external": ("tflite_plugin_create_delegate", create_plugin),
    "hexagon": ("TfLiteHexagonDelegateCreate", create_hexagon),
    "gpu": ("TfLiteGpuDelegateV2Create", create_gpu),
}


def create_delegate(
    kind: str, path: Optional[str], options: Options, tflite: Optional[Library], threads: Optional[int] = None
) -> AnyDelegate:
    """`path` is None for a delegate inside TFLite itself, and `tflite` is None under the wheel engine."""
    if path is None:
        return _built_in(kind, options, tflite, threads)
    if kind == "qnn":
        show_skels(options)
        options = logging_errors(options)
    library = open_library(path, "the delegate", "no-delegate")
    expected = _INTERFACES.get(kind, _INTERFACES["external"])
    offered = (interface for interface in (expected, *_INTERFACES.values()) if hasattr(library, interface[0]))
    return next(offered, expected)[1](library, options)


def _built_in(kind: str, options: Options, tflite: Optional[Library], threads: Optional[int]) -> AnyDelegate:
    if kind == "xnnpack" and tflite:
        return create_xnnpack(tflite.cdll, tflite.release, thread_count(options, threads), options)
    if kind == "xnnpack":
        return WheelXnnpack(thread_count(options, threads))
    if kind == "nnapi":
        raise InvalidArgumentError("NNAPI exists only on Android boards.", reason="no-delegate")
    if kind not in ("gpu", "hexagon"):
        raise InvalidArgumentError(
            f"A delegate of the kind {kind} needs the path of its library.", reason="no-delegate"
        )
    if tflite is None:
        raise needs_c_library(f"create the {kind} delegate without a path", "no-delegate")
    return _INTERFACES[kind][1](tflite.cdll, options)
