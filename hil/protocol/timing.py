"""Timed tasks and what they measure."""

from dataclasses import dataclass
from typing import Optional


@dataclass(frozen=True)
class Tuning:
    """How to steady the board for a timed job. Whatever is changed is restored afterwards."""

    cores: tuple[int, ...] = ()
    governor: Optional[str] = None
    cool_to_c: Optional[float] = None


@dataclass(frozen=True)
class ThreadScalingTask:
    threads: tuple[int, ...] = (1, 2)


@dataclass(frozen=True)
class ThreadRound:
    round: int
    threads: int
    median_ms: float
    cpu_over_wall: Optional[float] = None


@dataclass(frozen=True)
class ThreadScalingMeasurement:
    rounds: tuple[ThreadRound, ...]
    usable_cores: float


@dataclass(frozen=True)
class LatencyTask:
    runs: int = 100
    compare_with_cpu: bool = False


@dataclass(frozen=True)
class LatencyMeasurement:
    samples_ms: tuple[float, ...]
    startup_ms: float
    first_invoke_ms: float
    cpu_samples_ms: tuple[float, ...] = ()
