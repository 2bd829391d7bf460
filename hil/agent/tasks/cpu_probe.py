"""Two fixed pieces of CPU work, which show what slows a job without making it wait for its core.

A hash is one long chain of steps, so its time follows the clock alone. An interpreted loop keeps a whole core busy, so
it also slows when a sibling hardware thread takes a share. Their ratio therefore shows the sibling at any clock.
"""

import hashlib
import os
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from hil.agent.sensors import read

_HASHED = bytes(16 << 10)
_LOOPS = 500
_SHARED_ABOVE = 1.25  # times the ratio of a core that is not shared; a busy sibling makes it 1.7 or more
_OUTLIERS = 2  # the lowest readings are ignored, since timer noise may have made them too low
_REMEMBERED_S = 3600


class CpuProbe(NamedTuple):
    loop_ms: float
    hash_ms: float

    @classmethod
    def take(cls) -> "CpuProbe":
        """The better of two tries, since the first finds the caches as the model left them."""
        return cls(*map(min, _once(), _once()))

    @property
    def ratio(self) -> float:
        return self.loop_ms / max(self.hash_ms, 1e-9)


def _once() -> tuple[float, float]:
    began, total = time.perf_counter(), 0
    for number in range(_LOOPS):
        total = (total + number) & 255
    looped = time.perf_counter()
    hashlib.md5(_HASHED, usedforsecurity=False)  # unlike SHA-256, it is a chain with or without special instructions
    return (looped - began) * 1000, (time.perf_counter() - looped) * 1000


class SiblingDetector:
    """Knows the ratio of an unshared core. A sibling can stay busy for a whole job, so jobs pass it on in a file."""

    def __init__(self, folder: str, threads: int, root: str = "") -> None:
        self._may_be_shared = _has_siblings(root)
        # The job's own threads may be the siblings, and each kind of core and of Python has its own ratio.
        kind = ascii((sorted(os.sched_getaffinity(0)), threads, sys.version))
        self._file = os.path.join(folder, f"cpu-probe-{hashlib.sha256(kind.encode()).hexdigest()[:16]}")
        self._remembered = float("inf")
        with suppress(OSError, ValueError):
            if (
                time.time() - os.stat(self._file).st_mtime < _REMEMBERED_S
                and (ratio := float(read(self._file) or "")) > 0
            ):
                self._remembered = ratio

    def highest_ratio(self, ratios: Sequence[float]) -> float:
        return min(self._remembered, _best(ratios)) * _SHARED_ABOVE if self._may_be_shared else float("inf")

    def remember(self, ratios: Sequence[float]) -> None:
        if self._may_be_shared and _best(ratios) <= self._remembered * _SHARED_ABOVE:
            with suppress(OSError), open(self._file, "wb") as file:
                file.write(b"%r" % _best(ratios))


def _has_siblings(root: str) -> bool:
    """Arm boards have none. There, a ratio that moves shows only that the job has moved to another kind of core."""
    is_virtual = "hypervisor" in (read(f"{root}/proc/cpuinfo") or "").split()
    return is_virtual or read(f"{root}/sys/devices/system/cpu/smt/active") == "1"


def _best(ratios: Sequence[float]) -> float:
    return sorted(ratios)[min(_OUTLIERS, len(ratios) - 1)]
