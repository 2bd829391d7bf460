"""Compares the figures of two `latency` verdicts."""

from dataclasses import dataclass

from hil.checks.baseline import Change, NotCompared, Trend
from hil.checks.statistics import CROWDING, Interval, undisturbed
from hil.checks.verdict import Figures
from hil.protocol.timing import is_disturbed
from hil.text import milliseconds

RUN_TO_RUN = 1.04  # Two runs of one model may differ by this factor with no visible cause.
_MEDIAN_RUN_TO_RUN = 1.1  # The same factor for medians, which suffer more when a neighbour uses the caches.
_WIDEST_FOR_SAME = 1.2
# Turbo explains a clock change up to this factor. More means another CPU, governor or build of the hash.
_MOST_CLOCK_DRIFT = 1.2
_LOOP_SCATTER = 1.15
# A slower CPU is ignored if it explains less than this fraction of the latency, as with a model on an NPU.
_NEGLIGIBLE_EFFECT = 0.02


def described_change(before: Figures, after: Figures) -> Change:
    old, new = (figures.get("calm_ms") or figures.get("median_ms") for figures in (before, after))
    if not old or not new:
        raise NotCompared("one of the two results has no timings")
    trend, cpu = latency_change(before, after), cpu_slowdown(before, after)
    pace = f"on a CPU that ran {abs(1 / cpu - 1):.0%} {'slower' if cpu > 1 else 'faster'}, " if cpu else ""
    what = "latency on an unshared core" if "calm_ms" in {*before, *after} else "latency"
    moved = f"{pace}{what} {milliseconds(old)} -> {milliseconds(new)} ({round(100 * (new / old - 1)):+}%)"
    doubt = "but the earlier run was disturbed" if was_noisy(before, after) else "too noisy to call"
    return Change(trend, f"{moved}, {doubt}" if trend == "inconclusive" else moved)


def latency_change(before: Figures, after: Figures) -> Trend:
    """Decide whether the latency has regressed, improved or stayed the same.

    The fastest invokes escape noise, so they repeat between runs far better than the median, and show a small change
    first. The medians catch a change that spares the fastest invokes.
    """
    if not (before.get("median_ms") and after.get("median_ms")):
        return "inconclusive"
    old, new = _Timings.of(before), _Timings.of(after)
    if new.is_clearly_slower_than(old):
        return "regressed"
    if old.is_clearly_slower_than(new):
        return "improved"
    allowed = RUN_TO_RUN * min(new.effects_of_the_clock(old))
    alike = new.fastest.value <= old.fastest.value * allowed and new.median.low <= old.median.high * allowed
    widest = _WIDEST_FOR_SAME * new.clock_period_over(old)
    steady = new.fast_ms <= old.fastest.low * widest
    return "same" if alike and steady and not was_noisy(before, after) else "inconclusive"


def was_noisy(before: Figures, after: Figures) -> bool:
    """Whether the earlier run was slowed by something that could hide a regression in the later one."""
    old, new = _Timings.of(before), _Timings.of(after)
    return is_disturbed(old.contention) or old.had_a_slower_cpu_than(new)


def cpu_slowdown(before: Figures, after: Figures) -> float | None:
    """Return how many times as long the CPU took for fixed work, or None if that does not affect the comparison."""
    old, new = _Timings.of(before), _Timings.of(after)
    if old.had_a_slower_cpu_than(new) or new.had_a_slower_cpu_than(old):
        return new.loop_ms / old.loop_ms
    drift = new.clock_period_over(old)
    return drift if abs(drift - 1) >= 0.02 else None


@dataclass(frozen=True)
class _Timings:
    median: Interval
    fastest: Interval
    fast_ms: float  # p10
    contention: float | None
    on_the_cpu: float  # an upper bound on the fraction of an invoke that runs on the CPU
    loop_ms: float  # the times of `CpuProbe`'s loop and hash; both are 0 if unknown
    hash_ms: float

    @classmethod
    def of(cls, figures: Figures) -> "_Timings":
        kind = "calm" if figures.get("calm_ms") else "median"
        value = figures[f"{kind}_ms"]
        middle = Interval(figures.get(f"{kind}_low_ms", value), value, figures.get(f"{kind}_high_ms", value))
        fast_ms, p2 = figures.get("p10_ms", middle.high), figures.get("p2_ms")
        fastest = Interval(p2, p2, figures.get("p2_high_ms", fast_ms)) if p2 else middle
        probe = (figures.get(name, 0.0) for name in ("cpu_loop_ms", "cpu_hash_ms"))
        contention = figures.get("contention")
        on_the_cpu = min(1.0, figures.get("cpu_over_wall", 1.0) + (contention or 0.0))
        return cls(middle, fastest, fast_ms, contention, on_the_cpu, *probe)

    def clock_period_over(self, other: "_Timings") -> float:
        """Return this run's clock period divided by the other's, or 1 if the probe cannot tell."""
        drift = self.hash_ms / other.hash_ms if self.hash_ms and other.hash_ms else 1.0
        return drift if 1 / _MOST_CLOCK_DRIFT <= drift <= _MOST_CLOCK_DRIFT else 1.0

    def effects_of_the_clock(self, other: "_Timings") -> tuple[float, float]:
        """Return the two extremes of the factor by which the clock change may have scaled the latency.

        A memory-bound model follows the clock only in part, which is assumed to be at least half.
        """
        drift = self.clock_period_over(other)
        return drift**0.5, drift

    def had_a_slower_cpu_than(self, other: "_Timings") -> bool:
        """Whether the CPU was slower than its clock explains, by enough to affect this model's latency."""
        slowdown = self.loop_ms / other.loop_ms / self.clock_period_over(other) if other.loop_ms else 1.0
        return slowdown > _LOOP_SCATTER and self.on_the_cpu * (1 - 1 / slowdown) > _NEGLIGIBLE_EFFECT

    def is_clearly_slower_than(self, other: "_Timings") -> bool:
        excused = max(self.effects_of_the_clock(other))
        if self.had_a_slower_cpu_than(other):
            excused = 1 / (1 - self.on_the_cpu * (1 - 1 / CROWDING))
        allowed = max(1.0, RUN_TO_RUN * excused)  # whatever the clock did, a run that took no longer is not slower

        def beyond(mine: Interval, theirs: Interval, factor: float) -> bool:
            return undisturbed(mine.low, self.contention) > theirs.high * factor

        has_moved_too = self.median.low > other.median.low * max(1.0, RUN_TO_RUN**0.5 * excused)
        if has_moved_too and beyond(self.fastest, other.fastest, allowed):
            return True
        return beyond(self.median, other.median, _MEDIAN_RUN_TO_RUN * excused)
