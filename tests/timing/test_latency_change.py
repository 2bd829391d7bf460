import random
from itertools import permutations, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hil.checks import Snapshot, latency
from hil.checks.latency.change import latency_change
from hil.protocol.timing import LatencyMeasurement
from tests.timing.judging import judge

QUICK_CPU = {"cpu_loop_ms": 0.02}
SLOW_CPU = {"cpu_loop_ms": 0.036}


def at_clock(slowdown):
    return {"cpu_loop_ms": 0.02 * slowdown, "cpu_hash_ms": 0.025 * slowdown}


def unshared(median):
    return {"calm_ms": median, "calm_low_ms": median * 0.99, "calm_high_ms": median * 1.01}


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
        (figures(10, p2_ms=9, p10_ms=9.1), figures(10.9, p2_ms=9, p10_ms=9.1), "inconclusive"),
        (figures(10, p2_ms=9, p2_high_ms=9.1, p10_ms=9.6), figures(11, 0.08, p2_ms=9.9, p10_ms=10.5), "regressed"),
        (figures(10, p2_ms=9, p2_high_ms=9.6, p10_ms=9.6), figures(11, 0.08, p2_ms=9.9, p10_ms=10.5), "inconclusive"),
        (figures(10, p2_ms=8, p10_ms=8.1), figures(10, p2_ms=9.8, p10_ms=9.9), "inconclusive"),  # a brief turbo clock
        (figures(4, **QUICK_CPU), figures(4.4, **QUICK_CPU), "regressed"),
        (figures(4, **QUICK_CPU), figures(7.6, **SLOW_CPU), "inconclusive"),
        (figures(4, **QUICK_CPU), figures(4.4, **SLOW_CPU, cpu_over_wall=0.02), "regressed"),  # an NPU does the work
        (figures(4, **SLOW_CPU, cpu_over_wall=0.02), figures(4, **QUICK_CPU), "same"),
        (figures(4, **QUICK_CPU), figures(4.4, **SLOW_CPU, cpu_over_wall=0.3), "inconclusive"),
        (figures(4, **QUICK_CPU), figures(6, **SLOW_CPU, cpu_over_wall=0.3), "regressed"),
        (figures(4), figures(6.4, **unshared(4)), "same"),
        (figures(6.4, **unshared(4)), figures(4.4), "regressed"),
        (figures(10, **at_clock(1)), figures(10.7, **at_clock(1.07)), "same"),
        (figures(10, **at_clock(1)), figures(11.1, **at_clock(1.11)), "inconclusive"),
        (figures(10, **at_clock(1)), figures(11.8, **at_clock(1.07)), "regressed"),
        (figures(10, **at_clock(1)), figures(10.45, **at_clock(0.95)), "regressed"),  # a tenth more work
        (figures(10, **at_clock(1)), figures(10, **at_clock(0.85)), "inconclusive"),  # it may wait for memory
        (figures(10, **at_clock(1)), figures(10.5, **at_clock(0.5)), "inconclusive"),
        (figures(10, **at_clock(1)), figures(15, **at_clock(1.5)), "inconclusive"),
        (figures(4, **QUICK_CPU), figures(20, **SLOW_CPU), "regressed"),
        (figures(7.6, **SLOW_CPU), figures(4.4, **QUICK_CPU), "inconclusive"),
        ({"median_ms": 10}, {"median_ms": 20}, "regressed"),
        ({}, figures(10), "inconclusive"),
    ],
)
def test_latency_change(before, after, change):
    assert latency_change(before, after) == change


@pytest.mark.parametrize(
    ("after", "text"),
    [
        (figures(10, **at_clock(1.01)), "latency 10 ms -> 10 ms (+0%)"),
        (
            figures(17, **unshared(10.5), **at_clock(0.95)),
            "on a CPU that ran 5% faster, latency on an unshared core 10 ms -> 10.5 ms (+5%)",
        ),
        (figures(18, **SLOW_CPU), "on a CPU that ran 44% slower, latency 10 ms -> 18 ms (+80%), too noisy to call"),
        (
            figures(9.99, cpu_loop_ms=0.016),
            "on a CPU that ran 25% faster, latency 10 ms -> 9.99 ms (+0%), but the earlier run was disturbed",
        ),
    ],
)
def test_a_change_says_what_the_cpu_did(after, text):
    assert latency.CHECK.compare(Snapshot(figures(10, **at_clock(1))), Snapshot(after)).text == text


@pytest.mark.parametrize(("jitter", "caught"), [(0.01, 0.99), (0.05, 0.8), (0.15, 0.1)])
def test_a_jittery_board_raises_few_false_alarms(jitter, caught):
    rng = random.Random(0)

    def run(median):
        timings = tuple(median * rng.lognormvariate(0, jitter) for _ in range(100))
        return judge(latency, LatencyMeasurement(timings, 1.0, 1.0)).figures

    def regressed(pairs):
        changes = [latency_change(*pair) for pair in pairs]
        return changes.count("regressed") / len(changes)

    healthy, slower = ([run(median) for _ in range(40)] for median in (10, 11))
    assert regressed(permutations(healthy, 2)) <= 0.01
    assert regressed(product(healthy, slower)) >= caught


yardsticks = st.just(0.0) | st.floats(0.01, 0.03)
runs = st.builds(
    figures,
    st.floats(0.01, 1e4) | st.floats(9, 11),
    st.floats(0, 0.5),
    contention=st.floats(0, 1),
    cpu_loop_ms=yardsticks,
    cpu_hash_ms=yardsticks,
)


@given(runs, runs)
def test_a_run_that_took_no_longer_never_regressed(one, other):
    slower, faster = sorted((one, other), key=lambda run: -run["median_ms"])
    assert latency_change(slower, faster) != "regressed"


@given(runs, runs)
def test_a_regression_one_way_is_an_improvement_the_other(one, other):
    assert (latency_change(one, other) == "regressed") == (latency_change(other, one) == "improved")
    assert latency_change(one, one) in ("same", "inconclusive")
