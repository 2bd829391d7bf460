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
RUN_TO_RUN = 1.05  # how far two runs of one model may differ for no reason that shows within either
CROWDING = 2.0  # how much slower a busy machine can be even while it is given the core: cold caches, sibling threads
_WIDEST_FOR_SAME = 1.2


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
    """Compare the figures of two `latency` verdicts."""
    if not (before.get("median_ms") and after.get("median_ms")):
        return "inconclusive"
    if _clearly_slower(after, before):
        return "regressed"
    if _clearly_slower(before, after):
        return "improved"
    old, new = _median_of(before), _median_of(after)
    steady = new.high <= old.low * _WIDEST_FOR_SAME and not is_disturbed(before.get("contention"))
    return "same" if steady and new.value <= old.value * RUN_TO_RUN else "inconclusive"


def _median_of(figures: Mapping[str, float]) -> Interval:
    value = figures["median_ms"]
    return Interval(figures.get("median_low_ms", value), value, figures.get("median_high_ms", value))


def _clearly_slower(slow: Mapping[str, float], fast: Mapping[str, float]) -> bool:
    return undisturbed(_median_of(slow).low, slow.get("contention")) > _median_of(fast).high * RUN_TO_RUN
