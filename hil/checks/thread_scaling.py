"""Checks that more threads make the model faster.

Timings are trusted only from rounds in which the job had the cores to itself. Whether the threads were used at all is
judged from how many were started and the CPU time that they took, which are reliable on a busy machine too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median
from typing import Annotated, NamedTuple

from pydantic import Field, field_validator

from hil.checks import BoardCheck, Case, Figure, Observation, Picture, Recorded
from hil.checks.statistics import Interval, quantile_interval
from hil.checks.timed import TimingConditions, board_state, measurement_in, percent_if_collected
from hil.checks.verdict import Verdict
from hil.diagnosis.cause import Cause
from hil.drawing import svg
from hil.drawing.chart import Chart, ticks
from hil.protocol.job import Job
from hil.protocol.timing import MIN_VALUES, ThreadRound, ThreadScalingMeasurement, ThreadScalingTask, is_disturbed
from hil.text import count, table

_IDLE_WORKERS = 0.01  # Worker threads with less than this share of the CPU time did no work.
_NO_GAIN = 0.1  # A smaller rise in the workers' share of the CPU time is none. A second busy thread adds 0.5.


class ThreadScalingExpectation(TimingConditions):
    threads: Annotated[tuple[Annotated[int, Field(ge=1, le=1024)], ...], Field(max_length=16)] = (1, 2)
    min_speedup: Annotated[float, Field(gt=0)] = 1.1  # This compares the most threads with the fewest.
    rounds: Annotated[int, Field(ge=MIN_VALUES, le=1000)] = ThreadScalingTask.rounds

    @field_validator("threads")
    @classmethod
    def _two_counts(cls, threads: tuple[int, ...]) -> tuple[int, ...]:
        if len(set(threads)) < 2:
            raise ValueError("give at least two different thread counts, such as [1, 2]")
        return tuple(sorted(set(threads)))


class _RoundPair(NamedTuple):
    """One round's timings with the fewest threads and with the most."""

    few: ThreadRound
    many: ThreadRound

    @property
    def speedup(self) -> float:
        return self.few.median_ms / max(self.many.median_ms, 1e-6)

    @property
    def quiet(self) -> bool:
        return not any(is_disturbed(one.contention) for one in self)


class ThreadScaling(BoardCheck[ThreadScalingExpectation]):
    name, expectation = "thread_scaling", ThreadScalingExpectation
    figures = dict.fromkeys(("speedup", "speedup_low", "speedup_high", "cpu_over_wall"), Figure())

    def job(self, expectation: ThreadScalingExpectation, case: Case) -> Job:
        base = case.base_job
        task = ThreadScalingTask(expectation.threads, expectation.rounds, min_speedup=expectation.min_speedup)
        return expectation.timed_job(replace(base, samples=base.samples[:1]), task)

    def judge(self, expectation: ThreadScalingExpectation, seen: Observation) -> Verdict:
        measurement = measurement_in(seen, ThreadScalingMeasurement)
        few, many = expectation.threads[0], expectation.threads[-1]
        details = (*_table(measurement.rounds), *board_state(seen, measurement.mixed_cores))
        if many > measurement.usable_cores:
            summary = f"too few cores: {many} threads were asked for, and the job can use {measurement.usable_cores:g}"
            return Verdict("inconclusive", summary, details=details)
        by_key = {(one.round, one.threads): one for one in measurement.rounds}
        pairs = [
            _RoundPair(by_key[n, few], one)
            for (n, threads), one in by_key.items()
            if threads == many and (n, few) in by_key
        ]
        if not pairs:
            return Verdict("inconclusive", f"no round timed both {few} and {many} threads", details=details)
        quiet = [pair for pair in pairs if pair.quiet]
        counted = quiet if len(quiet) >= MIN_VALUES else pairs
        speedup = quantile_interval([pair.speedup for pair in counted])
        figures = {"speedup": speedup.value, "speedup_low": speedup.low, "speedup_high": speedup.high}
        found = f"{speedup.value:.2f}x from {few} to {many} threads (95%: {speedup.low:.2f} to {speedup.high:.2f})"
        if (cpu_over_wall := _median_of([pair.many.cpu_over_wall for pair in counted])) is not None:
            figures["cpu_over_wall"] = cpu_over_wall
            found += f", CPU/wall {cpu_over_wall:.2f}"
        return replace(_decide(expectation, seen.job, pairs, speedup, found), details=details, figures=figures)

    def pictures(self, result: Recorded) -> Iterator[Picture]:
        if isinstance(taken := result.evidence.measurement, ThreadScalingMeasurement) and taken.rounds:
            yield Picture("thread scaling", _plot(f"Thread scaling of {result.job.model.name}", result.stamp, taken))


