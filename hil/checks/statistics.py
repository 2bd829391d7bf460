"""Confidence intervals for timings. The intervals of quantiles assume nothing about the noise's distribution."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, median, stdev

from hil.protocol.timing import is_disturbed

BLOCKS = 10
# Student's t for a 95% interval, from 1 to 19 degrees of freedom.
T_95 = (12.71, 4.3, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23, 2.2, 2.18, 2.16, 2.14, 2.13, 2.12, 2.11, 2.1, 2.09)
# A busy machine can slow a job by this factor even while the job has a core, through cold caches and sibling hardware
# threads.
CROWDING = 2.0


@dataclass(frozen=True)
class Interval:
    low: float
    value: float
    high: float


def quantile(values: Sequence[float], share: float) -> float:
    """Return the nearest-rank quantile, which is always one of the values."""
    return sorted(values)[max(0, math.ceil(share * len(values) - 1e-9) - 1)]


def quantile_interval(values: Sequence[float], share: float = 0.5, confidence: float = 0.95) -> Interval:
    """Estimate a quantile's interval from the order statistics of independent values.

    With too few values for that confidence, the interval runs from the smallest to the largest.
    """
    ordered, tail = sorted(values), (1 - confidence) / 2
    low = ordered[_count_below_interval(len(ordered), share, tail)]
    high = ordered[-1 - _count_below_interval(len(ordered), 1 - share, tail)]
    value = median(ordered) if share == 0.5 else quantile(ordered, share)
    return Interval(min(low, value), value, max(high, value))


def _count_below_interval(count: int, share: float, tail: float) -> int:
    """Count how many of the smallest values lie below the interval. This is a quantile of the binomial distribution."""
    total = 0.0
    for below in range(count):
        ways = math.lgamma(count + 1) - math.lgamma(below + 1) - math.lgamma(count - below + 1)
        total += math.exp(ways + below * math.log(share) + (count - below) * math.log1p(-share))
        if total > tail:
            return max(0, below - 1)
    return count - 1


def _blocks(series: Sequence[float]) -> list[Sequence[float]]:
    blocks = min(BLOCKS, len(series))
    return [series[start:end] for start, end in pairwise(len(series) * i // blocks for i in range(blocks + 1))]


def block_medians(series: Sequence[float]) -> list[float]:
    return [median(block) for block in _blocks(series)]


def mean_interval(series: Sequence[float]) -> Interval:
    """Estimate the mean of consecutive timings by batch means. Unlike a median, a mean counts every stall in full."""
    means, value = [fmean(block) for block in _blocks(series)], fmean(series)
    margin = T_95[len(means) - 2] * stdev(means) / math.sqrt(len(means)) if len(means) > 1 else 0.0
    # One long stall widens the margin both ways, so the low end is kept from falling below the fastest block.
    return Interval(min(value, max(value - margin, min(means))), value, value + margin)


def series_interval(series: Sequence[float], confidence: float = 0.95) -> Interval:
    """Estimate the median of consecutive timings. Neighbours are correlated, so the interval comes from blocks."""
    blocks, value = quantile_interval(block_medians(series), confidence=confidence), median(series)
    return Interval(min(blocks.low, value), value, max(blocks.high, value))


def undisturbed(time_ms: float, contention: float | None) -> float:
    """Return a lower bound on what the time would have been on an otherwise idle machine."""
    return time_ms * (1 - (contention or 0.0)) / (CROWDING if is_disturbed(contention) else 1.0)
