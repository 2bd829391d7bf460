"""A job's task as a series of runs of benchmark_model, each a fresh process."""

import math
from collections.abc import Sequence
from dataclasses import replace

from hil.lab.drivers.android.survey import Conditions
from hil.lab.drivers.android.tool import BenchmarkTool, RunLength
from hil.model import Model
from hil.protocol.evidence import DelegateOutcome, Evidence
from hil.protocol.fatal_phrases import FATAL_PHRASES
from hil.protocol.files import Sample
from hil.protocol.job import DelegateSpec, Job
from hil.protocol.tasks import InferTask
from hil.protocol.timing import (
    LatencyMeasurement,
    LatencyTask,
    ThreadRound,
    ThreadScalingMeasurement,
    ThreadScalingTask,
)

_LATENCY_PROCESSES = 8  # each gives one median
_MIN_RUNS = 3


class _JobEnded(Exception):
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence


def perform(tool: BenchmarkTool, job: Job, model: Model, conditions: Conditions) -> Evidence:
    """An optional delegate that fails is dropped, and the task begun again."""
    dropped: dict[str, DelegateOutcome] = {}
    logs = ""
    while True:
        chain = tuple(spec for spec in job.delegates if spec.name not in dropped)
        try:
            evidence = _perform(tool, replace(job, delegates=chain), model, conditions)
        except _JobEnded as ended:
            evidence = ended.evidence
        optional = {spec.name for spec in chain if spec.optional and evidence.status == "failed"}
        failed = [each for each in evidence.delegates if each.state in ("failed", "not-created")]
        logs += evidence.log
        if not failed or failed[0].name not in optional:
            outcomes = {each.name: each for each in evidence.delegates} | dropped
            in_order = tuple(outcomes[spec.name] for spec in job.delegates if spec.name in outcomes)
            return replace(evidence, delegates=in_order, log=logs)
        dropped[failed[0].name] = replace(failed[0], state="dropped")


def _perform(tool: BenchmarkTool, job: Job, model: Model, conditions: Conditions) -> Evidence:
    if isinstance(job.task, LatencyTask):
        return _latency(tool, job, model, job.task, conditions)
    if isinstance(job.task, ThreadScalingTask):
        return _thread_scaling(tool, job, model, job.task, conditions)
    assert isinstance(job.task, InferTask)
    # The output file is of the last invoke, and a second invoke would have moved a stateful model on.
    repeats = RunLength(0 if model.is_stateful else max(1, math.ceil(job.task.timed_runs / len(job.samples))))
    runs = [_run_or_end(tool, job, model, sample, repeats) for sample in job.samples]
    return replace(_combined(runs), outputs=tuple(run.outputs[0] for run in runs))


def _latency(tool: BenchmarkTool, job: Job, model: Model, task: LatencyTask, conditions: Conditions) -> Evidence:
    repeats = RunLength(max(_MIN_RUNS, math.ceil(task.runs / _LATENCY_PROCESSES)), task.duration_s / _LATENCY_PROCESSES)
    workload = task.cpu_workload
    on_cpu = replace(job, delegates=(DelegateSpec("xnnpack", "xnnpack"),))
    on_cpu = replace(on_cpu, model=workload.model, samples=workload.samples) if workload else on_cpu
    cpu_model = Model.from_bytes(workload.model.read(), workload.model.name) if workload else model
    runs, cpu_runs = [], []
    for _ in range(_LATENCY_PROCESSES):
        runs.append(_run_or_end(tool, job, model, job.samples[0], repeats))
        if task.compare_with_cpu:
            cpu_runs.append(_run_or_end(tool, on_cpu, cpu_model, on_cpu.samples[0], repeats))
    evidence = _combined(runs)
    measurement = LatencyMeasurement(
        samples_ms=evidence.invoke_ms,
        startup_ms=evidence.phase_ms["load"],
        first_invoke_ms=evidence.phase_ms["first-invoke"],
        cpu_samples_ms=tuple(run.invoke_ms[0] for run in cpu_runs),
        mixed_cores=conditions.mixed_cores,
        of_medians=True,
    )
    return replace(evidence, measurement=measurement)


def _thread_scaling(
    tool: BenchmarkTool, job: Job, model: Model, task: ThreadScalingTask, conditions: Conditions
) -> Evidence:
    cores = len(conditions.state.cores) or 1
    counts = [count for count in task.threads if count <= cores]
    repeats = RunLength(_MIN_RUNS, task.round_s)
    evidence = _run_or_end(tool, replace(job, threads=max(counts, default=1)), model, job.samples[0], repeats)
    rounds = []
    for number in range(task.rounds if len(counts) > 1 else 0):
        for count in counts[::-1] if number % 2 else counts:  # cancels a device that is steadily heating up
            run = _run_or_end(tool, replace(job, threads=count), model, job.samples[0], repeats)
            rounds.append(ThreadRound(number, count, run.invoke_ms[0]))
    return replace(evidence, measurement=ThreadScalingMeasurement(tuple(rounds), cores, conditions.mixed_cores))


def _run_or_end(tool: BenchmarkTool, job: Job, model: Model, sample: Sample, repeats: RunLength) -> Evidence:
    evidence = tool.run(job, model, sample, repeats)
    if evidence.status == "ok" and repeats.runs and not evidence.invoke_ms:
        evidence = replace(evidence, status="failed", error="benchmark_model timed no invoke")
    if evidence.status != "ok":
        raise _JobEnded(evidence)
    return evidence


def _combined(runs: Sequence[Evidence]) -> Evidence:
    """The first run's evidence. Each process delegates afresh, and one that fell back must not hide behind it."""
    first = runs[0]
    for run in runs:
        if run.placement != first.placement:
            raise _JobEnded(replace(run, status="failed", error="the delegates took other nodes than in the first run"))
    later = dict.fromkeys(line for run in runs[1:] for line in run.log.splitlines(True) if _is_a_warning(line))
    log = first.log + "".join(line for line in later if line not in first.log)
    return replace(first, invoke_ms=tuple(ms for run in runs for ms in run.invoke_ms), log=log)


def _is_a_warning(line: str) -> bool:
    return line.startswith(("W", "E")) or any(phrase in line.lower() for phrase in FATAL_PHRASES)