CHECK = ThreadScaling()


def _decide(
    expectation: ThreadScalingExpectation, job: Job, pairs: Sequence[_RoundPair], speedup: Interval, found: str
) -> Verdict:
    wanted = expectation.min_speedup
    if sign := _sign_of_ignored_threads(pairs):
        return Verdict("fail", f"threads are ignored: {found}", (_ignored_cause(sign, found, job),))
    quiet = [pair for pair in pairs if pair.quiet]
    if len(quiet) < MIN_VALUES:
        return Verdict("inconclusive", f"too noisy: only {len(quiet)} of {count(len(pairs), 'round')} ran undisturbed")
    if speedup.low >= wanted:
        return Verdict("pass", found)
    # A failure needs stronger evidence: 99% confidence, after subtracting the time spent waiting for a core.
    generous = [pair.speedup / (1 - (pair.many.contention or 0.0)) for pair in quiet]
    if quantile_interval(generous, confidence=0.99).high < wanted:
        return Verdict("fail", f"{found}; expected at least {wanted:g}x", (_poor_scaling_cause(found, wanted),))
    return Verdict("inconclusive", f"too noisy to tell from {wanted:g}x: {found}")


def _sign_of_ignored_threads(pairs: Sequence[_RoundPair]) -> str | None:
    gains, shares, extra_threads = [], [], []
    for few, many in pairs:
        if few.worker_share is None or many.worker_share is None:
            return None
        gains.append(many.worker_share - few.worker_share)
        shares.append(many.worker_share)
        extra_threads.append((many.threads_started or 0) - (few.threads_started or 0))
    few, many = pairs[0]
    if max(extra_threads) <= 0 and median(gains) < _NO_GAIN:
        started = count(many.threads_started or 0, "worker")
        return f"Asking for {many.threads} threads started {started}, no more than asking for {few.threads}."
    if max(shares) < _IDLE_WORKERS:
        return f"Asking for {many.threads} threads started workers, but the calling thread did all the work."
    return None


def _ignored_cause(sign: str, found: str, job: Job) -> Cause:
    fixed = [delegate.name for delegate in job.delegates if "num_threads" in delegate.options]
    remedy = (
        f"Remove the num_threads option of {fixed[0]}, which overrides the thread count."
        if fixed
        else "Give the thread count when the interpreter and its delegates are created: XNNPACK sizes its pool then, "
        "and a later setting never reaches it. A model that runs on an accelerator, or has only small or "
        "single-threaded ops, cannot use threads: drop this check for it."
    )
    return Cause("threads-ignored", sign, remedy, (found,))


def _poor_scaling_cause(found: str, wanted: float) -> Cause:
    return Cause(
        "poor-scaling",
        f"More threads gave less than {wanted:g}x on a quiet machine.",
        "Look for ops that stay on one thread or on an accelerator, or a model too small to split. Pin the job to "
        "cores of one size with `cores:`, or lower min_speedup.",
        (found,),
    )


def _median_of(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if known else None


def _table(rounds: Sequence[ThreadRound]) -> list[str]:
    rows = [("threads", "median ms", "CPU/wall", "workers started", "waiting for a core")]
    for threads in sorted({one.threads for one in rounds}):
        own = [one for one in rounds if one.threads == threads]
        medians = (_median_of([one.cpu_over_wall for one in own]), _median_of([one.threads_started for one in own]))
        cpu, started = ("not collected" if value is None else f"{value:.3g}" for value in medians)
        waiting = percent_if_collected(_median_of([one.contention for one in own]))
        rows.append((str(threads), f"{median(one.median_ms for one in own):.3f}", cpu, started, waiting))
    return table(rows) if rounds else []


def _plot(title: str, stamp: str, measured: ThreadScalingMeasurement) -> str:
    counts = sorted({one.threads for one in measured.rounds})
    medians = [(n, median(one.median_ms for one in measured.rounds if one.threads == n)) for n in counts]
    ideal = [(n, medians[0][1] * counts[0] / n) for n in counts]
    chart = Chart("threads", counts, "ms for one invoke", ticks(max(one.median_ms for one in measured.rounds)))
    parts = [
        chart.line(ideal, svg.FAINT, 'stroke-dasharray="6 4"'),
        chart.dots(((one.threads, one.median_ms) for one in measured.rounds), svg.ORANGE, 7),
        chart.line(medians, svg.BLUE),
    ]
    legend = [("one round", svg.ORANGE), ("median", svg.BLUE), ("perfect scaling", svg.FAINT)]
    return chart.document(title, stamp, legend, parts)
