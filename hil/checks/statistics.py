"""Intervals that assume nothing about the shape of the noise, and the comparison of two runs' latencies."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import Literal

from hil.protocol.timing import is_disturbed

Change = Literal["regressed", "same", "improved", "inconclusive"]

MIN_VALUES = 6  # with fewer, not even their whole range is a 95% interval of the median
BLOCKS = 10
RUN_TO_RUN = 1.04  # how far two runs of one model may differ for no reason that shows within either
CROWDING = 2.0  # how much slower a busy machine can be even while it is given the core: cold caches, sibling threads
_WIDEST_FOR_SAME = 1.2
# How far the yardstick may stray on a CPU that is as fast as before: at its best, and usually.
_YARDSTICK_BEST = 1.1
_YARDSTICK_USUAL = 1.5


@dataclass(frozen=True)
class Interval:
    low: float
    value: float
    high: float


def quantile(values: Sequence[float], share: float) -> float:
    """The nearest-rank quantile: always a value that was seen."""
    return sorted(values)[max(0, math.ceil(share * len(values) - 1e-9) - 1)]


def quantile_interval(values: Sequence[float], share: float = 0.5, confidence: float = 0.95) -> Interval:
    """From order statistics of independent values. With too few for that confidence, it stops at the extremes."""
    ordered, tail = sorted(values), (1 - confidence) / 2
    low = ordered[_outside(len(ordered), share, tail)]
    high = ordered[-1 - _outside(len(ordered), 1 - share, tail)]
    value = median(ordered) if share == 0.5 else quantile(ordered, share)
    return Interval(min(low, value), value, max(high, value))


def _outside(count: int, share: float, tail: float) -> int:
    """How many of the smallest values can be left below the interval: a quantile of the binomial distribution."""
    total = 0.0
    for below in range(count):
        ways = math.lgamma(count + 1) - math.lgamma(below + 1) - math.lgamma(count - below + 1)
        total += math.exp(ways + below * math.log(share) + (count - below) * math.log1p(-share))
        if total > tail:
            return max(0, below - 1)
    return count - 1


def block_medians(series: Sequence[float], blocks: int = BLOCKS) -> list[float]:
    blocks = min(blocks, len(series))
    return [median(series[start:end]) for start, end in pairwise(len(series) * i // blocks for i in range(blocks + 1))]


def series_interval(series: Sequence[float], confidence: float = 0.95) -> Interval:
    """The median of timings in the order taken. Neighbours share their noise, so the interval comes from blocks."""
    blocks, value = quantile_interval(block_medians(series), confidence=confidence), median(series)
    return Interval(min(blocks.low, value), value, max(blocks.high, value))


def undisturbed(time_ms: float, contention: float | None) -> float:
    """The least that a timing might have been with the machine to itself."""
    return time_ms * (1 - (contention or 0.0)) / (CROWDING if is_disturbed(contention) else 1.0)


def latency_change(before: Mapping[str, float], after: Mapping[str, float]) -> Change:
    """Compare the figures of two `latency` verdicts.

    The fastest invokes are the ones that noise missed, so they repeat from run to run far better than the median
    does, and show a small change first. The medians show a change that spares the fastest.
    """
    if not (before.get("median_ms") and after.get("median_ms")):
        return "inconclusive"
    old, new = _Run.of(before), _Run.of(after)
    if new.is_clearly_slower_than(old):
        return "regressed"
    if old.is_clearly_slower_than(new):
        return "improved"
    alike = new.fastest.value <= old.fastest.value * RUN_TO_RUN and new.median.low <= old.median.high * RUN_TO_RUN
    steady = new.fastest.high <= old.fastest.low * _WIDEST_FOR_SAME and not is_disturbed(old.contention)
    return "same" if alike and steady and not old.had_a_slower_cpu_than(new) else "inconclusive"


@dataclass(frozen=True)
class _Run:
    median: Interval
    fastest: Interval
    contention: float | None
    yardstick: tuple[float, float] | None  # at its best, and usually

    @classmethod
    def of(cls, figures: Mapping[str, float]) -> "_Run":
        value = figures["median_ms"]
        middle = Interval(figures.get("median_low_ms", value), value, figures.get("median_high_ms", value))
        known = "p2_ms" in figures and "p10_ms" in figures
        fastest = Interval(figures["p2_ms"], figures["p2_ms"], figures["p10_ms"]) if known else middle
        timed = "yardstick_low_ms" in figures and "yardstick_ms" in figures
        yardstick = (figures["yardstick_low_ms"], figures["yardstick_ms"]) if timed else None
        return cls(middle, fastest, figures.get("contention"), yardstick)

    def had_a_slower_cpu_than(self, other: "_Run") -> bool:
        """As with a lower clock or a busy sibling thread, neither of which makes a job wait for its core."""
        if not (self.yardstick and other.yardstick):
            return False
        (own_best, own_usual), (best, _) = self.yardstick, other.yardstick
        return own_best > best * _YARDSTICK_BEST or own_usual > best * _YARDSTICK_USUAL

    def is_clearly_slower_than(self, other: "_Run") -> bool:
        allowed = RUN_TO_RUN * (CROWDING if self.had_a_slower_cpu_than(other) else 1.0)

        def beyond(mine: Interval, theirs: Interval) -> bool:
            return undisturbed(mine.low, self.contention) > theirs.high * allowed

        also_in_the_middle = self.median.value > other.median.low * RUN_TO_RUN
        return beyond(self.median, other.median) or (beyond(self.fastest, other.fastest) and also_in_the_middle)
