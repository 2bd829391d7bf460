"""Compares the figures of two `latency` verdicts."""

from dataclasses import dataclass

from hil.checks.baseline import Change, NotCompared, Trend
from hil.checks.statistics import CROWDING, Interval, undisturbed
from hil.checks.verdict import Figures
from hil.protocol.timing import is_disturbed
from hil.text import milliseconds

RUN_TO_RUN = 1.04  # how far two runs of one model may differ for no reason that shows within either
_MEDIANS_ALONE = 1.1  # the same for medians, which feel a neighbour's use of the caches
_WIDEST_FOR_SAME = 1.2
_MOST_CLOCK_DRIFT = 1.2  # turbo; beyond that it is another CPU, another governor or another build of the hash
_LOOP_SCATTER = 1.15
_NO_BEARING = 0.02  # of a slower CPU on the latency of a model that mostly waits for an accelerator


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
    """The fastest invokes are the ones that noise missed, so they repeat from run to run far better than the median
    does, and show a small change first. The medians show a change that spares the fastest.
    """
    if not (before.get("median_ms") and after.get("median_ms")):
        return "inconclusive"
    old, new = _Run.of(before), _Run.of(after)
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
    old, new = _Run.of(before), _Run.of(after)
    return is_disturbed(old.contention) or old.had_a_slower_cpu_than(new)


def cpu_slowdown(before: Figures, after: Figures) -> float | None:
    """How many times as long the CPU took for fixed work, where that bears on the comparison."""
    old, new = _Run.of(before), _Run.of(after)
    if old.had_a_slower_cpu_than(new) or new.had_a_slower_cpu_than(old):
        return new.loop_ms / old.loop_ms
    drift = new.clock_period_over(old)
    return drift if abs(drift - 1) >= 0.02 else None


@dataclass(frozen=True)
class _Run:
    median: Interval
    fastest: Interval
    fast_ms: float  # p10
    contention: float | None
    on_the_cpu: float  # the share of an invoke, at most
    loop_ms: float  # this and the next are 0 when they are not known
    hash_ms: float

    @classmethod
    def of(cls, figures: Figures) -> "_Run":
        kind = "calm" if figures.get("calm_ms") else "median"
        value = figures[f"{kind}_ms"]
        middle = Interval(figures.get(f"{kind}_low_ms", value), value, figures.get(f"{kind}_high_ms", value))
        fast_ms, p2 = figures.get("p10_ms", middle.high), figures.get("p2_ms")
        fastest = Interval(p2, p2, figures.get("p2_high_ms", fast_ms)) if p2 else middle
        probe = (figures.get(name, 0.0) for name in ("cpu_loop_ms", "cpu_hash_ms"))
        contention = figures.get("contention")
        on_the_cpu = min(1.0, figures.get("cpu_over_wall", 1.0) + (contention or 0.0))
        return cls(middle, fastest, fast_ms, contention, on_the_cpu, *probe)

    def clock_period_over(self, other: "_Run") -> float:
        drift = self.hash_ms / other.hash_ms if self.hash_ms and other.hash_ms else 1.0
        return drift if 1 / _MOST_CLOCK_DRIFT <= drift <= _MOST_CLOCK_DRIFT else 1.0

    def effects_of_the_clock(self, other: "_Run") -> tuple[float, float]:
        """A model that waits for memory follows the clock only in part, taken to be at least half."""
        drift = self.clock_period_over(other)
        return drift**0.5, drift

    def had_a_slower_cpu_than(self, other: "_Run") -> bool:
        """Beyond what `clock_period_over` accounts for."""
        slowdown = self.loop_ms / other.loop_ms / self.clock_period_over(other) if other.loop_ms else 1.0
        return slowdown > _LOOP_SCATTER and self.on_the_cpu * (1 - 1 / slowdown) > _NO_BEARING

    def is_clearly_slower_than(self, other: "_Run") -> bool:
        excused = max(self.effects_of_the_clock(other))
        if self.had_a_slower_cpu_than(other):
            excused = 1 / (1 - self.on_the_cpu * (1 - 1 / CROWDING))
        allowed = max(1.0, RUN_TO_RUN * excused)  # whatever the clock did, a run that took no longer is not slower

        def beyond(mine: Interval, theirs: Interval, factor: float) -> bool:
            return undisturbed(mine.low, self.contention) > theirs.high * factor

        has_moved_too = self.median.low > other.median.low * max(1.0, RUN_TO_RUN**0.5 * excused)
        if has_moved_too and beyond(self.fastest, other.fastest, allowed):
            return True
        return beyond(self.median, other.median, _MEDIANS_ALONE * excused)
