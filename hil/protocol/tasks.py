"""Every task that a job may have, and everything that one may measure."""

from dataclasses import dataclass
from typing import Union

from hil.protocol.contention import ContentionMeasurement, ContentionTask
from hil.protocol.energy import EnergyMeasurement, EnergyTask
from hil.protocol.stability import StabilityMeasurement, StabilityTask
from hil.protocol.startup import StartupMeasurement, StartupTask
from hil.protocol.stream import StreamTask
from hil.protocol.timing import LatencyMeasurement, LatencyTask, ThreadScalingMeasurement, ThreadScalingTask
from hil.protocol.zero_copy import ZeroCopyMeasurement, ZeroCopyTask


@dataclass(frozen=True)
class InferTask:
    """Run every sample in order through one interpreter and keep the outputs."""

    timed_runs: int = 0  # further invokes, only for `Evidence.invoke_ms`
    profile: bool = False  # fill `Evidence.op_timings` where the library has a profiler
    one_by_one: bool = False  # send each sample's outputs at once; the driver asks for it when they are many


@dataclass(frozen=True)
class TapTask:
    """The same for a model with very many outputs. `Evidence.outputs` has an entry for each tensor of each sample."""


BoardTask = Union[
    InferTask,
    TapTask,
    ThreadScalingTask,
    LatencyTask,
    StabilityTask,
    ZeroCopyTask,
    StreamTask,
    ContentionTask,
    StartupTask,
    EnergyTask,
]
Measurement = Union[
    ThreadScalingMeasurement,
    LatencyMeasurement,
    StabilityMeasurement,
    ZeroCopyMeasurement,
    ContentionMeasurement,
    StartupMeasurement,
    EnergyMeasurement,
]
