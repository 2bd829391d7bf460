"""What this process holds, and a way to keep its cores busy."""

import ctypes
import gc
import hashlib
import os
import threading

from hil.agent.sensors import read
from hil.protocol.stability import ResourceUsage

_RUNAWAY_KIB = 256 * 1024
_RUNAWAY_DESCRIPTORS = 256
_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # glibc only


def usage(count: int) -> ResourceUsage:
    resident_pages = int((read("/proc/self/statm") or "0 0").split()[1])
    return ResourceUsage(count, resident_pages * os.sysconf("SC_PAGE_SIZE") // 1024, len(os.listdir("/proc/self/fd")))


def settled_usage(count: int) -> ResourceUsage:
    """Without what Python and the allocator merely have not given back yet."""
    gc.collect()
    if _malloc_trim:
        _malloc_trim(ctypes.c_size_t(0))
    return usage(count)


def is_runaway(earlier: ResourceUsage, now: ResourceUsage) -> bool:
    """The leak is beyond doubt, and going on would take the board down with it."""
    return (
        now.memory_kib - earlier.memory_kib > _RUNAWAY_KIB
        or now.descriptors - earlier.descriptors > _RUNAWAY_DESCRIPTORS
    )


def keep_a_core_busy(done: threading.Event) -> None:
    """For a thread, which cannot outlive the job. Hashing a large buffer runs without the interpreter's lock."""
    block = bytes(1 << 20)
    while not done.is_set():
        hashlib.sha256(block)
