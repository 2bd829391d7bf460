import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hil.checks.statistics import Interval, latency_change, quantile, quantile_interval, series_interval

timings = st.lists(st.floats(1e-3, 1e5), min_size=1, max_size=80)


@pytest.mark.parametrize(("count", "low", "high"), [(5, 1, 5), (6, 1, 6), (10, 2, 9), (20, 6, 15), (100, 40, 61)])
def test_the_median_interval_has_the_textbook_ranks(count, low, high):
    assert quantile_interval(range(1, count + 1)) == Interval(low, (count + 1) / 2, high)


def test_quantiles_are_nearest_ranks():
    assert [quantile(range(1, 101), share) for share in (0.0, 0.95, 0.99, 1.0)] == [1, 95, 99, 100]


@given(timings, st.sampled_from([0.01, 0.5, 0.95, 0.99]))
def test_intervals_hold_their_value_and_stay_within_the_data(values, share):
    for interval in (quantile_interval(values, share), series_interval(values)):
        assert min(values) <= interval.low <= interval.value <= interval.high <= max(values)


@pytest.mark.parametrize("share", [0.5, 0.95])
def test_intervals_cover_the_truth_as_often_as_they_say(share):
    rng = random.Random(0)
    intervals = [quantile_interval([rng.random() for _ in range(100)], share) for _ in range(500)]
    assert 0.94 <= sum(one.low <= share <= one.high for one in intervals) / 500 < 1


def test_a_slow_spell_widens_the_interval_of_a_series():
    series = [1.0] * 700 + [2.0] * 300
    assert (quantile_interval(series).high, series_interval(series).high) == (1, 2)


QUICK_CPU = {"yardstick_low_ms": 0.127, "yardstick_ms": 0.16}
SLOW_CPU = {"yardstick_low_ms": 0.27, "yardstick_ms": 0.28}
MOSTLY_SLOW_CPU = {"yardstick_low_ms": 0.127, "yardstick_ms": 0.25}


def figures(median, spread=0.01, **more):
    low, high = median * (1 - spread), median * (1 + spread)
    return {"median_ms": median, "median_low_ms": low, "median_high_ms": high, **more}


@pytest.mark.parametrize(
    ("before", "after", "change"),
    [
        (figures(10), figures(11), "regressed"),
        (figures(11), figures(10), "improved"),
        (figures(10, 0.001), figures(10.3, 0.001), "same"),  # the intervals are apart, but so are any two runs
        (figures(10), figures(11, 0.2), "inconclusive"),
        (figures(10), figures(10, 0.5), "inconclusive"),
        (figures(10), figures(15, contention=0.3), "inconclusive"),
        (figures(10), figures(50, contention=0.3), "regressed"),
        (figures(10), figures(10, contention=0.3), "same"),
        (figures(15, contention=0.3), figures(15), "inconclusive"),
        (figures(10, 0.08, p2_ms=9, p10_ms=9.1), figures(11, 0.08, p2_ms=9.9, p10_ms=10), "regressed"),
        (figures(10, 0.08, p2_ms=9, p10_ms=9.1), figures(11, 0.15, p2_ms=9, p10_ms=9.2), "same"),
        (figures(10, p2_ms=9, p10_ms=9.1), figures(13, p2_ms=9, p10_ms=9.1), "regressed"),  # most, but not all, slower
        (figures(10, p2_ms=8, p10_ms=8.1), figures(10, p2_ms=9.8, p10_ms=9.9), "inconclusive"),  # a brief turbo clock
        (figures(4, **QUICK_CPU), figures(4.4, **QUICK_CPU), "regressed"),
        (figures(4, **QUICK_CPU), figures(7.6, **SLOW_CPU), "inconclusive"),
        (figures(4, **QUICK_CPU), figures(6.4, **MOSTLY_SLOW_CPU), "inconclusive"),
        (figures(4, **QUICK_CPU), figures(20, **SLOW_CPU), "regressed"),
        (figures(7.6, **SLOW_CPU), figures(4.4, **QUICK_CPU), "inconclusive"),
        ({"median_ms": 10}, {"median_ms": 20}, "regressed"),
        ({}, figures(10), "inconclusive"),
    ],
)
def test_latency_change(before, after, change):
    assert latency_change(before, after) == change


@given(*[st.builds(figures, st.floats(0.01, 1e4), st.floats(0, 0.5), contention=st.floats(0, 1))] * 2)
def test_a_regression_one_way_is_an_improvement_the_other(one, other):
    assert (latency_change(one, other) == "regressed") == (latency_change(other, one) == "improved")
    assert latency_change(one, one) in ("same", "inconclusive")
