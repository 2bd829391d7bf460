"""Caches of compiled graphs, keyed so that no model ever runs another's graph."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count

from hil.protocol.files import local_path
from hil.protocol.job import DelegateSpec, Job
from hil.protocol.zero_copy import ZeroCopyTask
from hil.runtime.errors import InvalidArgumentError

# The Vivante driver has a cache of its own, beneath that of the VX delegate.
DRIVER_CACHE = "VIV_VX_ENABLE_CACHE_GRAPH_BINARY"
_CACHE_OPTIONS = ("allowed_cache_mode", "cache_file_path", "cache_dir", "serialization_dir", "model_token")
_serial = count()
CachedChain = tuple[DelegateSpec, ...]


def graph_key(job: Job, chain: Sequence[DelegateSpec]) -> str:
    """Everything that decides what the last delegate of the chain compiles."""
    facts = (
        job.model.sha256,
        job.signature,
        [tensor.shape for sample in job.samples[:1] for tensor in sample],
        [(each.kind, _build(each), sorted(each.options.items()), each.exclude_nodes) for each in chain],
        os.environ.get("USE_GPU_INFERENCE"),
    )
    return f"{job.model.sha256[:16]}-{hashlib.sha256(repr(facts).encode()).hexdigest()[:16]}"


def _build(spec: DelegateSpec) -> object:
    if not isinstance(spec.library, str):
        return spec.library and spec.library.sha256
    try:
        status = os.stat(local_path(spec.library))
    except OSError:
        return spec.library
    return spec.library, status.st_size, status.st_mtime_ns


def has_one_graph(job: Job) -> bool:
    """A resize compiles again, and so does binding a buffer or a camera format."""
    shapes = {tuple(tensor.shape for tensor in sample) for sample in job.samples}
    return len(shapes) <= 1 and not isinstance(job.task, ZeroCopyTask)


class VxCache:
    """VX loads any file that it finds at its cache path, even an empty one from an interrupted compile.

    So it works on a file of this process's own, which takes the lasting name only after a good invoke.
    """

    def __init__(self, folder: str, prefix: str, key: str) -> None:
        self._lasting = os.path.join(folder, f"{prefix}-{key}.nb")
        self.path = f"{self._lasting}.{os.getpid()}.{next(_serial)}.unproven"
        with suppress(OSError):
            os.makedirs(folder, exist_ok=True)
        if not (os.path.isdir(folder) and os.access(folder, os.R_OK | os.W_OK)):
            raise InvalidArgumentError(
                f"VX's graph cache cannot be kept in {folder}. Choose another cache_file_path.", reason="cache-folder"
            )
        _remove_abandoned(folder)
        with suppress(FileNotFoundError):
            os.replace(self._lasting, self.path)

    def keep(self) -> None:
        with suppress(FileNotFoundError):
            if os.path.getsize(self.path):
                os.utime(self.path)  # the board's cache evicts what was used longest ago
                os.replace(self.path, self._lasting)

    def discard(self) -> None:
        with suppress(FileNotFoundError):
            os.remove(self.path)


def _remove_abandoned(folder: str) -> None:
    for name in os.listdir(folder):
        parts = name.rsplit(".", 4)
        if len(parts) == 5 and parts[1::3] == ["nb", "unproven"] and not os.path.exists(f"/proc/{parts[2]}"):
            with suppress(FileNotFoundError):
                os.remove(os.path.join(folder, name))


def has_cache(chain: CachedChain) -> bool:
    return any(_moved(delegate, "") for delegate in chain)


def without_cache(job: Job) -> Job:
    """The job compiles its graph, and neither reads a cache nor writes one."""
    env = {**job.env, DRIVER_CACHE: "0"} if job.env.get(DRIVER_CACHE) == "1" else job.env
    return replace(job, delegates=uncached(job.delegates), env=env)


def uncached(chain: CachedChain) -> CachedChain:
    """A `model_token` goes even without a known cache, since a plugin may name its folder by another option."""

    def without(spec: DelegateSpec, keys: Sequence[str]) -> DelegateSpec:
        return replace(spec, options={key: value for key, value in spec.options.items() if key not in keys})

    return tuple(without(each, _CACHE_OPTIONS if has_cache((each,)) else ["model_token"]) for each in chain)


def cached_in(chain: CachedChain, folder: str, name: str) -> CachedChain:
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
