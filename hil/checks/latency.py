"""Is the model as fast as it should be?

Noise only ever adds time. So a limit that is met on a busy machine is met, while one that is missed fails only if the
noise cannot explain the miss.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import median
from typing import Annotated

from pydantic import Field

from hil.checks.observation import Observation
from hil.checks.statistics import CROWDING, Interval, quantile, quantile_interval, series_interval, undisturbed
from hil.checks.timed import Timed, board_state, measured, share
from hil.checks.verdict import Verdict
from hil.diagnosis.cause import Cause
from hil.model import Model
from hil.protocol.job import Job
from hil.protocol.placement import Placement
from hil.protocol.timing import MIN_VALUES, LatencyMeasurement, LatencyTask, Workload, is_disturbed
from hil.text import count

_Limit = Annotated[float, Field(gt=0)] | None
_ONE_READING = 1.25  # start-up and the first invoke happen once, so they have no interval
_WIDEST = 1.1  # with no limit to meet, a median this far above its interval's low end is no measurement
_SPEEDUP = "speed-up over the CPU"


class Expectation(Timed):
    max_median_ms: _Limit = None
    max_p95_ms: _Limit = None
    max_p99_ms: _Limit = None
    max_startup_ms: _Limit = None
    max_first_invoke_ms: _Limit = None
    min_speedup_over_cpu: _Limit = None
    runs: Annotated[int, Field(ge=MIN_VALUES, le=1_000_000)] = LatencyTask.runs
    duration_s: Annotated[float, Field(ge=0, le=3600)] = LatencyTask.duration_s


@dataclass(frozen=True)
class _Comparison:
    what: str
    text: str
    met: bool
    missed: bool  # neither, when the noise reaches across the limit


def job(expectation: Expectation, base: Job, model: Model, source: Workload | None = None) -> Job:
    """`source` is the model before it was compiled for an accelerator, which is what the CPU can run."""
    compare = expectation.min_speedup_over_cpu is not None
    cpu_workload = replace(source, samples=source.samples[:1]) if source and compare else None
    task = LatencyTask(expectation.runs, compare, expectation.duration_s, cpu_workload)
    return expectation.timed_job(replace(base, samples=base.samples[:1]), task)


def judge(expectation: Expectation, seen: Observation) -> Verdict:
    taken = measured(seen, LatencyMeasurement)
    state = board_state(seen, taken.mixed_cores)
    if not taken.samples_ms or (expectation.min_speedup_over_cpu and not taken.cpu_samples_ms):
        return Verdict("inconclusive", "the timings were not collected", details=state)
    if taken.of_medians and (expectation.max_p95_ms or expectation.max_p99_ms):
        cause = Cause("unsupported", "This board gives no single timings.", "Remove max_p95_ms and max_p99_ms.")
        return Verdict("fail", "p95 and p99 were not collected", (cause,), state)
    figures = _figures(taken) | _yardstick(taken, seen)
    comparisons = list(_compare(expectation, taken))
    details = (
        *(comparison.text for comparison in comparisons),
        f"start-up {taken.startup_ms:.1f} ms, first invoke {taken.first_invoke_ms:.1f} ms",
        f"{count(len(taken.samples_ms), 'timing')}; waiting for a core: {share(taken.contention)}",
        *(() if taken.calm_ms is None else (_shared_core(taken.calm_ms),)),
        *state,
    )
    return replace(_decide(comparisons, taken, figures, seen.evidence.placement), details=details, figures=figures)


def _shared_core(calm_ms: Sequence[float]) -> str:
    found = f", with a median of {median(calm_ms):.4g} ms" if calm_ms else ""
    return f"a sibling thread shared the core at times; {count(len(calm_ms), 'calm timing')} without it{found}"


def _calmest(taken: LatencyMeasurement) -> Sequence[float]:
    return taken.calm_ms if taken.calm_ms and len(taken.calm_ms) >= MIN_VALUES else taken.samples_ms


def _never_calm(taken: LatencyMeasurement) -> bool:
    return taken.calm_ms is not None and len(taken.calm_ms) < MIN_VALUES


def _yardstick(taken: LatencyMeasurement, seen: Observation) -> dict[str, float]:
    """A PC's clock follows the load on its other cores, and is allowed for. A board's is part of what is tested."""
    board = seen.evidence.board
    follows_a_pc_clock = board and board.soc == "host" and all(use.kind == "xnnpack" for use in seen.job.delegates)
    found = {"cpu_over_wall": taken.cpu_over_wall, "cpu_loop_ms": taken.cpu_loop_ms}
    found["cpu_hash_ms"] = taken.cpu_hash_ms if follows_a_pc_clock else None
    return {name: value for name, value in found.items() if value}


def _figures(taken: LatencyMeasurement) -> dict[str, float]:
    middle = series_interval(taken.samples_ms)
    figures = {
        "median_ms": middle.value,
        "median_low_ms": middle.low,
        "median_high_ms": middle.high,
        "startup_ms": taken.startup_ms,
        "first_invoke_ms": taken.first_invoke_ms,
    }
    if not taken.of_medians:
        figures |= {f"p{rank}_ms": quantile(_calmest(taken), rank / 100) for rank in (2, 10)}
        figures["p2_high_ms"] = quantile_interval(_calmest(taken), 0.02).high
        figures |= {f"p{rank}_ms": quantile(taken.samples_ms, rank / 100) for rank in (95, 99)}
    if _calmest(taken) is not taken.samples_ms:
        calm = series_interval(_calmest(taken))
        figures |= {"calm_ms": calm.value, "calm_low_ms": calm.low, "calm_high_ms": calm.high}
    if taken.cpu_samples_ms:
        figures["speedup_over_cpu"] = _ratio(series_interval(taken.cpu_samples_ms).value, middle.value)
    if taken.contention is not None:
        figures["contention"] = taken.contention
    return figures


def _decide(
    comparisons: list[_Comparison], taken: LatencyMeasurement, figures: dict[str, float], placement: Placement | None
) -> Verdict:
    found = "median {median_ms:.4g} ms (95%: {median_low_ms:.4g} to {median_high_ms:.4g})".format_map(figures)
    if "p95_ms" in figures:
        found += ", p95 {p95_ms:.4g} ms, p99 {p99_ms:.4g} ms".format_map(figures)
    if "speedup_over_cpu" in figures:
        found += f", {figures['speedup_over_cpu']:.2f}x the CPU"
    if len(taken.samples_ms) < MIN_VALUES:
        return Verdict("inconclusive", f"too few timings: {found}")
    if missed := [comparison for comparison in comparisons if comparison.missed]:
        return Verdict("fail", "; ".join(comparison.text for comparison in missed), _causes(missed, placement))
    if unsettled := [comparison.text for comparison in comparisons if not comparison.met]:
        return Verdict("inconclusive", f"too noisy to judge: {'; '.join(unsettled)}")
    if not comparisons and _never_calm(taken):
        return Verdict("inconclusive", f"too noisy: {found}; a sibling thread shared the core throughout")
    middle = series_interval(_calmest(taken))
    if not comparisons and (middle.value > middle.low * _WIDEST or is_disturbed(taken.contention)):
        return Verdict("inconclusive", f"too noisy: {found}; waiting for a core: {share(taken.contention)}")
    return Verdict("pass", found)


def _compare(expectation: Expectation, taken: LatencyMeasurement) -> Iterator[_Comparison]:
    if limit := expectation.max_median_ms:
        low = _on_its_own_core(taken, lambda timings: series_interval(timings).low)
        yield _at_most("median", replace(series_interval(taken.samples_ms), low=low), limit, taken.contention)
    for what, rank, limit in (("p95", 0.95, expectation.max_p95_ms), ("p99", 0.99, expectation.max_p99_ms)):
        if limit:
            tail = quantile_interval(taken.samples_ms, rank)
            # A little waiting is enough to make a tail: set aside as many of the slowest as it could have delayed.
            delayed = (taken.contention or 0.0) * sum(taken.samples_ms) / limit / len(taken.samples_ms)
            low = _on_its_own_core(taken, partial(_low_end, max(0.01, rank - delayed)))
            yield _at_most(what, replace(tail, low=low), limit, taken.contention)
    for what, value, limit in (
        ("start-up", taken.startup_ms, expectation.max_startup_ms),
        ("first invoke", taken.first_invoke_ms, expectation.max_first_invoke_ms),
    ):
        if limit:
            # The waiting was counted over both, and may all have fallen in this one.
            waited_ms = (taken.startup_contention or 0.0) * (taken.startup_ms + taken.first_invoke_ms)
            contention = min(1.0, _ratio(waited_ms, value))
            once = _at_most(what, Interval(value / _ONE_READING, value, value), limit, contention)
            yield replace(once, text=f"{what} {value:.4g} ms (measured once), limit {limit:g} ms")
    if limit := expectation.min_speedup_over_cpu:
        yield _speedup(taken, limit)


def _low_end(rank: float, timings: Sequence[float]) -> float:
    return quantile_interval(timings, rank).low


def _on_its_own_core(taken: LatencyMeasurement, statistic: Callable[[Sequence[float]], float]) -> float:
    """The least that a statistic might have been without a busy sibling thread."""
    return min(statistic(taken.samples_ms), statistic(_calmest(taken))) / (CROWDING if _never_calm(taken) else 1.0)


def _at_most(what: str, time_ms: Interval, limit: float, contention: float | None) -> _Comparison:
    text = f"{what} {time_ms.value:.4g} ms ({time_ms.low:.4g} to {time_ms.high:.4g}), limit {limit:g} ms"
    return _Comparison(what, text, time_ms.high <= limit, undisturbed(time_ms.low, contention) > limit)


def _speedup(taken: LatencyMeasurement, limit: float) -> _Comparison:
    own, cpu = series_interval(taken.samples_ms), series_interval(taken.cpu_samples_ms)
    low = _ratio(undisturbed(cpu.low, taken.cpu_contention), own.high)
    high = _ratio(cpu.high, undisturbed(own.low, taken.contention))
    text = (
        f"{_SPEEDUP} {_ratio(cpu.value, own.value):.2f}x ({own.value:.4g} ms against {cpu.value:.4g} ms), "
        f"expected at least {limit:g}x"
    )
    return _Comparison(_SPEEDUP, text, low >= limit, high < limit)


def _ratio(over: float, under: float) -> float:
    return over / max(under, 1e-6)


def _causes(missed: list[_Comparison], placement: Placement | None) -> tuple[Cause, ...]:
    slow = Cause(
        "too-slow",
        f"The {' and the '.join(comparison.what for comparison in missed)} missed the limit by more than the noise.",
        "Check the board's governor, clocks and temperature, and which ops stayed on the CPU. A graph cache "
        "shortens the start-up and first invoke of a delegate that compiles.",
        tuple(comparison.text for comparison in missed),
    )
    lost_to_cpu = any(comparison.what == _SPEEDUP for comparison in missed)
    return (*(_fallback(placement) if placement and lost_to_cpu else ()), slow)


def _fallback(placement: Placement) -> tuple[Cause, ...]:
    """Blame the CPU's part only where it is most of the graph: nearly every model leaves an op or two there."""
    accelerators = [delegate for delegate in placement.delegates if "xnnpack" not in delegate.kernel.lower()]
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
