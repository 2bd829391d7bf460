"""XNNPACK. Its options grew from 4 to 64 bytes over the releases, and only `num_threads` never moved."""

from collections.abc import Mapping
from ctypes import CDLL, Structure, addressof, c_int, c_uint32, c_void_p, memmove, sizeof
from typing import NamedTuple, Optional

from hil.runtime.delegates.base import NativeDelegate, Options, number
from hil.runtime.errors import InvalidArgumentError, TfLiteError
from hil.runtime.native import bind

FLAGS = {"quantized": 1 | 2, "force_fp16": 4}
_AFTER_THREADS, _AFTER_RUNTIME_FLAGS = 1, 2  # the word of the options that holds `flags`


class WheelXnnpack(NamedTuple):
    """A wheel's XNNPACK, which only the wheel can create."""

    threads: int


class _InRegisters(Structure):
    _fields_ = (("words", c_uint32 * 4),)


class _InMemory(Structure):
    _fields_ = (("words", c_uint32 * 64), ("_aligned", c_void_p))


def thread_count(options: Options, default: Optional[int]) -> int:
    return number("num_threads", options["num_threads"]) if "num_threads" in options else default or 0


def switches_in(options: Options) -> dict[str, int]:
    return {key: number(key, options[key]) for key in FLAGS if key in options}


def with_switches(flags: int, switches: Mapping[str, int]) -> int:
    for key, on in switches.items():
        flags = flags & ~FLAGS[key] | (FLAGS[key] if on else 0)
    return flags


def is_newer_than_its_version(library: CDLL, release: tuple[int, ...]) -> bool:
    """LiteRT 2.1 and later, built as a TFLite library, still say 2.19. Their options are those of 2.20."""
    return (
        release == (2, 19)
        and hasattr(library, "TfLiteXNNPackDelegateCreate")
        and _flags_position(library, release) == _AFTER_RUNTIME_FLAGS
    )


def create_xnnpack(library: CDLL, release: tuple[int, ...], threads: int, options: Options) -> NativeDelegate:
    """`release` is TFLite's major and minor version. The thread pool is sized here, once and for all."""
    if not hasattr(library, "TfLiteXNNPackDelegateCreate"):
        raise InvalidArgumentError(
            f"{library._name} was built without XNNPACK, or does not export it.", reason="no-delegate"
        )
    struct = _defaults(library, release)
    struct.words[0] = threads
    if switches := switches_in(options):
        position = _flags_position(library, release)
        struct.words[position] = with_switches(struct.words[position], switches)
    delegate = _create(library, struct)
    flags = _flags_of(delegate)
    for key, on in switches.items():
        if flags is not None and bool(flags & FLAGS[key]) != bool(on):
            raise InvalidArgumentError(f"The XNNPACK of {library._name} ignores {key}. Leave the option out.")
    return delegate


def _create(library: CDLL, struct: _InMemory) -> NativeDelegate:
    pointer = bind(library, "TfLiteXNNPackDelegateCreate", c_void_p, c_void_p)(addressof(struct))
    if not pointer:
        raise TfLiteError("XNNPACK cannot start on this processor.")
    return NativeDelegate(pointer, library, bind(library, "TfLiteXNNPackDelegateDelete", None, c_void_p), struct)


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


def _flags_position(library: CDLL, release: tuple[int, ...]) -> int:
    """The version is no sure guide. Of the two words, only `flags` is ever set in the library's own defaults."""
    if release <= (2, 12):  # the struct may end after `flags`
        return _AFTER_THREADS
    struct = _defaults(library, release)
    for position in (_AFTER_THREADS, _AFTER_RUNTIME_FLAGS):
        if struct.words[position]:
            return position
    struct.words[_AFTER_THREADS] = FLAGS["force_fp16"]  # in either layout, harmless to a delegate that is never applied
    flags = _flags_of(_create(library, struct))
    is_old = release < (2, 20) if flags is None else flags & FLAGS["force_fp16"]
    return _AFTER_THREADS if is_old else _AFTER_RUNTIME_FLAGS


def _flags_of(delegate: NativeDelegate) -> Optional[int]:
    if not hasattr(delegate.library, "TfLiteXNNPackDelegateGetFlags"):
        return None
    return int(bind(delegate.library, "TfLiteXNNPackDelegateGetFlags", c_int, c_void_p)(delegate.pointer))
