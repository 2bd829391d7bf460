"""Turns a chain of accelerators and their options into the folders and values that LiteRT takes."""

import glob
import os
from collections.abc import Mapping
from typing import Optional

from hil.runtime.delegates import xnnpack
from hil.runtime.litert import abi
from hil.runtime.litert.chain import Accelerator, AcceleratorError
from hil.runtime.litert.environment import Folders
from hil.runtime.litert.library import LiteRt
from hil.runtime.litert.options import Values

_PRECISIONS = {"fp16": 1, "fp32": 2}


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
