"""Timed tasks and what they measure.

`contention` is always the share of wall time, from 0 to 1, in which a thread of the job was ready to run and was not
given a core. It is None where the kernel does not count it.
"""

from dataclasses import dataclass, field
from typing import Optional

from hil.protocol.files import Blob, Sample

QUIET_CONTENTION = 0.15
MIN_VALUES = 6  # with fewer, not even their whole range is a 95% interval of the median


def is_disturbed(contention: Optional[float]) -> bool:
    return contention is not None and contention > QUIET_CONTENTION


@dataclass(frozen=True)
class Tuning:
    """How to steady the board for a timed job. Whatever is changed is restored afterwards."""

    cores: tuple[int, ...] = ()
    governor: Optional[str] = None
    cool_to_c: Optional[float] = None
    cool_timeout_s: float = 120.0


@dataclass(frozen=True)
class Workload:
    """A model other than the job's own, with inputs that suit it."""

    model: Blob
    samples: tuple[Sample, ...]


@dataclass(frozen=True)
class ThreadScalingTask:
    threads: tuple[int, ...] = (1, 2)
    rounds: int = 10  # more are added while they are disturbed or miss `min_speedup`
    round_s: float = 0.08  # for each thread count
    min_speedup: float = 0.0


@dataclass(frozen=True)
class ThreadRound:
    round: int
    threads: int
    median_ms: float
    cpu_over_wall: Optional[float] = None
    threads_started: Optional[int] = None  # by this interpreter and its delegates
    worker_share: Optional[float] = None  # of the CPU time: what threads other than the caller used
    contention: Optional[float] = None


@dataclass(frozen=True)
class ThreadScalingMeasurement:
    rounds: tuple[ThreadRound, ...]  # none for a count above `usable_cores`
    usable_cores: float
    mixed_cores: bool = False  # the job was free to run on both fast and slow cores


@dataclass(frozen=True)
class LatencyTask:
    runs: int = 100
    compare_with_cpu: bool = False
    duration_s: float = 1.0  # more runs are made until this has passed
    cpu_workload: Optional[Workload] = None  # what the CPU runs, when the job's model is compiled for an accelerator


@dataclass(frozen=True)
class LatencyMeasurement:
    samples_ms: tuple[float, ...]  # in the order taken; evenly thinned when there were thousands
    startup_ms: float
    first_invoke_ms: float
    cpu_samples_ms: tuple[float, ...] = ()
    contention: Optional[float] = None
    cpu_contention: Optional[float] = None
    startup_contention: Optional[float] = None  # up to the end of the first invoke
    mixed_cores: bool = False
    of_medians: bool = False  # each sample is the median of many invokes, so the samples have no tail
    # When a sibling hardware thread shared the core at times: the timings without it, from further turns too.
    unshared_ms: Optional[tuple[float, ...]] = field(default=None, metadata={"stored_as": "calm_ms"})
    cpu_over_wall: Optional[float] = None
    cpu_loop_ms: Optional[float] = None  # this and the next are fixed pieces of work, timed between the invokes
    cpu_hash_ms: Optional[float] = None
