"""The startup task, which is one start of a new process, and what it measures."""

from dataclasses import dataclass
from typing import Optional


@dataclass(frozen=True)
class StartupTask:
    cold: bool = True  # with an empty graph cache. A warm start gets what the cold one before it left there


@dataclass(frozen=True)
class CacheUse:
    files_before: int
    # This and the next are None on a kernel without inotify.
    files_opened: Optional[int] = None
    files_written: Optional[int] = None


@dataclass(frozen=True)
class StartupMeasurement:
    total_ms: float  # from before the runtime is loaded until the first answer has been read
    contention: Optional[float] = None
    memory_kib: Optional[int] = None  # the peak by then, above what the process held before
    cache: Optional[CacheUse] = None  # None when no delegate has a cache turned on
