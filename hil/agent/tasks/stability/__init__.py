"""Run a model for long, under load, from cold and warm caches, over many reloads and beside other models."""

import os
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from typing import Any, cast

from hil.agent.background import in_background
from hil.agent.tasks import ProgressReporter
from hil.agent.tasks.graph_cache import cached_in, empty_folder, has_cache
from hil.agent.tasks.loaded import LoadedModel
from hil.agent.tasks.stability.process import is_runaway, keep_a_core_busy, settled_usage
from hil.agent.tasks.stability.soak import Soak
from hil.agent.tasks.stability.watch import OutputWatch
from hil.protocol.files import Outputs, Sample
from hil.protocol.job import Job
from hil.protocol.stability import ResourceUsage, StabilityMeasurement, StabilityTask, Stage

_PASSES_UNDER_LOAD = 10
_PASSES_TOGETHER = 3


def run(job: Job, progress: ProgressReporter) -> None:
    trial = _StabilityRun(job, progress)
    if trial.soak():
        if has_cache(job.delegates):
            trial.cold_and_warm()
        if trial.task.reloads:
            trial.reload()
        if trial.task.others:
            trial.together()
    trial.report()


class _StabilityRun:
    """Reports as it goes, so that a crash is known to have come on, say, the second load."""

    def __init__(self, job: Job, progress: ProgressReporter) -> None:
        self.task = cast(StabilityTask, job.task)
        self._job, self._progress = job, progress
        self._scratch = os.path.join(progress.cache_dir, "stability")
        self._watch = OutputWatch()
        self._first: list[Outputs] = []
        self._taken = StabilityMeasurement(runs=0)

    def report(self, **fields: Any) -> None:
        self._taken = replace(self._taken, differences=tuple(self._watch.differences.values()), **fields)
        self._progress.report(measurement=self._taken)

    def soak(self) -> bool:
        """False when the process leaks too fast to go on."""
        self._begin("soak")
        with self._load(self._job) as loaded:
            self._first = self._answers(loaded, self._job.samples)
            soak = Soak(loaded, self._job.samples, self._first, self.task, self._watch, self._progress)
            soak.run()
            self.report(runs=soak.runs, windows=tuple(soak.windows), responds=soak.freeze_watch.responds)
            if self.task.cpu_load and not soak.ran_away:
                self._begin("cpu-load")
                with in_background(keep_a_core_busy, len(os.sched_getaffinity(0))):
                    for _ in range(
                        max(2 * len(self._first), min(_PASSES_UNDER_LOAD * len(self._first), soak.runs // 5))
                    ):
                        soak.step("cpu-load")
            self.report(freeze=soak.freeze_watch.freeze)
        return not soak.ran_away

    def cold_and_warm(self) -> None:
        """The first answers came from the cache as it was found, so all three are compared."""
        self._begin("cache")
        start_ms = []
        with empty_folder(self._scratch) as folder:
            job = replace(self._job, delegates=cached_in(self._job.delegates, folder, "graph"))
            for where in ("a start with an empty cache", "a start from a newly written cache"):
                began = time.perf_counter()
                with self._load(job) as loaded:
                    answers = self._answers(loaded, job.samples[:1])
                    start_ms.append((time.perf_counter() - began) * 1000)
                    answers += [self._answer(loaded, sample) for sample in job.samples[1:]]
                self._compare("cache", where, self._first, answers)
        self.report(cold_start_ms=start_ms[0], warm_start_ms=start_ms[1])

    def reload(self) -> None:
        self._begin("reload")
        # Starting from the other end exposes an interpreter that only ever gives its first answer.
        order = slice(None, None, 1 if self.task.stateful else -1)
        usages: list[ResourceUsage] = []
        while len(usages) < self.task.reloads:
            with self._load(self._job) as loaded:
                answers = self._answers(loaded, self._job.samples[order])
            self._compare("reload", f"reload {len(usages) + 1}", self._first[order], answers)
            del answers
            usages.append(settled_usage(len(usages) + 1))
            if len(usages) >= StabilityTask.reloads and is_runaway(usages[0], usages[-1]):
                break
        self.report(reloads=tuple(usages))

    def together(self) -> None:
        """Each model is given the same sequence alone and in company, so a model with state needs no exception."""
        with empty_folder(self._scratch) as folder:
            jobs = [self._job, *self._others(folder)]
            sequences = [job.samples * _PASSES_TOGETHER for job in jobs]
            alone = []
            for job, sequence in zip(jobs, sequences):
                with self._load(job) as loaded:
                    alone.append(self._answers(loaded, sequence))
            self._begin("together")
            with ExitStack() as stack:
                company = [stack.enter_context(self._load(job)) for job in jobs]
                answers = [self._answers(loaded, sequence[:1]) for loaded, sequence in zip(company, sequences)]
                self._note_not_delegated(jobs[1:], company[1:])
                for turn in range(1, max(map(len, sequences))):
                    for loaded, sequence, given in zip(company, sequences, answers):
                        given += [self._answer(loaded, sample) for sample in sequence[turn : turn + 1]]
        for job, expected, given in zip(jobs, alone, answers):
            self._compare("together", f"a run of {job.model.name or 'the model'}", expected, given)

    def _note_not_delegated(self, jobs: Sequence[Job], company: Sequence[LoadedModel]) -> None:
        if self._job.delegates and not (first := self._job.delegates[0]).optional:
            taken = [loaded.placement().nodes_taken().get(first.name) for loaded in company]
            self.report(not_delegated=tuple(job.model.name for job, nodes in zip(jobs, taken) if not nodes))

    def _others(self, cache_folder: str) -> list[Job]:
        """They get the same chain, but for what belongs to the job's own model."""
        chain = tuple(replace(delegate, exclude_nodes=()) for delegate in self._job.delegates)
        return [
            replace(
                self._job,
                model=other.model,
                samples=other.samples,
                signature=None,
                delegates=cached_in(chain, cache_folder, other.model.sha256),
            )
            for other in self.task.others
        ]

    def _begin(self, stage: Stage) -> None:
        self.report(stages=(*self._taken.stages, stage))

    def _load(self, job: Job) -> "AbstractContextManager[LoadedModel]":
        self.report(loads=self._taken.loads + 1)
        chain = None if job.samples is self._job.samples else job.delegates  # `delegation` is not about the others
        return LoadedModel(job, self._progress, delegates=chain, report=self._taken.loads == 1)

    def _answers(self, loaded: LoadedModel, samples: Sequence[Sample]) -> list[Outputs]:
        """Of a fresh interpreter."""
        loaded.first_invoke(samples[0])
        return [loaded.read(), *(self._answer(loaded, sample) for sample in samples[1:])]

    def _answer(self, loaded: LoadedModel, sample: Sample) -> Outputs:
        self._progress.phase("invoke")
        loaded.write(sample)
        loaded.invoke()
        return loaded.read()

    def _compare(self, stage: Stage, where: str, expected: Sequence[Outputs], given: Sequence[Outputs]) -> None:
        if not self.task.random:
            for first, now in zip(expected, given):
                self._watch.compare(stage, where, first, now)
