"""Time start-up, the first invoke and many later ones, taking turns with the CPU when that is to be compared."""

import math
import time
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import cast

from hil.agent.sensors import Sensors
from hil.agent.tasks import Progress
from hil.agent.tasks.loaded import Loaded, engine_for, load
from hil.agent.tasks.meter import Meter, Reading, contention, time_invokes, time_yardstick
from hil.protocol.files import Sample
from hil.protocol.job import DelegateSpec, Job
from hil.protocol.timing import LatencyMeasurement, LatencyTask

_TURNS = 10
_KEPT_PER_TURN = 200
_WARM_UP_S = 0.05
_SETTLE_S = 0.01  # the other interpreter's idle threads spin for a while, and it has had the caches


@dataclass
class _Series:
    loaded: Loaded
    sample: Sample
    taken_ms: list[float] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)

    def warm_up(self, progress: Progress, duration_s: float) -> None:
        progress.phase("invoke")
        time_invokes(self.loaded, self.sample, progress, 1, duration_s)

    def take_turn(self, progress: Progress, task: LatencyTask) -> None:
        progress.phase("invoke")
        meter = Meter()
        taken = time_invokes(
            self.loaded, self.sample, progress, math.ceil(task.runs / _TURNS), task.duration_s / _TURNS
        )
        self.readings.append(meter.read())
        self.taken_ms += taken[:: math.ceil(len(taken) / _KEPT_PER_TURN)]


def run(job: Job, progress: Progress) -> None:
    task = cast(LatencyTask, job.task)
    engine_for(job)  # loading TFLite itself is no part of a model's start-up
    with ExitStack() as stack:
        meter, began = Meter(), time.perf_counter()
        own = _Series(stack.enter_context(load(job, progress)), job.samples[0])
        startup_ms = (time.perf_counter() - began) * 1000
        own.loaded.write(own.sample)
        first_invoke_ms = own.loaded.first_invoke()
        startup = meter.read()
        cpu = _on_cpu(job, task, progress, stack) if task.compare_with_cpu else None
        own.warm_up(progress, _WARM_UP_S)
        yardstick_ms = []
        for _ in range(_TURNS):
            own.take_turn(progress, task)
            yardstick_ms.append(time_yardstick())
            if cpu:
                cpu.warm_up(progress, _SETTLE_S)
                cpu.take_turn(progress, replace(task, runs=task.runs // 4))  # it may be many times slower
                own.warm_up(progress, _SETTLE_S)
        measurement = LatencyMeasurement(
            samples_ms=tuple(own.taken_ms),
            startup_ms=startup_ms,
            first_invoke_ms=first_invoke_ms,
            cpu_samples_ms=tuple(cpu.taken_ms) if cpu else (),
            contention=contention(own.readings),
            cpu_contention=contention(cpu.readings) if cpu else None,
            startup_contention=startup.contention,
            mixed_cores=Sensors().mixed_cores(),
            yardstick_ms=tuple(yardstick_ms),
        )
        progress.report(measurement=measurement)


def _on_cpu(job: Job, task: LatencyTask, progress: Progress, stack: ExitStack) -> _Series:
    if task.cpu_workload:
        job = replace(job, model=task.cpu_workload.model, samples=task.cpu_workload.samples)
    loaded = stack.enter_context(load(job, progress, delegates=(DelegateSpec("xnnpack", "xnnpack"),), report=False))
    loaded.write(job.samples[0])
    loaded.first_invoke()
    return _Series(loaded, job.samples[0])
