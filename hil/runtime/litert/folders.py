"""The folders in which LiteRT looks for its accelerators' libraries."""

import hashlib
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from ctypes import CDLL
from typing import Optional

from hil.runtime.litert import abi
from hil.runtime.litert.chain import Accelerator, AcceleratorError
from hil.runtime.litert.environment import Folders
from hil.runtime.litert.library import LiteRt
from hil.runtime.search import in_folder


def folders_of(library: LiteRt, chain: Mapping[int, Accelerator], cache_dir: Callable[[], str]) -> Folders:
    """`cache_dir` gives the agent's cache, and is called only when a library has to be linked."""
    folders, beside = Folders(), library.folder or "."
    if gpu := chain.get(abi.GPU):
        folder = gpu.options.get("library_dir", beside)
        folders = folders._replace(gpu=_searchable(folder, in_folder(r"libLiteRt\w*Accelerator", folder), cache_dir))
    if npu := chain.get(abi.NPU):

        def required(prefix: str, option: str) -> str:
            folder = npu.options.get(option, beside)
            if libraries := in_folder(f"{prefix}.*", folder):
                return _searchable(folder, libraries, cache_dir)
            message = f"LiteRT's NPU accelerator did not load: there is no {prefix}*.so in {folder}."
            raise AcceleratorError(
                f"{message} Name its folder with the option {option}.", npu.name, loaded=False, reason="no-delegate"
            )

        folders = folders._replace(
            dispatch=required("libLiteRtDispatch", "dispatch_dir"),
            plugins=required("libLiteRtCompilerPlugin", "plugin_dir") if npu.options.get("plugin_dir") else None,
            compiler_cache=made_cache_dir(npu),
        )
    return folders


def made_cache_dir(accelerator: Accelerator) -> Optional[str]:
    """LiteRT goes on without a cache, and without a word, if the folder is not there."""
    if folder := accelerator.options.get("cache_dir"):
        os.makedirs(folder, exist_ok=True)
    return folder


def _searchable(folder: str, libraries: list[str], cache_dir: Callable[[], str]) -> str:
    """LiteRT sees only names that end in ".so". Where all have a version, it gets a folder of links that do."""
    if not libraries or any(path.endswith(".so") for path in libraries):
        return folder
    folder = os.path.abspath(folder)
    # Vendors look for their SDK in the same folder, by such names too.
    targets = {name: os.path.join(folder, name) for name in os.listdir(folder) if name.endswith(".so")}
    for path in map(os.path.abspath, libraries):
        if targets.setdefault(os.path.basename(path).rpartition(".so")[0] + ".so", path) == path:  # the newest
            with suppress(OSError):  # LiteRT then fails to load it too
                CDLL(path)  # by its own path, from which $ORIGIN leads to what it needs
    key = hashlib.sha256(repr(sorted(targets.items())).encode()).hexdigest()[:16]
    links = os.path.join(cache_dir(), f"litert-links-{key}")
    os.makedirs(links, exist_ok=True)
    for name in targets.keys() - os.listdir(links):
        with suppress(FileExistsError):  # another job on this machine is making the same links
            os.symlink(targets[name], os.path.join(links, name))
    return links
