"""Time one start, from loading the runtime to the first answer, and watch what it does with the graph cache."""

import ctypes
import os
import re
import struct
import time
from contextlib import suppress
from dataclasses import replace
from typing import Optional, cast

from hil.agent.sensors import read
from hil.agent.tasks import ProgressReporter
from hil.agent.tasks.graph_cache import DRIVER_CACHE, cached_in, empty, has_cache
from hil.agent.tasks.loaded import LoadedModel, engine_for
from hil.agent.tasks.meter import Meter
from hil.protocol.job import Job
from hil.protocol.startup import CacheUse, StartupMeasurement, StartupTask

_IN_MODIFY, _IN_OPEN = 0x2, 0x20
_EVENT = struct.Struct("iIII")


def run(job: Job, progress: ProgressReporter) -> None:
    task, folder = cast(StartupTask, job.task), os.path.join(progress.cache_dir, "startup")
    if task.cold:
        empty(folder)
    if in_driver := os.environ.get(DRIVER_CACHE) == "1":
        os.environ["VIV_VX_CACHE_BINARY_GRAPH_DIR"] = folder
    watch = _CacheWatch(folder) if in_driver or has_cache(job.delegates) else None
    job = replace(job, delegates=cached_in(job.delegates, folder, "graph"))
    held_kib, meter, began = _memory_kib("VmRSS"), Meter(), time.perf_counter()
    progress.phase("runtime")
    engine_for(job)
    with LoadedModel(job, progress) as loaded:
        loaded.first_invoke(job.samples[0])
        outputs = [loaded.read()]
        total_ms = (time.perf_counter() - began) * 1000
        progress.phase("invoke")
        contention, peak_kib = meter.read().contention, _memory_kib("VmHWM")
        for sample in job.samples[1:]:
            loaded.write(sample)
            loaded.invoke()
            outputs.append(loaded.read())
            progress.phase("invoke")
    memory_kib = peak_kib - held_kib if peak_kib and held_kib else None
    measurement = StartupMeasurement(total_ms, contention, memory_kib, watch.use() if watch else None)
    progress.report(outputs=tuple(outputs), measurement=measurement)
    if not task.cold:
        empty(folder)


def _memory_kib(field: str) -> Optional[int]:
    found = re.search(rf"{field}:\s*(\d+) kB", read("/proc/self/status") or "")
    return int(found[1]) if found else None


class _CacheWatch:
    """Delegates do not say whether they used their cache, so this asks the kernel which files they touched."""

    def __init__(self, folder: str) -> None:
        self._folder, self._files_before = folder, _files_in(folder)
        libc = ctypes.CDLL(None)
        self._events = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        folders = (os.fsencode(each) for each, _, _ in os.walk(folder))
        self._watching = all(libc.inotify_add_watch(self._events, each, _IN_MODIFY | _IN_OPEN) >= 0 for each in folders)

    def use(self) -> CacheUse:
        use = CacheUse(self._files_before)
        if not self._watching:
            return use
        events = b""
        with suppress(BlockingIOError):
            events = os.read(self._events, 4 << 20)
        touched: dict[int, set[tuple[int, bytes]]] = {_IN_OPEN: set(), _IN_MODIFY: set()}
        at = 0
        while at < len(events):
            folder, mask, _, length = _EVENT.unpack_from(events, at)
            at += _EVENT.size + length
            if mask in touched:  # an event of a folder has one more bit
                touched[mask].add((folder, events[at - length : at]))
        return replace(use, files_opened=len(touched[_IN_OPEN]), files_written=len(touched[_IN_MODIFY]))


def _files_in(folder: str) -> int:
    paths = (os.path.join(each, name) for each, _, names in os.walk(folder) for name in names)
    return sum(os.path.getsize(path) > 0 for path in paths)
