"""Run several models in a process each, taking turns alone and then all at once, for several rounds.

The job's own model stays in the job's process, which also tells the others when to run. All of them stay loaded
throughout, so that the two timings of a model differ only in whether the others are at work.
"""

import json
import math
import mmap
import os
import select
import signal
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn, Optional, cast

from hil.agent.tasks import ProgressReporter
from hil.agent.tasks.loaded import LoadedModel
from hil.agent.tasks.meter import CpuTimes, Meter, contention
from hil.agent.tasks.stability.watch import OutputWatch
from hil.protocol.codec import decode, encode
from hil.protocol.contention import ContentionMeasurement, ContentionTask, ModelRuns
from hil.protocol.files import Outputs
from hil.protocol.job import Job
from hil.runtime.errors import TfLiteError

_ROUNDS = 6
_KEPT_PER_TURN = 300
_SPANS_KEPT = 150
_LEAD_S = 0.02  # for every process to hear of a turn, and for the idle threads of the one before to stop spinning


def run(job: Job, progress: ProgressReporter) -> None:
    task = cast(ContentionTask, job.task)
    shared = _SharedCounters(len(task.paces))
    # They are forked before this process loads a delegate or starts a thread.
    others = [_CompanionProcess(job, index, shared, progress.cache_dir) for index in range(1, len(task.paces))]
    slowest_hz = min((pace.rate_hz for pace in task.paces if pace.rate_hz), default=math.inf)
    turn_timeout_s = job.timeout_s + task.duration_s / _ROUNDS + (task.runs / _ROUNDS + 2) / slowest_hz
    with LoadedModel(job, progress) as loaded:
        own = _ModelRunner(loaded, job, 0, shared, progress)
        for other in others:
            progress.phase(f"load:{other.name}", job.timeout_s + job.first_invoke_timeout_s)
            other.ask("load")
            other.answer()
        for number in range(1, _ROUNDS + 1):
            progress.phase("invoke", turn_timeout_s)
            own.alone()
            for other in others:
                progress.phase(f"invoke:{other.name}", turn_timeout_s)
                other.ask("alone")
                other.answer()
            progress.phase("together", turn_timeout_s)
            start = time.monotonic() + _LEAD_S
            for other in others:
                other.ask("together", number, start)
            own.together(number, start, lambda: any(other.has_answered() for other in others))
            for other in others:
                other.answer()
        progress.phase("close")
        models = (own.result(), *(other.finish() for other in others))
        progress.report(measurement=ContentionMeasurement(models))


class _SharedCounters:
    """Two numbers for each process, in memory that they all see."""

    def __init__(self, processes: int) -> None:
        numbers = memoryview(mmap.mmap(-1, 2 * 4 * processes)).cast("I")
        self.edges = numbers[:processes]  # counts each start and each end of an invoke, so it is odd during one
        self.rounds_done = numbers[processes:]


class _ModelRunner:
    """One model, in its own process."""

    def __init__(
        self, loaded: LoadedModel, job: Job, index: int, shared: _SharedCounters, progress: ProgressReporter
    ) -> None:
        self._loaded, self._job, self._index, self._shared = loaded, job, index, shared
        task = cast(ContentionTask, job.task)
        self._pace, self._runs, self._turn_s = task.paces[index], task.runs / _ROUNDS, task.duration_s / _ROUNDS
        self._first: list[Outputs] = []
        for sample in job.samples:
            loaded.write(sample)
            loaded.invoke() if self._first else loaded.first_invoke()
            progress.phase("invoke")
            self._first.append(loaded.read())
        self._watch = OutputWatch()
        self._alone_ms: list[float] = []
        self._together_ms: list[float] = []
        self._readings: list[CpuTimes] = []
        self._spans: list[tuple[float, float]] = []
        self._invokes = self._invokes_together = self._overlapped = 0
        self._together_s = 0.0

    def alone(self) -> None:
        meter = Meter()
        self._alone_ms += _thinned(self._turn(time.monotonic() + _LEAD_S, False, lambda: True))
        self._readings.append(meter.read())

    def together(self, number: int, start: float, has_to_stop: Callable[[], bool] = bool) -> None:
        """It goes on until the slowest has had its runs, or that one would end the round alone."""

        def all_are_done() -> bool:
            self._shared.rounds_done[self._index] = number
            return min(self._shared.rounds_done) == number or has_to_stop()

        self._spans = self._turn(start, True, all_are_done)
        self._together_ms += _thinned(self._spans)
        self._invokes_together += len(self._spans)
        self._together_s += time.monotonic() - start

    def result(self) -> ModelRuns:
        return ModelRuns(
            self._job.model.name,
            self._loaded.placement(),
            tuple(self._alone_ms),
            tuple(self._together_ms),
            self._overlapped / self._invokes_together,
            self._invokes_together / self._together_s,
            tuple(self._spans[:_SPANS_KEPT]),
            contention(self._readings),
            tuple(self._watch.differences.values()),
        )

    def _turn(self, start: float, together: bool, may_stop: Callable[[], bool]) -> list[tuple[float, float]]:
        """When each invoke began and ended, in milliseconds from `start`."""
        spans: list[tuple[float, float]] = []
        due = start
        while True:
            if (early_s := due - time.monotonic()) > 0:
                time.sleep(early_s)
            if len(spans) >= self._runs and time.monotonic() - start >= self._turn_s and may_stop():
                return spans
            began, ended = self._invoke(together)
            spans.append(((began - start) * 1000, (ended - start) * 1000))
            if self._pace.rate_hz:
                due = max(due + 1 / self._pace.rate_hz, ended)  # a late frame is not made up for with a burst

    def _invoke(self, together: bool) -> tuple[float, float]:
        sample, edges = self._invokes % len(self._first), self._shared.edges
        self._invokes += 1
        self._loaded.write(self._job.samples[sample])
        before = edges.tolist()
        edges[self._index] += 1
        began = time.monotonic()
        self._loaded.invoke()
        ended = time.monotonic()
        edges[self._index] += 1
        others = (pair for index, pair in enumerate(zip(before, edges)) if index != self._index)
        self._overlapped += any(then % 2 or then != now for then, now in others)
        if self._pace.repeatable:
            where = f"run {self._invokes} of {self._job.model.name}"
            self._watch.compare("together" if together else "soak", where, self._first[sample], self._loaded.read())
        return began, ended


