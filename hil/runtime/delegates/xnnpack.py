"""XNNPACK. Its options grew from 4 to 64 bytes over the releases, and only `num_threads` never moved."""

from collections.abc import Mapping
from ctypes import CDLL, Structure, addressof, c_int, c_uint32, c_void_p, memmove, sizeof
from typing import NamedTuple, Optional

from hil.runtime.delegates.base import NativeDelegate, Options, number
from hil.runtime.errors import InvalidArgumentError, TfLiteError
from hil.runtime.native import bind

FLAGS = {"quantized": 1 | 2, "force_fp16": 4}


class WheelXnnpack(NamedTuple):
    """A wheel's XNNPACK, which only the wheel can create."""

    threads: int


class _InRegisters(Structure):
    _fields_ = (("words", c_uint32 * 4),)


class _InMemory(Structure):
    _fields_ = (("words", c_uint32 * 64), ("_aligned", c_void_p))


def thread_count(options: Options, default: Optional[int]) -> int:
    return number("num_threads", options["num_threads"]) if "num_threads" in options else default or 0


def create_xnnpack(library: CDLL, release: tuple[int, ...], threads: int, options: Options) -> NativeDelegate:
    """`release` is TFLite's major and minor version. The thread pool is sized here, once and for all."""
    if not hasattr(library, "TfLiteXNNPackDelegateCreate"):
        raise InvalidArgumentError(f"{library._name} was built without XNNPACK, or does not export it.")
    struct = _defaults(library, release)
    struct.words[0] = threads
    switches = {key: number(key, options[key]) for key in FLAGS if key in options}
    flags_at = 2 if release >= (2, 20) else 1
    for key, on in switches.items():
        struct.words[flags_at] = struct.words[flags_at] & ~FLAGS[key] | (FLAGS[key] if on else 0)
    pointer = bind(library, "TfLiteXNNPackDelegateCreate", c_void_p, c_void_p)(addressof(struct))
    if not pointer:
        raise TfLiteError("XNNPACK cannot start on this processor.")
    delegate = NativeDelegate(pointer, library, bind(library, "TfLiteXNNPackDelegateDelete", None, c_void_p), struct)
    _confirm(delegate, switches)
    return delegate


def _defaults(library: CDLL, release: tuple[int, ...]) -> _InMemory:
    """A struct of up to 16 bytes is returned in registers, and a larger one in memory."""
    if release > (2, 12):
        large: _InMemory = bind(library, "TfLiteXNNPackDelegateOptionsDefault", _InMemory)()
        return large
    struct = _InMemory()
    if release == (2, 12):  # the release in which the struct outgrew the registers; neither call is known to be safe
        struct.words[1] = FLAGS["quantized"]
    else:
        small = bind(library, "TfLiteXNNPackDelegateOptionsDefault", _InRegisters)()
        memmove(addressof(struct), addressof(small), sizeof(small))
    return struct


def _confirm(delegate: NativeDelegate, switches: Mapping[str, int]) -> None:
    """Development builds can have another layout than their version says."""
    if not switches or not hasattr(delegate.library, "TfLiteXNNPackDelegateGetFlags"):
        return
    flags = bind(delegate.library, "TfLiteXNNPackDelegateGetFlags", c_int, c_void_p)(delegate.pointer)
    for key, on in switches.items():
        if bool(flags & FLAGS[key]) != bool(on):
            raise InvalidArgumentError(f"The XNNPACK of {delegate.library._name} ignores {key}. Leave the option out.")
