"""A chain's options as LiteRT takes them. 2.1.0 has a setter for each, and later releases read TOML text."""

import glob
import os
from collections.abc import Mapping
from ctypes import CDLL, c_char_p, c_void_p, cast
from typing import Optional, Union

from hil.runtime.delegates import xnnpack
from hil.runtime.litert import abi
from hil.runtime.litert.chain import Accelerator, AcceleratorError
from hil.runtime.litert.environment import Folders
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
_PRECISIONS = {"fp16": 1, "fp32": 2}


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


def folders_of(library: LiteRt, chain: Mapping[int, Accelerator]) -> Folders:
    folders = Folders()
    if gpu := chain.get(abi.GPU):
        folders = folders._replace(gpu=gpu.options.get("library_dir", library.folder or "."))
    if npu := chain.get(abi.NPU):
        dispatch, plugins = npu.options.get("dispatch_dir", library.folder or "."), npu.options.get("plugin_dir")
        _require(npu, dispatch, "libLiteRtDispatch*.so", "dispatch_dir")
        if plugins:
            _require(npu, plugins, "libLiteRtCompilerPlugin*.so", "plugin_dir")
        folders = folders._replace(dispatch=dispatch, plugins=plugins, compiler_cache=_cache_dir(npu))
    return folders


def cpu_values(accelerator: Optional[Accelerator], threads: int) -> Values:
    options = accelerator.options if accelerator else {}
    values = {"num_threads": xnnpack.thread_count(options, threads)}
    if switches := xnnpack.switches_in(options):
        values["flags"] = xnnpack.with_switches(xnnpack.FLAGS["quantized"], switches)
    return values


def gpu_values(accelerator: Optional[Accelerator]) -> Values:
    if accelerator is None:
        return {}
    options = accelerator.options
    values: Values = {"precision": _PRECISIONS[options["precision"]]} if "precision" in options else {}
    if folder := _cache_dir(accelerator):
        cache = {"serialization_dir": folder, "model_cache_key": options["model_token"]}
        values = {**values, **cache, "serialize_program_cache": True}
    return values


def _cache_dir(accelerator: Accelerator) -> Optional[str]:
    """LiteRT goes on without a cache, and without a word, if the folder is not there."""
    if folder := accelerator.options.get("cache_dir"):
        os.makedirs(folder, exist_ok=True)
    return folder


def _require(npu: Accelerator, folder: str, pattern: str, option: str) -> None:
    if not glob.glob(os.path.join(glob.escape(folder), pattern)):
        message = f"LiteRT's NPU accelerator did not load: there is no {pattern} in {folder}."
        raise AcceleratorError(f"{message} Name its folder with the option {option}.", npu.name, loaded=False)
