"""Checks a new process's time to its first answer, without and with a graph cache, and its peak memory."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, cycle, pairwise
from statistics import median
from typing import Annotated, NamedTuple

from pydantic import Field

from hil.agent.tasks.stability.watch import OutputWatch
from hil.checks import (
    BoardCheck,
    Case,
    Change,
    Figure,
    HeldBoard,
    Observation,
    Picture,
    Recorded,
    Snapshot,
    Verdict,
)
from hil.checks.limits import (
    LimitResult,
    Positive,
    at_most,
    compare_intervals,
    interval_figures,
    judge_limits,
    with_interval_ends,
)
from hil.checks.stability.answers import RepeatabilityLimits, describe
from hil.checks.stability.output_faults import OutputSequence, fail_on_output_fault, is_random
from hil.checks.statistics import Interval, undisturbed
from hil.checks.timed import board_state, measurement_in, shaped_like_first
from hil.diagnosis.cause import Cause
from hil.drawing import svg
from hil.drawing.bars import BarRow, bars
from hil.protocol.evidence import Evidence
from hil.protocol.job import Job
from hil.protocol.startup import StartupMeasurement, StartupTask
from hil.protocol.timing import is_disturbed
from hil.text import count, milliseconds

_SAMPLES = 4
_OTHER_PHASES = ("start", "invoke", "close")  # These are no part of start-up. "start" is the start of Python.
_PHASE_NAMES = {"runtime": "load runtime", "load": "load model", "first-invoke": "first invoke"}
_COLOURS = (svg.FAINT, svg.BLUE, svg.ORANGE, svg.GREEN, svg.PURPLE, svg.RED, svg.INK)
_FIGURES = {
    "cold_ms": Figure("cold start", "ms", "lower", 0.2),
    "warm_ms": Figure("warm start", "ms", "lower", 0.2),
    "memory_mb": Figure("peak memory", "MB", "lower", 0.1),
}
_NO_MEMORY = LimitResult("memory", "memory was not collected", met=False, missed=False)
_MEMORY_SLACK_MB = 1.0  # Allocators and shared pages differ by this much from run to run.


class StartupExpectation(RepeatabilityLimits):
    max_cold_ms: Positive = None
    max_warm_ms: Positive = None
    max_memory_mb: Positive = None
    starts: Annotated[int, Field(ge=1, le=100)] = 3


class _TimedStart(NamedTuple):
    evidence: Evidence
    measurement: StartupMeasurement
    answered: OutputSequence | None = None


_ColdAndWarm = tuple[list[_TimedStart], list[_TimedStart]]


class Startup(BoardCheck[StartupExpectation, None, _ColdAndWarm]):
    name, expectation, timed, compares_outputs = "startup", StartupExpectation, True, True
    android_cannot = {"*": "times neither the loading of the runtime nor its phases. Use latency's max_startup_ms"}
    figures = with_interval_ends(_FIGURES)

    def job(self, expectation: StartupExpectation, case: Case) -> Job:
        base = replace(case.base_job, samples=shaped_like_first(case.base_job.samples)[:_SAMPLES])
        return expectation.timed_job(base, StartupTask())

    def measure(self, expectation: StartupExpectation, board: HeldBoard[None]) -> Observation[None, _ColdAndWarm]:
        """Run each start as a job of its own, so that each is checked against the case's `delegation`."""
        starts: dict[bool, list[_TimedStart]] = {True: [], False: []}
        samples = shaped_like_first(board.case.source_job.samples)[:_SAMPLES]
        for _ in range(expectation.starts):
            for cold in (True, False):
                seen = board.run(replace(board.job, task=StartupTask(cold)))
                measurement = measurement_in(seen, StartupMeasurement)
                starts[cold].append(
                    _TimedStart(seen.evidence, measurement, OutputSequence(board.case, seen.evidence.outputs, samples))
                )
                if measurement.cache is None:  # Without a graph cache, a warm start is the same as a cold one.
                    break
        return seen.with_measured((starts[True], starts[False] or starts[True]))

    def judge(self, expectation: StartupExpectation, seen: Observation[None, _ColdAndWarm]) -> Verdict:
        cold, warm = seen.measured
        found = {"cold_ms": _time(cold), "warm_ms": _time(warm)}
        if memory := _memory(cold, warm):
            found["memory_mb"] = memory
        summary = ", ".join(f"{_FIGURES[name].title} {_FIGURES[name].text(each.value)}" for name, each in found.items())
        wrong = () if is_random(seen.model) else _wrong_answers(expectation, cold, warm)
        if causes := (*wrong, *_cache_unused(warm)):
            verdict = Verdict("fail", causes[0].message, causes)
        else:
            verdict = _against_limits(expectation, found, summary, [*cold, *warm])
        verdict = fail_on_output_fault(verdict, *(each.answered for each in (cold if warm is cold else (*cold, *warm))))
        phases = {"cold": _phases(cold), "warm": _phases(warm)}
        cache = _cache_state(warm[-1].measurement)
        details = (
            *(
                f"{kind}: {', '.join(f'{name} {milliseconds(ms)}' for name, ms in each)}"
                for kind, each in phases.items()
            ),
            f"the median of {count(len(cold), 'start')} of each kind; graph cache: {cache}",
            *board_state(seen),
        )
        figures = {name: value for key, each in found.items() for name, value in interval_figures(key, each).items()}
        return replace(verdict, details=details, figures=figures, kept=phases)

    def compare(self, before: Snapshot, after: Snapshot) -> Change:
        slack = _MEMORY_SLACK_MB / max(before.figures.get("memory_mb", 0), 0.1)
        memory = replace(_FIGURES["memory_mb"], tolerance=_FIGURES["memory_mb"].tolerance + slack)
        return compare_intervals(_FIGURES | {"memory_mb": memory}, before.figures, after.figures)

    def pictures(self, result: Recorded) -> Iterator[Picture]:
        if result.verdict.kept:
            yield Picture("start-up", _plot(f"Start-up of {result.job.model.name}", result.stamp, result.verdict.kept))


