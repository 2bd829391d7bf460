"""The stability task and what it measures."""

from dataclasses import dataclass
from typing import Literal, Optional

from hil.protocol.timing import Workload

Stage = Literal["soak", "cpu-load", "cache", "reload", "together"]


@dataclass(frozen=True)
class StabilityTask:
    runs: int = 500
    duration_s: float = 0.0  # more runs are made until this has passed
    reloads: int = 8
    cpu_load: bool = True
    others: tuple[Workload, ...] = ()  # loaded at the same time as the job's model
    stateful: bool = False  # its answers repeat only on a fresh interpreter
    random: bool = False  # its answers never repeat


@dataclass(frozen=True)
class OutputDifference:
    """The worst that one output strayed, during one stage, from its first answer to the same input."""

    stage: Stage
    output: str
    where: str  # when it first did, such as "run 212"
    integer: bool
    size: Optional[float]  # steps for an integer output, else a share of its largest value; None when not finite


@dataclass(frozen=True)
class Freeze:
    """From `where` on, distinct inputs that used to give distinct outputs gave one and the same."""

    stage: Stage
    where: str


@dataclass(frozen=True)
class ResourceUsage:
    """What the process held after `count` runs or reloads."""

    count: int
    memory_kib: int
    descriptors: int


@dataclass(frozen=True)
class SoakWindow:
    """One stretch of the long run."""

    usage: ResourceUsage
    median_ms: float
    contention: Optional[float] = None
    temperature_c: Optional[float] = None
    clock_mhz: Optional[int] = None
    elapsed_s: float = 0.0  # from the start of the long run to the end of this stretch


@dataclass(frozen=True)
class StabilityMeasurement:
    runs: int
    windows: tuple[SoakWindow, ...] = ()
    reloads: tuple[ResourceUsage, ...] = ()
    stages: tuple[Stage, ...] = ()  # those begun
    responds: bool = True  # at the start, distinct inputs gave distinct outputs
    differences: tuple[OutputDifference, ...] = ()
    freeze: Optional[Freeze] = None
    cold_start_ms: Optional[float] = None  # with an empty graph cache, up to the end of the first invoke
    warm_start_ms: Optional[float] = None
    not_delegated: tuple[str, ...] = ()  # the other models of which the chain's first delegate took no node
    loads: int = 0  # interpreters that this process has begun to build; tells a crash on a later load from the first
