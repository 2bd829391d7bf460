import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from hil.checks import thread_scaling
from hil.protocol.timing import ThreadRound, ThreadScalingMeasurement
from tests.timing.judging import codes, judge


def rounds(speedups, *, started=1, share=0.5, contention=0.01, cores=4):
    taken = []
    for number, speedup in enumerate(speedups):
        taken.append(ThreadRound(number, 1, 10.0, 1.0, 0, 0.0, contention))
        taken.append(ThreadRound(number, 2, 10.0 / speedup, 1 / (1 - share), started, share, contention))
    return ThreadScalingMeasurement(tuple(taken), cores)


def test_a_clear_speedup_passes_despite_one_bad_round():
    verdict = judge(thread_scaling, rounds([1.8] * 9 + [0.9]), min_speedup=1.3)
    assert verdict.outcome == "pass"
    assert verdict.figures == pytest.approx(
        {"speedup": 1.8, "speedup_low": 1.8, "speedup_high": 1.8, "cpu_over_wall": 2}
    )


@pytest.mark.parametrize("contention", [0.0, 0.9, None])
@pytest.mark.parametrize("started", [0, 1])
def test_ignored_threads_fail_whatever_the_noise_and_the_limit(contention, started):
    measurement = rounds([0.5, 2.0] * 5, started=started, share=0.0, contention=contention)
    assert codes(judge(thread_scaling, measurement, min_speedup=0.1)) == ["threads-ignored"]


def test_a_pool_that_outlives_its_interpreter_is_not_taken_for_ignored_threads():
    assert judge(thread_scaling, rounds([1.8] * 10, started=0)).outcome == "pass"


def test_busy_threads_that_do_not_help_are_poor_scaling():
    assert codes(judge(thread_scaling, rounds([1.05] * 10), min_speedup=1.3)) == ["poor-scaling"]


@pytest.mark.parametrize(
    "measurement",
    [
        rounds([1.0, 1.6] * 5),
        rounds([1.0] * 9 + [1.6]),
        rounds([1.25] * 10, contention=0.1),
        rounds([1.8] * 10, contention=0.5),
        rounds([1.8] * 5),
        rounds([1.0] * 10, started=0, share=0.0, cores=1.5),
        rounds([]),
    ],
)
def test_noise_and_too_few_cores_are_inconclusive(measurement):
    assert judge(thread_scaling, measurement, min_speedup=1.3).outcome == "inconclusive"


@given(st.lists(st.floats(0.01, 100), min_size=1, max_size=20), st.floats(0.16, 1), st.floats(0.05, 0.9))
def test_working_threads_never_fail_on_a_busy_machine(speedups, contention, share):
    assert judge(thread_scaling, rounds(speedups, share=share, contention=contention)).outcome == "inconclusive"


@pytest.mark.parametrize(("many_ms", "outcome"), [(5.0, "pass"), (10.0, "fail")])
def test_timings_alone_are_judged_when_there_are_no_witnesses(many_ms, outcome):
    taken = tuple(ThreadRound(n, threads, ms) for n in range(6) for threads, ms in ((1, 10.0), (2, many_ms)))
    verdict = judge(thread_scaling, ThreadScalingMeasurement(taken, 8))
    assert verdict.outcome == outcome
    assert "cpu_over_wall" not in verdict.figures
    assert "not collected" in verdict.details[1]


@pytest.mark.parametrize(
    "bad", [{"threads": [2]}, {"threads": [2, 2]}, {"threads": [0, 1]}, {"min_speedup": 0}, {"governor": "a b"}]
)
def test_bad_expectations_are_refused(bad):
    with pytest.raises(ValidationError):
        thread_scaling.ThreadScalingExpectation(**bad)


def test_thread_counts_may_come_in_any_order():
    assert thread_scaling.ThreadScalingExpectation(threads=["4", "1", "2"]).threads == (1, 2, 4)