CHECK = Startup()


def _time(starts: Sequence[_TimedStart]) -> Interval:
    """Span from the fastest start to the median, since noise only adds time.

    A limit is then met if the median meets it, and missed only if even the fastest start misses it.
    """
    middle = median(each.measurement.total_ms for each in starts)
    return Interval(
        min(undisturbed(each.measurement.total_ms, each.measurement.contention) for each in starts), middle, middle
    )


def _memory(*kinds: Sequence[_TimedStart]) -> Interval | None:
    """Return the peak memory in MB of the cold or the warm starts, whichever need more."""
    peaks = [[each.measurement.memory_kib for each in starts] for starts in kinds]
    known = [[kib * 1024 / 1e6 for kib in each if kib is not None] for each in peaks]
    larger = max(known, key=median) if all(known) else None
    return Interval(min(larger), median(larger), median(larger)) if larger else None


def _against_limits(
    expectation: StartupExpectation, found: Mapping[str, Interval], summary: str, starts: Sequence[_TimedStart]
) -> Verdict:
    limits = {
        name: at_most(figure, found[name], most) if name in found else _NO_MEMORY
        for name, figure in _FIGURES.items()
        if (most := getattr(expectation, f"max_{name}"))
    }
    disturbed = is_disturbed(median(each.measurement.contention or 0.0 for each in starts))
    if [name for name, limit in limits.items() if limit.missed] == ["memory_mb"]:
        remedy = "Delegates keep a copy of the weights. Try a shorter chain, a quantised model or a smaller input."
        return judge_limits(summary, list(limits.values()), disturbed, "too-much-memory", remedy)
    remedy = "The phases below show where the time goes."
    if starts[0].measurement.cache is None:
        remedy += " A graph cache spares a delegate its compiling: `allowed_cache_mode` for VX, `cache_dir` for QNN."
    return judge_limits(summary, list(limits.values()), disturbed, "too-slow", remedy)


def _wrong_answers(
    expectation: StartupExpectation, cold: Sequence[_TimedStart], warm: Sequence[_TimedStart]
) -> Iterator[Cause]:
    watch = OutputWatch()
    for kind, starts in (("cold", cold), ("warm", warm)):
        for number, start in enumerate(starts, 1):
            for first, now in zip(cold[0].evidence.outputs, start.evidence.outputs, strict=True):
                watch.compare("cache" if kind == "warm" else "reload", f"{kind} start {number}", first, now)
    if not (wrong := list(filter(expectation.forbids, watch.differences.values()))):
        return
    evidence = tuple(map(describe, wrong))
    if wrong[0].stage == "cache" and warm[0].measurement.cache:
        remedy = "Turn the cache off until the vendor mends this. A `hil bundle` of the `stability` check shows it."
        yield Cause(
            "cache-mismatch", f"A start from the graph cache answers differently: {evidence[0]}.", remedy, evidence
        )
    else:
        remedy = "If the delegate is known not to repeat itself exactly, `max_steps` and `max_rel` allow for it."
        yield Cause("output-drift", f"Two starts answer differently: {evidence[0]}.", remedy, evidence)


def _cache_unused(warm: Sequence[_TimedStart]) -> Iterator[Cause]:
    for evidence, measurement, _ in warm:
        if measurement.cache and (why := _why_unused(measurement)):
            remedy = (
                "Check the delegate's cache options and its log. VX caches only a graph of one partition, and QNN "
                "needs libQnnSystem.so."
            )
            said = tuple(line for line in evidence.log.splitlines() if "cach" in line.lower())[-3:]
            yield Cause("cache-unused", f"The warm start did not use the graph cache: {why}.", remedy, said)
            return


def _why_unused(measurement: StartupMeasurement) -> str | None:
    assert measurement.cache
    if not measurement.cache.files_before:
        return "the cold start wrote nothing to it"
    if measurement.cache.files_opened == 0:
        return "no file of it was opened"
    return "it was written anew" if (measurement.cache.files_written or 0) >= measurement.cache.files_before else None


def _cache_state(measurement: StartupMeasurement) -> str:
    if measurement.cache is None:
        return "no delegate has one turned on, so each start counts as both kinds"
    if measurement.cache.files_before and measurement.cache.files_opened is None:
        return "written; whether it was read was not collected"
    return _why_unused(measurement) or f"{count(measurement.cache.files_before, 'file')}, read by the warm start"


def _phases(starts: Sequence[_TimedStart]) -> list[tuple[str, float]]:
    """List the phases of the median start in their order, with their times."""
    middle = sorted(starts, key=lambda each: each.measurement.total_ms)[(len(starts) - 1) // 2]
    phases = ((name, ms) for name, ms in middle.evidence.phase_ms.items() if name not in _OTHER_PHASES)
    return [(_PHASE_NAMES.get(name, name.replace("delegate:", "apply ")), ms) for name, ms in phases]


def _plot(title: str, stamp: str, phases: Mapping[str, Sequence[tuple[str, float]]]) -> str:
    colours = dict(zip(dict.fromkeys(name for each in phases.values() for name, _ in each), cycle(_COLOURS)))
    rows = []
    for kind, each in phases.items():
        ends = list(accumulate((ms for _, ms in each), initial=0.0))
        parts = [(start, end, colours[name]) for (start, end), (name, _) in zip(pairwise(ends), each, strict=True)]
        rows.append(BarRow(f"{kind} start", parts, milliseconds(ends[-1])))
    return bars(title, stamp, colours.items(), rows, "ms")