def _thinned(spans: list[tuple[float, float]]) -> list[float]:
    """Timings of like length are merged into their mean. Picking every nth would miss or inflate the rare long ones."""
    timings = [ended - began for began, ended in spans]
    by_length, kept = sorted(range(len(timings)), key=timings.__getitem__), min(len(timings), _KEPT_PER_TURN)
    # A timing on the border of two groups counts in part for each, so that all groups weigh the same.
    merged, size = [], len(timings) / kept
    for start, end in ((number * size, (number + 1) * size) for number in range(kept)):
        group = range(int(start), min(math.ceil(end), len(timings)))
        total = sum(timings[by_length[at]] * (min(at + 1, end) - max(at, start)) for at in group)
        merged.append((by_length[group[len(group) // 2]], total / size))
    return [taken_ms for _, taken_ms in sorted(merged)]


class _CompanionProcess:
    """A companion's process, as the job's sees it. They exchange lines of JSON, one answer for each request."""

    def __init__(self, job: Job, index: int, shared: _SharedCounters, cache_dir: str) -> None:
        companion = job.companions[index - 1]
        self.name = companion.model.name
        requests, answers = os.pipe(), os.pipe()
        self._pid = os.fork()
        if self._pid == 0:
            _serve(replace(job, signature=None, **vars(companion)), index, shared, cache_dir, requests[0], answers[1])
        os.close(answers[1])  # the other end of the requests stays open here, so that asking a dead one cannot fail
        self._requests, self._answers = requests[1], os.fdopen(answers[0], "rb")

    def ask(self, *request: object) -> None:
        os.write(self._requests, json.dumps(request).encode() + b"\n")

    def has_answered(self) -> bool:
        return bool(select.select([self._answers], [], [], 0)[0])

    def answer(self) -> Any:
        if not (line := self._answers.readline()):
            status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
            ending = f"died of {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"
            raise TfLiteError(f"The process of {self.name}, from `with`, {ending}.")
        value, error = json.loads(line)
        if error:
            raise TfLiteError(f"In {self.name}, from `with`: {error}")
        return value

    def finish(self) -> ModelRuns:
        self.ask("finish")
        return decode(ModelRuns, self.answer())


class _SilentProgress:
    """A companion's progress. The job's own process keeps the deadlines."""

    def __init__(self, cache_dir: str) -> None:
        self.cache_dir = cache_dir

    def phase(self, name: str, timeout_s: Optional[float] = None) -> None:
        pass

    def report(self, **evidence: Any) -> None:
        pass


def _serve(job: Job, index: int, shared: _SharedCounters, cache_dir: str, requests: int, answers: int) -> NoReturn:
    asked, answering, progress = os.fdopen(requests, "rb"), os.fdopen(answers, "w", 1), _SilentProgress(cache_dir)

    def answer(value: object = None, error: str = "") -> None:
        print(json.dumps([value, error]), file=answering)

    try:
        asked.readline()
        with LoadedModel(job, progress) as loaded:
            runner = _ModelRunner(loaded, job, index, shared, progress)
            answer()
            while (request := json.loads(asked.readline()))[0] != "finish":
                runner.together(*request[1:]) if request[0] == "together" else runner.alone()
                answer()
            result = runner.result()
        answer(encode(result))
    except BaseException as error:
        answer(error=str(error) or type(error).__name__)
    finally:
        os._exit(0)
