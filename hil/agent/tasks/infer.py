"""Runs every sample in order through one interpreter, and keeps the outputs."""

from time import monotonic, perf_counter
from typing import cast

from hil.agent.tasks import Progress
from hil.agent.tasks.loaded import Loaded, engine_for, load
from hil.protocol.evidence import OpTiming
from hil.protocol.files import Outputs
from hil.protocol.job import InferTask, Job
from hil.runtime.errors import InvalidArgumentError
from hil.runtime.profiler import Profiler

_PROFILED_RUNS = 5


def run(job: Job, progress: Progress) -> None:
    task = cast(InferTask, job.task)
    if not job.samples:
        raise InvalidArgumentError("The job has no input sample.")
    outputs: list[Outputs] = []
    invoke_ms: list[float] = []
    with load(job, progress) as loaded:
        try:
            _run_samples(job, progress, loaded, outputs, invoke_ms)
            _time_more(job, progress, loaded, task.timed_runs, invoke_ms)
        finally:
            progress.report(outputs=tuple(outputs), invoke_ms=tuple(invoke_ms))
    library = engine_for(job)
    if task.profile and library and library.has("InterpreterOptionsSetTelemetryProfiler"):
        progress.report(op_timings=_profile(job, progress))


def _run_samples(job: Job, progress: Progress, loaded: Loaded, outputs: list[Outputs], invoke_ms: list[float]) -> None:
    loaded.write(job.samples[0])
    loaded.first_invoke()
    outputs.append(loaded.read())
    for sample in job.samples[1:]:
        resized = loaded.write(sample)
        progress.phase("invoke", job.first_invoke_timeout_s if resized else None)
        invoke_ms.append(_timed(loaded))
        outputs.append(loaded.read())
        if resized:  # TFLite may have applied the delegates again, with another result
            progress.report(placement=loaded.placement())


def _time_more(job: Job, progress: Progress, loaded: Loaded, runs: int, invoke_ms: list[float]) -> None:
    renew_at = 0.0
    for _ in range(runs):
        if monotonic() >= renew_at:
            progress.phase("invoke")
            renew_at = monotonic() + min(1.0, job.timeout_s / 10)
        loaded.write(job.samples[-1])
        invoke_ms.append(_timed(loaded))


def _timed(loaded: Loaded) -> float:
    start = perf_counter()
    loaded.invoke()
    return (perf_counter() - start) * 1000


def _profile(job: Job, progress: Progress) -> tuple[OpTiming, ...]:
    """On an interpreter of its own, since a profiler slows down the one that it watches."""
    profiler = Profiler()
    with load(job, progress, report=False, profiler=profiler) as loaded:
        loaded.write(job.samples[0])
        loaded.first_invoke()
        profiler.clear()
        for _ in range(_PROFILED_RUNS):
            progress.phase("profile")
            loaded.write(job.samples[0])
            loaded.invoke()
        ledger = loaded.interpreter.ledger
        # A partition goes by the first node that it replaces.
        first_nodes = {
            (subgraph, partition.node): min(partition.replaced)
            for subgraph in loaded.interpreter.graphs
            for partition in ledger.plan(subgraph).partitions
        }
    totals: dict[tuple[int, int, str], int] = {}
    for event in profiler.events():
        node = first_nodes.get((event.subgraph_idx, event.op_idx), event.op_idx)
        key = (event.subgraph_idx, node, event.op_name)
        totals[key] = totals.get(key, 0) + event.duration_us
    return tuple(OpTiming(*key, total / _PROFILED_RUNS / 1000) for key, total in totals.items())
