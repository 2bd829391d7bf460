import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hil.checks.statistics import Interval, quantile, quantile_interval, series_interval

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
