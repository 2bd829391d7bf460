"""Checks that the model is as fast as it should be.

Noise only ever adds time. So a limit that is met on a busy machine is met, whereas a missed limit fails only if the
noise cannot explain the miss.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from statistics import median
from typing import Annotated

from pydantic import Field

from hil.checks import BoardCheck, Case, Change, Figure, Observation, Picture, Recorded, Snapshot
from hil.checks.latency.change import described_change
from hil.checks.limits import LimitResult, Positive
from hil.checks.placement import cpu_delegates
from hil.checks.statistics import CROWDING, Interval, quantile, quantile_interval, series_interval, undisturbed
from hil.checks.timed import TimingConditions, board_state, measurement_in, percent_if_collected
from hil.checks.verdict import Figures, Verdict
from hil.diagnosis.cause import Cause
from hil.drawing import svg
from hil.drawing.chart import Chart, ticks
from hil.protocol.job import Job
from hil.protocol.placement import Placement
from hil.protocol.timing import MIN_VALUES, LatencyMeasurement, LatencyTask, Workload, is_disturbed
from hil.text import count, milliseconds

# Start-up and the first invoke are timed only once, so this factor stands in for their interval.
_SINGLE_READING_MARGIN = 1.25
# With no limit set, a median above its interval's low end by more than this factor is too noisy to keep.
_WIDEST_INTERVAL = 1.1
_NO_PERCENTILES = "gives no single timings, and so no percentiles. Use max_median_ms"
_SPEEDUP = "speed-up over the CPU"
# The `calm` figures come from the timings during which no sibling hardware thread shared the core.
_OTHER_FIGURES = """median_low_ms median_high_ms p2_ms p2_high_ms p10_ms p95_ms p99_ms calm_ms calm_low_ms calm_high_ms
    startup_ms first_invoke_ms speedup_over_cpu contention cpu_over_wall cpu_loop_ms cpu_hash_ms"""
_MOST_DOTS = 600


class LatencyExpectation(TimingConditions):
    max_median_ms: Positive = None
    max_p95_ms: Positive = None
    max_p99_ms: Positive = None
    max_startup_ms: Positive = None
    max_first_invoke_ms: Positive = None
    min_speedup_over_cpu: Positive = None
    runs: Annotated[int, Field(ge=MIN_VALUES, le=1_000_000)] = LatencyTask.runs
    duration_s: Annotated[float, Field(ge=0, le=3600)] = LatencyTask.duration_s


class Latency(BoardCheck[LatencyExpectation]):
    name, expectation, timed, times_invokes = "latency", LatencyExpectation, True, True
    android_cannot = dict.fromkeys(("max_p95_ms", "max_p99_ms"), _NO_PERCENTILES)
    figures = {"median_ms": Figure("latency", "ms", "lower")} | dict.fromkeys(_OTHER_FIGURES.split(), Figure())

    def job(self, expectation: LatencyExpectation, case: Case) -> Job:
        base, source = case.base_job, case.source_job
        compare = expectation.min_speedup_over_cpu is not None
        # The CPU cannot run a compiled model, so it runs the source model.
        cpu_workload = Workload(source.model, source.samples[:1]) if compare and case.source is not case.model else None
        task = LatencyTask(expectation.runs, compare, expectation.duration_s, cpu_workload)
        return expectation.timed_job(replace(base, samples=base.samples[:1]), task)

    def judge(self, expectation: LatencyExpectation, seen: Observation) -> Verdict:
        measurement = measurement_in(seen, LatencyMeasurement)
        state = board_state(seen, measurement.mixed_cores)
        if not measurement.samples_ms or (expectation.min_speedup_over_cpu and not measurement.cpu_samples_ms):
            return Verdict("inconclusive", "the timings were not collected", details=state)
        if measurement.of_medians and (expectation.max_p95_ms or expectation.max_p99_ms):
            cause = Cause("unsupported", "This board gives no single timings.", "Remove max_p95_ms and max_p99_ms.")
            return Verdict("fail", "p95 and p99 were not collected", (cause,), state)
        figures = _figures(measurement) | _cpu_probe(measurement, seen)
        comparisons = list(_limit_results(expectation, measurement))
        waiting = percent_if_collected(measurement.contention)
        details = (
            *(comparison.text for comparison in comparisons),
            f"start-up {measurement.startup_ms:.1f} ms, first invoke {measurement.first_invoke_ms:.1f} ms",
            f"{count(len(measurement.samples_ms), 'timing')}; waiting for a core: {waiting}",
            *(() if measurement.unshared_ms is None else (_shared_core(measurement.unshared_ms),)),
            *state,
        )
        return replace(_decide(comparisons, measurement, figures, seen), details=details, figures=figures)

    def compare(self, before: Snapshot, after: Snapshot) -> Change:
        return described_change(before.figures, after.figures)

    def cell(self, figures: Figures) -> str:
        return milliseconds(figures["median_ms"]) if "median_ms" in figures else ""

    def pictures(self, result: Recorded) -> Iterator[Picture]:
        if isinstance(measurement := result.evidence.measurement, LatencyMeasurement) and measurement.samples_ms:
            yield Picture("latency", _plot(f"Latency of {result.job.model.name}", result.stamp, measurement))


CHECK = Latency()


def _shared_core(unshared_ms: Sequence[float]) -> str:
    found = f", with a median of {median(unshared_ms):.4g} ms" if unshared_ms else ""
    return f"a sibling thread shared the core at times; {count(len(unshared_ms), 'timing')} without it{found}"


def _unshared(measurement: LatencyMeasurement) -> Sequence[float]:
    """Return the timings during which no sibling hardware thread was busy, or all timings if those are too few."""
    return (
        measurement.unshared_ms
        if measurement.unshared_ms and len(measurement.unshared_ms) >= MIN_VALUES
        else measurement.samples_ms
    )


def _always_shared(measurement: LatencyMeasurement) -> bool:
    return measurement.unshared_ms is not None and len(measurement.unshared_ms) < MIN_VALUES


def _cpu_probe(measurement: LatencyMeasurement, seen: Observation) -> dict[str, float]:
    """Return the figures that show how fast the CPU itself was.

    A PC's clock varies with the load on its other cores, so a comparison corrects for it with `cpu_hash_ms`. A board's
    clock is part of what is tested, so a board does not get that figure.
    """
    board = seen.evidence.board
    follows_a_pc_clock = board and board.soc == "host" and all(use.kind == "xnnpack" for use in seen.job.delegates)
    found = {"cpu_over_wall": measurement.cpu_over_wall, "cpu_loop_ms": measurement.cpu_loop_ms}
    found["cpu_hash_ms"] = measurement.cpu_hash_ms if follows_a_pc_clock else None
    return {name: value for name, value in found.items() if value}


def _figures(measurement: LatencyMeasurement) -> dict[str, float]:
    middle = series_interval(measurement.samples_ms)
    figures = {
        "median_ms": middle.value,
        "median_low_ms": middle.low,
        "median_high_ms": middle.high,
        "startup_ms": measurement.startup_ms,
        "first_invoke_ms": measurement.first_invoke_ms,
    }
    if not measurement.of_medians:
        figures |= {f"p{rank}_ms": quantile(_unshared(measurement), rank / 100) for rank in (2, 10)}
        figures["p2_high_ms"] = quantile_interval(_unshared(measurement), 0.02).high
        figures |= {f"p{rank}_ms": quantile(measurement.samples_ms, rank / 100) for rank in (95, 99)}
    if _unshared(measurement) is not measurement.samples_ms:
        unshared = series_interval(_unshared(measurement))
        figures |= {"calm_ms": unshared.value, "calm_low_ms": unshared.low, "calm_high_ms": unshared.high}
    if measurement.cpu_samples_ms:
        figures["speedup_over_cpu"] = _ratio(series_interval(measurement.cpu_samples_ms).value, middle.value)
    if measurement.contention is not None:
        figures["contention"] = measurement.contention
    return figures


def _decide(
    comparisons: list[LimitResult], measurement: LatencyMeasurement, figures: Figures, seen: Observation
) -> Verdict:
    found = "median {median_ms:.4g} ms (95%: {median_low_ms:.4g} to {median_high_ms:.4g})".format_map(figures)
    if "p95_ms" in figures:
        found += ", p95 {p95_ms:.4g} ms, p99 {p99_ms:.4g} ms".format_map(figures)
    if "speedup_over_cpu" in figures:
        found += f", {figures['speedup_over_cpu']:.2f}x the CPU"
    if len(measurement.samples_ms) < MIN_VALUES:
        return Verdict("inconclusive", f"too few timings: {found}")
    if missed := [comparison for comparison in comparisons if comparison.missed]:
        return Verdict("fail", "; ".join(comparison.text for comparison in missed), _causes(missed, seen))
    if unsettled := [comparison.text for comparison in comparisons if not comparison.met]:
        return Verdict("inconclusive", f"too noisy to judge: {'; '.join(unsettled)}")
    if not comparisons and _always_shared(measurement):
        return Verdict("inconclusive", f"too noisy: {found}; a sibling thread shared the core throughout")
    middle = series_interval(_unshared(measurement))
    if not comparisons and (middle.value > middle.low * _WIDEST_INTERVAL or is_disturbed(measurement.contention)):
        return Verdict(
            "inconclusive", f"too noisy: {found}; waiting for a core: {percent_if_collected(measurement.contention)}"
        )
    return Verdict("pass", found)


def _limit_results(expectation: LatencyExpectation, measurement: LatencyMeasurement) -> Iterator[LimitResult]:
    if limit := expectation.max_median_ms:
        low = _on_its_own_core(measurement, lambda timings: series_interval(timings).low)
        yield _at_most(
            "median", replace(series_interval(measurement.samples_ms), low=low), limit, measurement.contention
        )
    for what, rank, limit in (("p95", 0.95, expectation.max_p95_ms), ("p99", 0.99, expectation.max_p99_ms)):
        if limit:
            tail = quantile_interval(measurement.samples_ms, rank)
            # Even a little waiting for a core makes a tail, so discount as many slow timings as it could have delayed.
            delayed = (
                (measurement.contention or 0.0) * sum(measurement.samples_ms) / limit / len(measurement.samples_ms)
            )
            low = _on_its_own_core(measurement, partial(_low_end, max(0.01, rank - delayed)))
            yield _at_most(what, replace(tail, low=low), limit, measurement.contention)
    for what, value, limit in (
        ("start-up", measurement.startup_ms, expectation.max_startup_ms),
        ("first invoke", measurement.first_invoke_ms, expectation.max_first_invoke_ms),
    ):
        if limit:
            # The waiting was measured over both phases together, so assume that all of it fell in this one.
            waited_ms = (measurement.startup_contention or 0.0) * (measurement.startup_ms + measurement.first_invoke_ms)
            contention = min(1.0, _ratio(waited_ms, value))
            once = _at_most(what, Interval(value / _SINGLE_READING_MARGIN, value, value), limit, contention)
            yield once._replace(text=f"{what} {value:.4g} ms (measured once), limit {limit:g} ms")
    if limit := expectation.min_speedup_over_cpu:
        yield _speedup(measurement, limit)


def _low_end(rank: float, timings: Sequence[float]) -> float:
    return quantile_interval(timings, rank).low


def _on_its_own_core(measurement: LatencyMeasurement, statistic: Callable[[Sequence[float]], float]) -> float:
    """Return a lower bound on what the statistic would have been without a busy sibling hardware thread."""
    return min(statistic(measurement.samples_ms), statistic(_unshared(measurement))) / (
        CROWDING if _always_shared(measurement) else 1.0
    )


def _at_most(what: str, time_ms: Interval, limit: float, contention: float | None) -> LimitResult:
    text = f"{what} {time_ms.value:.4g} ms ({time_ms.low:.4g} to {time_ms.high:.4g}), limit {limit:g} ms"
    return LimitResult(what, text, time_ms.high <= limit, undisturbed(time_ms.low, contention) > limit)


def _speedup(measurement: LatencyMeasurement, limit: float) -> LimitResult:
    own, cpu = series_interval(measurement.samples_ms), series_interval(measurement.cpu_samples_ms)
    low = _ratio(undisturbed(cpu.low, measurement.cpu_contention), own.high)
    high = _ratio(cpu.high, undisturbed(own.low, measurement.contention))
    text = (
        f"{_SPEEDUP} {_ratio(cpu.value, own.value):.2f}x ({own.value:.4g} ms against {cpu.value:.4g} ms), "
        f"expected at least {limit:g}x"
    )
    return LimitResult(_SPEEDUP, text, low >= limit, high < limit)


def _ratio(over: float, under: float) -> float:
    return over / max(under, 1e-6)


def _causes(missed: list[LimitResult], seen: Observation) -> tuple[Cause, ...]:
    slow = Cause(
        "too-slow",
        f"The {' and the '.join(comparison.what for comparison in missed)} missed the limit by more than the noise.",
        "Check the board's governor, clocks and temperature, and which ops stayed on the CPU. A graph cache "
        "shortens the start-up and first invoke of a delegate that compiles.",
        tuple(comparison.text for comparison in missed),
    )
    lost_to_cpu = any(comparison.what == _SPEEDUP for comparison in missed)
    placement = seen.evidence.placement
    return (*(_fallback(seen.job, placement) if placement and lost_to_cpu else ()), slow)


def _fallback(job: Job, placement: Placement) -> tuple[Cause, ...]:
    """Blame CPU fallback only if it covers most of the graph, since nearly every model leaves an op or two there."""
    accelerators = [delegate for delegate in placement.delegates if delegate.name not in cpu_delegates(job, placement)]
    left = placement.total_nodes - sum(len(delegate.node_indices) for delegate in accelerators)
    edges = sum(node.op in ("QUANTIZE", "DEQUANTIZE") for node in placement.undelegated)
    if not accelerators or 2 * (left - edges) <= placement.total_nodes:
        return ()
    plain = ", ".join(sorted({node.op for node in placement.undelegated}))
    return (
        Cause(
            "cpu-fallback",
            f"{left} of {placement.total_nodes} nodes ran outside the accelerator.",
            "Read the converter's report for why it left them out, and change those ops or the input size. "
            "`delegation: {NAME: {min_share: ...}}` catches this without timing.",
            (f"on plain kernels: {plain}",) if plain else (),
        ),
    )


def _plot(title: str, stamp: str, measurement: LatencyMeasurement) -> str:
    series = [("", measurement.samples_ms, svg.BLUE), ("on the CPU: ", measurement.cpu_samples_ms, svg.ORANGE)]
    series = [one for one in series if one[1]]
    # One stall would flatten the rest, so the slowest few are drawn at the top edge.
    top = max(min(max(times), 3 * median(times)) for _, times, _ in series)
    chart = Chart("invoke", ticks(max(len(times) for _, times, _ in series), whole=True), "ms", ticks(top * 1.05))
    parts, legend = [], []
    for name, times, colour in series:
        parts.append(chart.dots(list(enumerate(times, 1))[:: len(times) // _MOST_DOTS + 1], colour, 4))
        parts.append(chart.level(median(times), colour))
        legend.append((f"{name}median {milliseconds(median(times))}, slowest {milliseconds(max(times))}", colour))
    return chart.document(title, stamp, legend, parts)
