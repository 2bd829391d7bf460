"""A chain's options as LiteRT takes them. Up to 2.1.2 it has a setter for each, and later releases read TOML text."""

import os
from collections.abc import Mapping
from ctypes import CDLL, c_char_p, c_void_p, cast
from typing import Optional, Union

from hil.runtime.delegates import xnnpack
from hil.runtime.litert.chain import Accelerator
from hil.runtime.litert.folders import made_cache_dir
from hil.runtime.litert.library import LiteRt
from hil.runtime.native import bind

OptionValues = Mapping[str, Union[str, int, bool]]

# LiteRT passes over a group that it does not know, so the CPU's goes by every name that it has had. 2.2.0 needs two:
# XNNPACK reads the first, and the interpreter the second.
_IDENTIFIERS = {
    "Cpu": (b"xnnpack", b"cpu_delegate", b"cpu_options"),
    "Gpu": (b"gpu_options",),
    "Runtime": (b"runtime_options_string",),
}
_SETTERS = {
    "num_threads": "SetCpuOptionsNumThread",
    "flags": "SetCpuOptionsXNNPackFlags",
    "precision": "SetGpuAcceleratorCompilationOptionsPrecision",
    "serialization_dir": "SetGpuAcceleratorCompilationOptionsSerializationDir",
    "model_cache_key": "SetGpuAcceleratorCompilationOptionsModelCacheKey",
    "serialize_program_cache": "SetGpuAcceleratorCompilationOptionsSerializeProgramCache",
    "enable_profiling": "SetRuntimeOptionsEnableProfiling",
}
_PRECISIONS = {"fp16": 1, "fp32": 2}


def add_options(library: LiteRt, options: c_void_p, group: str, values: OptionValues) -> None:
    """`group` is Cpu, Gpu or Runtime."""
    if not values:
        return
    if library.release < (2, 1, 3):
        library.call("AddOpaqueOptions", options, _by_setters(library, group, values))
    else:
        for identifier in _IDENTIFIERS[group]:
            library.call("AddOpaqueOptions", options, _as_toml(library, identifier, values))


def _by_setters(library: LiteRt, group: str, values: OptionValues) -> object:
    opaque = library.get(f"Create{group}Options")
    target = opaque if group == "Gpu" else library.get(f"Find{group}Options", opaque)
    for key, value in values.items():
        library.call(_SETTERS[key], target, _lasting(os.fsencode(value)) if isinstance(value, str) else value)
    return opaque


def _as_toml(library: LiteRt, identifier: bytes, values: OptionValues) -> object:
    # LiteRT's parser takes what is between the quotes as it stands.
    lines = (
        f'{key} = "{value}"\n' if isinstance(value, str) else f"{key} = {str(value).lower()}\n"
        for key, value in values.items()
    )
    text = _lasting(os.fsencode("".join(lines)))
    return library.get("CreateOpaqueOptions", identifier, text, cast(CDLL(None).free, c_void_p))


def _lasting(text: bytes) -> c_void_p:
    """A copy from malloc, since LiteRT keeps the pointer."""
    return c_void_p(bind(CDLL(None), "strdup", c_void_p, c_char_p)(text))


def cpu_values(accelerator: Optional[Accelerator], threads: int) -> OptionValues:
    options = accelerator.options if accelerator else {}
    values = {"num_threads": xnnpack.thread_count(options, threads)}
    if switches := xnnpack.switches_in(options):
        values["flags"] = xnnpack.with_switches(xnnpack.FLAGS["quantized"], switches)
    return values


def gpu_values(accelerator: Optional[Accelerator]) -> OptionValues:
    if accelerator is None:
        return {}
    options = accelerator.options
    values: OptionValues = {"precision": _PRECISIONS[options["precision"]]} if "precision" in options else {}
    if folder := made_cache_dir(accelerator):
        cache = {"serialization_dir": folder, "model_cache_key": options["model_token"]}
        values = {**values, **cache, "serialize_program_cache": True}
    return values
