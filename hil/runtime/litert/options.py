"""The options of a compilation. 2.1.0 has a setter for each, and later releases read them from TOML text."""

import os
from collections.abc import Mapping
from ctypes import CDLL, c_char_p, c_void_p, cast
from typing import Union

from hil.runtime.litert.library import LiteRt
from hil.runtime.native import bind

Values = Mapping[str, Union[str, int, bool]]

_IDENTIFIERS = {"Cpu": b"cpu_options", "Gpu": b"gpu_options", "Runtime": b"runtime_options_string"}
_SETTERS = {
    "num_threads": "SetCpuOptionsNumThread",
    "flags": "SetCpuOptionsXNNPackFlags",
    "precision": "SetGpuAcceleratorCompilationOptionsPrecision",
    "serialization_dir": "SetGpuAcceleratorCompilationOptionsSerializationDir",
    "model_cache_key": "SetGpuAcceleratorCompilationOptionsModelCacheKey",
    "serialize_program_cache": "SetGpuAcceleratorCompilationOptionsSerializeProgramCache",
    "enable_profiling": "SetRuntimeOptionsEnableProfiling",
}


def add_options(library: LiteRt, options: c_void_p, group: str, values: Values) -> None:
    """`group` is Cpu, Gpu or Runtime."""
    if values:
        make = _by_setters if library.is_2_1_0 else _as_toml
        library.call("AddOpaqueOptions", options, make(library, group, values))


def _by_setters(library: LiteRt, group: str, values: Values) -> object:
    opaque = library.get(f"Create{group}Options")
    target = opaque if group == "Gpu" else library.get(f"Find{group}Options", opaque)
    for key, value in values.items():
        library.call(_SETTERS[key], target, _lasting(os.fsencode(value)) if isinstance(value, str) else value)
    return opaque


def _as_toml(library: LiteRt, group: str, values: Values) -> object:
    # LiteRT's parser takes what is between the quotes as it stands.
    lines = (
        f'{key} = "{value}"\n' if isinstance(value, str) else f"{key} = {str(value).lower()}\n"
        for key, value in values.items()
    )
    text = _lasting(os.fsencode("".join(lines)))
    return library.get("CreateOpaqueOptions", _IDENTIFIERS[group], text, cast(CDLL(None).free, c_void_p))


def _lasting(text: bytes) -> c_void_p:
    """A copy from malloc, since LiteRT keeps the pointer."""
    return c_void_p(bind(CDLL(None), "strdup", c_void_p, c_char_p)(text))
