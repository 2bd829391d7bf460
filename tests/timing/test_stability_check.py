import math
import struct
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hil.agent.tasks.stability.watch import FreezeWatch, OutputWatch, distance
from hil.checks import stability
from hil.protocol.files import OutputTensor
from hil.protocol.stability import (
    Freeze,
    OutputDifference,
    ResourceUsage,
    SoakWindow,
    StabilityMeasurement,
    StabilityTask,
)
from tests.timing.judging import codes, judge

STAGES = ("soak", "cpu-load", "cache", "reload", "together")


def soak(kib=lambda n: 0, descriptors=lambda n: 0, ms=lambda n: 10.0, degrees=lambda n: None, contention=0.0):
    windows = tuple(
        SoakWindow(ResourceUsage(n, 50_000 + int(kib(n)), 5 + int(descriptors(n))), ms(n), contention, degrees(n))
        for n in range(20, 501, 20)
    )
    return StabilityMeasurement(500, windows, stages=STAGES)


def changed(*differences, **fields):
    return replace(
        soak(), differences=tuple(OutputDifference(s, "out", "run 3", *rest) for s, *rest in differences), **fields
    )


def slowing(n):
    return 10 + n / 20


@pytest.mark.parametrize(
    ("measurement", "expected"),
    [
        (soak(), []),
        (soak(kib=lambda n: 4 * n), ["memory-leak"]),
        (soak(kib=lambda n: 100 * min(n, 100)), []),  # warm-up
        (soak(kib=lambda n: 9000 * (n > 300), descriptors=lambda n: n > 300), []),  # a pool that grew once
        (soak(descriptors=lambda n: n / 50), ["descriptor-leak"]),
        (soak(ms=slowing), ["thermal-slowdown"]),
        (soak(ms=slowing, degrees=lambda n: 40 + n / 10), ["thermal-slowdown"]),
        (soak(ms=slowing, degrees=lambda n: 40), ["too-slow"]),
        (soak(ms=lambda n: 100.0 if n == 500 else 10.0), []),
        (soak(ms=lambda n: 0.1 if n < 250 else 0.18), []),  # too brief to mean anything
        (changed(("soak", True, 1.0), ("together", True, 9.0)), ["output-drift"]),
        (changed(("soak", False, 1e-7)), []),
        (changed(("cpu-load", False, None)), ["output-nan"]),
        (changed(("soak", True, 9.0), ("soak", False, None), freeze=Freeze("soak", "run 3")), ["output-nan"]),
        (changed(("soak", True, 9.0), freeze=Freeze("soak", "run 3")), ["output-frozen"]),
        (changed(("cache", True, 9.0), ("reload", True, 9.0), responds=False), ["cache-mismatch"]),
        (changed(("reload", True, 9.0), responds=False), ["output-frozen"]),
        (changed(responds=False), ["reference-constant"]),
        (changed(("together", True, 9.0)), ["models-interfere"]),
    ],
)
def test_causes(measurement, expected):
    verdict = judge(stability, measurement, task=StabilityTask())
    assert (verdict.outcome, codes(verdict)) == ("fail" if expected else "pass", expected)


def test_a_slowdown_on_a_busy_machine_is_inconclusive():
    assert judge(stability, soak(ms=slowing, contention=0.5), task=StabilityTask()).outcome == "inconclusive"


@pytest.mark.parametrize(("integer", "size"), [(True, 3.0), (True, 12345.0), (False, 0.012349)])
def test_the_suggested_tolerance_passes(integer, size):
    measurement = changed(("soak", integer, size))
    key, value = judge(stability, measurement, task=StabilityTask()).causes[0].remedy.split("`")[1].split(": ")
    assert judge(stability, measurement, task=StabilityTask(), **{key: value}).outcome == "pass"


def tensor(values, dtype="int8", code="b"):
    return OutputTensor("out", dtype, (len(values),), struct.pack(f"<{len(values)}{code}", *values))


@given(st.lists(st.tuples(st.integers(-128, 127), st.integers(-128, 127)), min_size=1))
def test_integer_distance_is_in_steps(pairs):
    assert distance(*map(tensor, zip(*pairs, strict=True))) == max(abs(a - b) for a, b in pairs)


@given(st.lists(st.tuples(st.floats(width=32), st.floats(width=32)), min_size=1))
def test_float_distance_is_finite_or_none(pairs):
    size = distance(*(tensor(values, "float32", "f") for values in zip(*pairs, strict=True)))
    assert size is None or 0 <= size <= 2


@pytest.mark.parametrize(
    ("before", "after", "size"),
    [([4, 1], [4, 2], 0.25), ([0.0], [-0.0], 0), ([1], [math.nan], None), ([math.nan, 1], [math.nan, 2], 0.5)],
)
def test_float_distance(before, after, size):
    assert distance(tensor(before, "float16", "e"), tensor(after, "float16", "e")) == size


def test_a_difference_keeps_its_first_place_and_its_worst_size():
    watch = OutputWatch()
    for run, value in enumerate([0, 1, 7, 2]):
        watch.compare("soak", f"run {run}", (tensor([0]),), (tensor([value]),))
    assert list(watch.differences.values()) == [OutputDifference("soak", "out", "run 1", True, 7)]


@pytest.mark.parametrize(("later", "freeze"), [([1, 1, 2] * 4, None), ([1, 1] + [2] * 9, Freeze("soak", "run 2"))])
def test_one_output_of_several_can_freeze_and_a_constant_one_cannot(later, freeze):
    watch = FreezeWatch([(tensor([5]), tensor([value])) for value in (1, 1, 2)])
    for run, value in enumerate(later):
        watch.follow("soak", f"run {run}", (tensor([5]), tensor([value])))
    assert watch.freeze == freeze
