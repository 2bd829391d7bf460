"""Time start-up, the first invoke and many later ones, taking turns with the CPU when that is to be compared."""

import math
import time
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple, cast

from hil.agent.sensors import Sensors
from hil.agent.tasks import ProgressReporter
from hil.agent.tasks.cpu_probe import CpuProbe, SiblingDetector
from hil.agent.tasks.loaded import LoadedModel, engine_for
from hil.agent.tasks.meter import CpuTimes, Meter, contention, median, time_invokes, timed_batches
from hil.protocol.files import Sample
from hil.protocol.job import DelegateSpec, Job
from hil.protocol.timing import MIN_VALUES, LatencyMeasurement, LatencyTask, is_disturbed

_TURNS = 10
_KEPT_PER_TURN = 200
_WARM_UP_S = 0.05
_SETTLE_S = 0.01  # the other interpreter's idle threads spin for a while, and it has had the caches
_ENOUGH_UNSHARED = 20
_FURTHER_TURN_S = 0.1
_PATIENCE = 20  # times the duration that was asked for
_LONGEST_WAIT_S = 20.0


class _Timing(NamedTuple):
    ms: float
    probe: CpuProbe  # the worse of those just before and just after


@dataclass
class _Series:
    loaded: LoadedModel
    sample: Sample
    timings: list[_Timing] = field(default_factory=list)
    readings: list[CpuTimes] = field(default_factory=list)
    ratios: list[float] = field(default_factory=list)  # of the CPU probe, one for each batch

    def warm_up(self, progress: ProgressReporter, duration_s: float) -> None:
        progress.phase("invoke")
        time_invokes(self.loaded, self.sample, progress, 1, duration_s)

    def take_turn(self, progress: ProgressReporter, runs: int, duration_s: float) -> None:
        progress.phase("invoke")
        meter, before = Meter(), CpuProbe.take()
        batches = []
        for batch in timed_batches(self.loaded, self.sample, progress, runs, duration_s):
            after = CpuProbe.take()
            batches.append((batch, max(before, after, key=lambda each: each.ratio)))
            before = after
        self.readings.append(meter.read())
        self.ratios += [probe.ratio for _, probe in batches]
        step = math.ceil(sum(len(batch) for batch, _ in batches) / _KEPT_PER_TURN)
        kept = islice(((ms, probe) for batch, probe in batches for ms in batch), 0, None, step)
        self.timings += map(_Timing._make, kept)

    def unshared(self, detector: SiblingDetector) -> list[_Timing]:
        highest = detector.highest_ratio(self.ratios)
        return [timing for timing in self.timings if timing.probe.ratio <= highest]


def run(job: Job, progress: ProgressReporter) -> None:
    task = cast(LatencyTask, job.task)
    engine_for(job)  # loading TFLite itself is no part of a model's start-up
    with ExitStack() as stack:
        meter, began = Meter(), time.perf_counter()
        own = _Series(stack.enter_context(LoadedModel(job, progress)), job.samples[0])
        startup_ms = (time.perf_counter() - began) * 1000
        first_invoke_ms = own.loaded.first_invoke(own.sample)
        startup = meter.read()
        cpu = _on_cpu(job, task, progress, stack) if task.compare_with_cpu else None
        own.warm_up(progress, _WARM_UP_S)
        runs, turn_s = math.ceil(task.runs / _TURNS), task.duration_s / _TURNS
        for _ in range(_TURNS):
            own.take_turn(progress, runs, turn_s)
            if cpu:
                cpu.warm_up(progress, _SETTLE_S)
                cpu.take_turn(progress, math.ceil(runs / 4), turn_s)  # it may be many times slower
                own.warm_up(progress, _SETTLE_S)
        measurement = LatencyMeasurement(
            samples_ms=_milliseconds(own.timings),
            startup_ms=startup_ms,
            first_invoke_ms=first_invoke_ms,
            cpu_samples_ms=_milliseconds(cpu.timings) if cpu else (),
            cpu_contention=contention(cpu.readings) if cpu else None,
            startup_contention=startup.contention,
            mixed_cores=Sensors().mixed_cores(),
        )
        detector = SiblingDetector(progress.cache_dir, job.threads)
        if not is_disturbed(contention(own.readings)):
            _wait_for_unshared_core(own, detector, progress, min(_PATIENCE * task.duration_s, _LONGEST_WAIT_S))
        detector.remember(own.ratios)
        progress.report(measurement=_with_unshared(measurement, own, own.unshared(detector)))


def _wait_for_unshared_core(
    series: _Series, detector: SiblingDetector, progress: ProgressReporter, patience_s: float
) -> None:
    enough = max(MIN_VALUES, min(_ENOUGH_UNSHARED, len(series.timings) // 5))
    deadline = time.monotonic() + patience_s
    while len(series.unshared(detector)) < enough and time.monotonic() < deadline:
        series.take_turn(progress, 1, _FURTHER_TURN_S)


def _with_unshared(measurement: LatencyMeasurement, series: _Series, unshared: list[_Timing]) -> LatencyMeasurement:
    compared = unshared if len(unshared) >= MIN_VALUES else series.timings
    return replace(
        measurement,
        contention=contention(series.readings),
        unshared_ms=_milliseconds(unshared) if len(unshared) < len(series.timings) else None,
        cpu_over_wall=sum(each.cpu_s for each in series.readings) / sum(each.wall_s for each in series.readings),
        cpu_loop_ms=median([timing.probe.loop_ms for timing in compared]),
        # The fastest invokes are what baselines compare, and they ran at the highest clock.
        cpu_hash_ms=sorted(timing.probe.hash_ms for timing in compared)[len(compared) // 20],
    )


def _milliseconds(timings: list[_Timing]) -> tuple[float, ...]:
    return tuple(timing.ms for timing in timings)


def _on_cpu(job: Job, task: LatencyTask, progress: ProgressReporter, stack: ExitStack) -> _Series:
    if task.cpu_workload:
        job = replace(job, model=task.cpu_workload.model, samples=task.cpu_workload.samples)
    loaded = stack.enter_context(
        LoadedModel(job, progress, delegates=(DelegateSpec("xnnpack", "xnnpack"),), report=False)
    )
    loaded.first_invoke(job.samples[0])
    return _Series(loaded, job.samples[0])
