"""Point a chain's graph caches somewhere else."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from hil.protocol.job import DelegateSpec

Chain = tuple[DelegateSpec, ...]


def has_cache(chain: Chain) -> bool:
    return any(_moved(delegate, "") for delegate in chain)


def cached_in(chain: Chain, folder: str, name: str) -> Chain:
    return tuple(replace(each, options={**each.options, **_moved(each, folder, name)}) for each in chain)


def _moved(delegate: DelegateSpec, folder: str, name: str = "") -> dict[str, str]:
    if delegate.options.get("allowed_cache_mode") in ("true", "1"):
        return {"cache_file_path": f"{folder}/{name}.nb"}
    return {key: folder for key in ("cache_dir", "serialization_dir") if key in delegate.options}


@contextmanager
def empty_folder(path: str) -> Iterator[str]:
    """Emptied beforehand too, since a job that crashed could not tidy up."""
    empty(path)
    try:
        yield path
    finally:
        empty(path)


def empty(path: str) -> None:
    """Leaves a folder with nothing in it, whether or not there was one."""
    os.makedirs(path, exist_ok=True)
    for folder, folders, files in os.walk(path, topdown=False):
        for name in files:
            os.unlink(os.path.join(folder, name))
        for name in folders:
            os.rmdir(os.path.join(folder, name))
