from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hil.checks import latency
from hil.protocol.board import BoardState
from hil.protocol.placement import CpuNode, DelegatedNodes, Placement
from hil.protocol.timing import LatencyMeasurement
from tests.timing.judging import codes, judge

STEADY = LatencyMeasurement((10.0,) * 200, 100.0, 40.0, (50.0,) * 30, 0.0, 0.0, 0.0)
BUSY = replace(STEADY, contention=0.4, cpu_contention=0.4, startup_contention=0.4)
SPIKY = replace(STEADY, samples_ms=((10.0,) * 4 + (30.0,)) * 40)
UNSETTLED = replace(STEADY, samples_ms=(8.0,) * 100 + (12.0,) * 100)
OFTEN_SHARED = replace(STEADY, samples_ms=(10.0,) * 20 + (17.0,) * 180, unshared_ms=(10.0,) * 20)
ALWAYS_SHARED = replace(STEADY, samples_ms=(17.0,) * 200, unshared_ms=())


@pytest.mark.parametrize(
    ("measurement", "expected", "outcome"),
    [
        (STEADY, {}, "pass"),
        (STEADY, {"max_median_ms": 10}, "pass"),
        (STEADY, {"max_median_ms": 9.5}, "fail"),
        (STEADY, {"max_startup_ms": 100, "max_first_invoke_ms": 40}, "pass"),
        (STEADY, {"max_startup_ms": 95}, "inconclusive"),
        (STEADY, {"max_startup_ms": 50}, "fail"),
        (STEADY, {"max_first_invoke_ms": 20}, "fail"),
        (STEADY, {"min_speedup_over_cpu": 5}, "pass"),
        (STEADY, {"min_speedup_over_cpu": 6}, "fail"),
        (BUSY, {}, "inconclusive"),
        (BUSY, {"max_median_ms": 11}, "pass"),
        (BUSY, {"max_median_ms": 8}, "inconclusive"),
        (BUSY, {"max_median_ms": 1}, "fail"),
        (BUSY, {"max_first_invoke_ms": 5}, "inconclusive"),
        (BUSY, {"min_speedup_over_cpu": 4}, "inconclusive"),  # the noise may have slowed only the CPU
        (SPIKY, {"max_median_ms": 11}, "pass"),
        (SPIKY, {"max_p95_ms": 20}, "fail"),
        (SPIKY, {"max_p99_ms": 30}, "pass"),
        (replace(SPIKY, samples_ms=((10.0,) * 9 + (30.0,)) * 40, contention=0.14), {"max_p99_ms": 20}, "inconclusive"),
        (OFTEN_SHARED, {}, "pass"),
        (OFTEN_SHARED, {"max_median_ms": 12}, "inconclusive"),
        (OFTEN_SHARED, {"max_p95_ms": 12}, "inconclusive"),
        (OFTEN_SHARED, {"max_median_ms": 9}, "fail"),
        (ALWAYS_SHARED, {}, "inconclusive"),
        (ALWAYS_SHARED, {"max_median_ms": 18}, "pass"),
        (ALWAYS_SHARED, {"max_median_ms": 12}, "inconclusive"),
        (ALWAYS_SHARED, {"max_median_ms": 8}, "fail"),
        (UNSETTLED, {}, "inconclusive"),
        (UNSETTLED, {"max_median_ms": 11}, "inconclusive"),
        (UNSETTLED, {"max_median_ms": 11, "max_startup_ms": 1}, "fail"),
        (replace(STEADY, samples_ms=(10.0,) * 3), {"max_median_ms": 20}, "inconclusive"),
        (replace(STEADY, samples_ms=()), {}, "inconclusive"),
        (replace(STEADY, cpu_samples_ms=()), {"min_speedup_over_cpu": 1}, "inconclusive"),
    ],
)
def test_outcome(measurement, expected, outcome):
    verdict = judge(latency, measurement, **expected)
    assert (verdict.outcome, codes(verdict)) == (outcome, ["too-slow"] * (outcome == "fail"))


def test_the_reported_median_is_of_all_timings():
    figures = judge(latency, OFTEN_SHARED).figures
    assert [figures[name] for name in ("median_ms", "calm_ms", "p10_ms")] == [17, 10, 10]


def test_figures_keep_start_up_apart():
    figures = judge(latency, SPIKY).figures
    names = ("median_ms", "p95_ms", "startup_ms", "first_invoke_ms", "speedup_over_cpu")
    assert [figures[name] for name in names] == [10, 30, 100, 40, 5]


@given(st.lists(st.floats(0, 1e4), min_size=1, max_size=50), st.floats(0.001, 1e4), st.none() | st.floats(0, 1))
def test_a_verdict_never_contradicts_the_median(samples, limit, contention):
    verdict = judge(latency, replace(STEADY, samples_ms=tuple(samples), contention=contention), max_median_ms=limit)
    assert verdict.outcome != ("fail" if verdict.figures["median_ms"] <= limit else "pass")


@pytest.mark.parametrize(
    ("left", "expected"),
    [
        (["CONV_2D"] * 5, ["cpu-fallback", "too-slow"]),
        (["QUANTIZE", "SOFTMAX", "DEQUANTIZE"], ["too-slow"]),
    ],
)
def test_losing_to_the_cpu_is_blamed_on_fallback_only_when_much_fell_back(left, expected):
    on_cpu = tuple(CpuNode(index + 1, op) for index, op in enumerate(left))
    placement = Placement(len(left) + 1, (DelegatedNodes("neutron", "NeutronDelegate", (0,), 1),), on_cpu)
    assert codes(judge(latency, STEADY, evidence={"placement": placement}, min_speedup_over_cpu=9)) == expected


def test_details_show_the_board_state_and_advise_pinning_on_mixed_cores():
    state = BoardState(None, (1800, 2841), 48.25, (0, 4), ("governor: setting it needs root",))
    details = judge(latency, replace(UNSETTLED, mixed_cores=True), evidence={"state": state}).details
    assert details[-3:-1] == (
        "board state: cores 0,4; governor not collected; clocks 1800/2841 MHz; temperature 48.2 C",
        "not set: governor: setting it needs root",
    )
    assert "`cores:`" in details[-1]


def test_medians_have_no_tail():
    medians = replace(STEADY, of_medians=True)
    assert "p95_ms" not in judge(latency, medians).figures
    assert codes(judge(latency, medians, max_p99_ms=99)) == ["unsupported"]
