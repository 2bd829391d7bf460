"""Time each thread count on fresh interpreters, in interleaved rounds."""

from dataclasses import replace
from typing import cast

from hil.agent.sensors import Sensors
from hil.agent.tasks import ProgressReporter
from hil.agent.tasks.loaded import LoadedModel
from hil.agent.tasks.meter import Meter, median, thread_ids, time_invokes, usable_cores
from hil.protocol.job import Job
from hil.protocol.timing import ThreadRound, ThreadScalingMeasurement, ThreadScalingTask, is_disturbed

_MIN_RUNS = 3
_ROUNDS_TO_SEE_THREADS = 3
_MOST_ROUNDS = 3  # times those that were asked for


def run(job: Job, progress: ProgressReporter) -> None:
    task = cast(ThreadScalingTask, job.task)
    cores = usable_cores()
    counts = [count for count in task.threads if count <= cores]
    # This one gives the placement, and pays for whatever a process does only once.
    with LoadedModel(replace(job, threads=max(counts, default=1)), progress) as loaded:
        loaded.first_invoke(job.samples[0])
    rounds: list[ThreadRound] = []
    speedups: list[float] = []  # of the rounds that were not disturbed
    for number in range(_MOST_ROUNDS * task.rounds if len(counts) > 1 else 0):
        # Alternating the order cancels a machine that is steadily getting faster or slower.
        latest = [_measure(job, progress, number, count) for count in (counts[::-1] if number % 2 else counts)]
        rounds += latest
        if not any(is_disturbed(one.contention) for one in latest):
            few, *_, many = sorted(latest, key=lambda one: one.threads)
            speedups.append(few.median_ms / max(many.median_ms, 1e-6))
        hopeless = number + 1 == task.rounds and not speedups
        threadless = number + 1 == _ROUNDS_TO_SEE_THREADS and not any(map(_used_threads, rounds))
        if _is_settled(task, speedups) or hopeless or threadless:
            break
    progress.report(measurement=ThreadScalingMeasurement(tuple(rounds), cores, Sensors().mixed_cores()))


def _is_settled(task: ThreadScalingTask, speedups: list[float]) -> bool:
    """A hypervisor can put two cores on one for a second or two, with no wait showing. More rounds outlast that."""
    misses = sum(speedup < task.min_speedup for speedup in speedups)
    return len(speedups) >= task.rounds and misses <= len(speedups) // 8


def _used_threads(one: ThreadRound) -> bool:
    return bool(one.threads_started) or (one.worker_share or 0.0) > 0.01


def _measure(job: Job, progress: ProgressReporter, number: int, threads: int) -> ThreadRound:
    before = thread_ids()
    with LoadedModel(replace(job, threads=threads), progress, report=False) as loaded:
        loaded.first_invoke(job.samples[0])
        progress.phase("invoke")
        meter = Meter()
        taken_ms = time_invokes(loaded, job.samples[0], progress, _MIN_RUNS, cast(ThreadScalingTask, job.task).round_s)
        reading = meter.read()
        return ThreadRound(
            round=number,
            threads=threads,
            median_ms=median(taken_ms),
            cpu_over_wall=reading.cpu_s / reading.wall_s,
            threads_started=len(thread_ids() - before),
            worker_share=reading.worker_cpu_s / reading.cpu_s if reading.cpu_s else 0.0,
            contention=reading.contention,
        )
