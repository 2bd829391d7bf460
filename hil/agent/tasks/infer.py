"""Runs every sample in order through one interpreter, and keeps the outputs."""

from collections import Counter
from collections.abc import Callable
from time import monotonic
from typing import cast

from hil.agent.tasks import ProgressReporter
from hil.agent.tasks.loaded import AnyExecutor, LoadedModel, engine_for
from hil.agent.tasks.stream import StreamProgress
from hil.protocol.evidence import OpTiming
from hil.protocol.files import Outputs
from hil.protocol.job import Job
from hil.protocol.stream import Streamed
from hil.protocol.tasks import InferTask
from hil.runtime.errors import InvalidArgumentError
from hil.runtime.profiler import Profiler

_PROFILED_RUNS = 5
# XNNPACK reports its own operators in place of its partitions, under numbers that are not the model's.
INSIDE_DELEGATE = -1


def run(job: Job, progress: ProgressReporter) -> None:
    task = cast(InferTask, job.task)
    if not job.samples:
        raise InvalidArgumentError("The job has no input sample.")
    outputs: list[Outputs] = []
    invoke_ms: list[float] = []

    def send(one: Outputs) -> None:
        cast(StreamProgress, progress).reply(Streamed(one, 0.0))

    with LoadedModel(job, progress) as loaded:
        try:
            _run_samples(job, progress, loaded, send if task.one_by_one else outputs.append, invoke_ms)
            _time_more(job, progress, loaded, task.timed_runs, invoke_ms)
        finally:
            progress.report(outputs=tuple(outputs), invoke_ms=tuple(invoke_ms))
    library = engine_for(job)
    if task.profile and library and library.can_profile:
        progress.report(op_timings=time_ops(job, progress))


def _run_samples(
    job: Job, progress: ProgressReporter, loaded: LoadedModel, keep: Callable[[Outputs], None], invoke_ms: list[float]
) -> None:
    loaded.first_invoke(job.samples[0])
    keep(loaded.read())
    for sample in job.samples[1:]:
        resized = loaded.write(sample)
        progress.phase("invoke", job.first_invoke_timeout_s if resized else None)
        invoke_ms.append(loaded.timed_invoke())
        keep(loaded.read())
        if resized:  # TFLite may have applied the delegates again, with another result
            progress.report(placement=loaded.placement())


def _time_more(job: Job, progress: ProgressReporter, loaded: LoadedModel, runs: int, invoke_ms: list[float]) -> None:
    renew_at = 0.0
    for _ in range(runs):
        if monotonic() >= renew_at:
            progress.phase("invoke")
            renew_at = monotonic() + min(1.0, job.timeout_s / 10)
        loaded.write(job.samples[-1])
        invoke_ms.append(loaded.timed_invoke())


def time_ops(job: Job, progress: ProgressReporter) -> tuple[OpTiming, ...]:
    """On an interpreter of its own, since a profiler slows down the one that it watches."""
    profiler = Profiler()
    with LoadedModel(job, progress, report=False, profiler=profiler) as loaded:
        loaded.first_invoke(job.samples[0])
        profiler.clear()
        for _ in range(_PROFILED_RUNS):
            progress.phase("profile")
            loaded.write(job.samples[0])
            loaded.invoke()
        nodes = _model_nodes(loaded.interpreter)
    microseconds: Counter[tuple[int, int, str]] = Counter()
    for op, node, subgraph, duration_us in profiler.events():
        microseconds[subgraph, nodes.get((subgraph, node, op), INSIDE_DELEGATE), op] += duration_us
    return tuple(OpTiming(*key, total / _PROFILED_RUNS / 1000) for key, total in microseconds.items())


def _model_nodes(executor: AnyExecutor) -> dict[tuple[int, int, str], int]:
    """By subgraph, node and name as the profiler gives them. A partition goes by the first node that it replaces."""
    nodes = {}
    for subgraph in executor.graphs:
        plan = executor.ledger.plan(subgraph)
        nodes.update({(subgraph, node, executor.ledger.op_name(subgraph, node)): node for node in plan.cpu_nodes})
        nodes.update({(subgraph, each.node, each.kernel): min(each.replaced) for each in plan.partitions})
    return nodes
