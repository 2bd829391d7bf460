"""The verdicts of `contention`, `startup` and `energy` on made-up measurements, and the reading of meters."""

from dataclasses import replace
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fixtures.models import model_path
from hil.agent.tasks.contention import _thinned
from hil.agent.tasks.energy import SensorError, watts_of
from hil.checks import Observation, Snapshot, contention, energy, startup
from hil.lab.transports.meter import CommandMeter, watts_in
from hil.model import Model
from hil.protocol.contention import ContentionMeasurement, ContentionTask, ModelRuns, Pace
from hil.protocol.energy import EnergyMeasurement, EnergyTask, PowerSensor, PowerWindow
from hil.protocol.evidence import Evidence
from hil.protocol.files import Blob
from hil.protocol.job import Companion, Job
from hil.protocol.placement import Placement
from hil.protocol.startup import CacheUse, StartupMeasurement
from hil.runner.snapshots import compared
from tests.support.waiting import wait_until
from tests.timing.judging import codes, judge

NOTHING = Blob.of_bytes(b"")
MODEL = Model.open(model_path("classifier_int8"))


def contended(together=(20, 20), overlap=1.0, waiting=0.0, rate_hz=None, **keys):
    models = tuple(
        ModelRuns(name, Placement(0, (), ()), (10.0,) * 30, (float(ms),) * 30, overlap, 50, waiting=waiting)
        for name, ms in zip("ab", together, strict=True)
    )
    job = Job(NOTHING, (), task=ContentionTask((Pace(), Pace(rate_hz))), companions=(Companion(NOTHING, (), (), 1),))
    seen = Observation(job, Evidence(measurement=ContentionMeasurement(models)), MODEL, MODEL)
    return contention.CHECK.judge(contention.ContentionExpectation(**{"with": "b.tflite"}, **keys), seen)


def started(cold=(900, 1000, 5000), warm=(90, 100, 110), waiting=0.0, cache=None, kib=50_000, **keys):
    def starts(times):
        return [startup._TimedStart(Evidence(), StartupMeasurement(ms, waiting, kib, cache)) for ms in times]

    seen = Observation(Job(NOTHING, ()), Evidence(), MODEL, MODEL, measured=(starts(cold), starts(warm)))
    return startup.CHECK.judge(startup.StartupExpectation(**keys), seen)


def metered(above=(2, 2, 2, 2, 2), idle=lambda at: 1.0, per_s=20, lag_s=0.0, **keys):
    """Windows of a second, with a hundred inferences in each busy one."""
    windows = tuple(PowerWindow(at, at + 1, 100 * (at % 2), 0.0) for at in range(11))
    times = [(number + 0.5) / per_s for number in range(11 * per_s)]
    readings = tuple((at + lag_s, idle(at) + (above[int(at) // 2] if int(at) % 2 else 0)) for at in times)
    return judge(energy, EnergyMeasurement(windows, readings), task=EnergyTask(), **keys)


@pytest.mark.parametrize(
    ("verdict", "keys", "outcome", "code"),
    [
        (contended, {"max_slowdown": 2.5}, "pass", None),
        (contended, {"together": (20, 30), "max_slowdown": 2.5}, "fail", "too-slow"),
        (contended, {"together": (20, 30), "max_slowdown": 2.5, "waiting": 0.3}, "inconclusive", None),
        (contended, {"max_slowdown": 2.5, "waiting": 0.3}, "inconclusive", None),  # the time alone may be too long
        (contended, {"together": (10, 10), "overlap": 0.0, "max_slowdown": 2.5}, "inconclusive", None),
        (contended, {"rate_hz": 30}, "pass", None),
        (contended, {"rate_hz": 60}, "fail", "too-slow"),
        (started, {"max_cold_ms": 1000, "max_warm_ms": 100, "max_memory_mb": 52}, "pass", None),
        (started, {"max_cold_ms": 950}, "inconclusive", None),
        (started, {"max_warm_ms": 80}, "fail", "too-slow"),
        (started, {"max_warm_ms": 80, "waiting": 0.3}, "inconclusive", None),
        (started, {"waiting": 0.3}, "inconclusive", None),
        (started, {"max_memory_mb": 50, "waiting": 0.3}, "fail", "too-much-memory"),
        (started, {"max_memory_mb": 50, "kib": None}, "inconclusive", None),
        (started, {"cache": CacheUse(1, 0, 0)}, "fail", "cache-unused"),
        (started, {"cache": CacheUse(2, 2, 1)}, "pass", None),  # it may keep an index or a log there
        (metered, {"max_mj": 21}, "pass", None),
        (metered, {"max_mj": 19}, "fail", "too-much-energy"),
        (metered, {"above": (2, 2, 3, 2, 2), "max_mj": 21}, "inconclusive", None),
        (metered, {"above": (2, 2, 2, 0, 0), "max_mj": 99}, "inconclusive", None),
        (metered, {"above": (0, 0, 0, 0, 0), "max_mj": 99}, "lab-fault", "bad-meter"),
        (metered, {"per_s": 2, "max_mj": 99}, "lab-fault", "bad-meter"),
    ],
)
def test_verdicts(verdict, keys, outcome, code):
    found = verdict(**keys)
    assert (found.outcome, codes(found)) == (outcome, [code] if code else []), found


@given(st.floats(0.01, 20), st.floats(0.1, 10), st.floats(0, 0.1), st.floats(0, 0.2))
def test_energy_is_found_under_a_drifting_idle_power_and_a_lagging_meter(above, idle, drift, lag_s):
    figures = metered([above] * 5, lambda at: idle + drift * at, lag_s=lag_s).figures
    assert figures["mj"] == pytest.approx(above * 10)


@pytest.mark.parametrize(
    ("check", "before", "after", "trend"),
    [
        (contention, contended(), contended((22, 22)), "same"),
        (contention, contended((30, 20)), contended((30, 26)), "regressed"),
        (contention, contended(), contended((26, 26), waiting=0.3), "inconclusive"),
        (contention, contended(waiting=0.3), contended(), "inconclusive"),
        (startup, started(), started(warm=(130, 140, 150)), "regressed"),
        (startup, started(), started(warm=(100, 140, 150)), "inconclusive"),
        (startup, started(), started(kib=60_000), "regressed"),
        (startup, started(kib=2000), started(kib=2800), "same"),
        (energy, metered(), metered([2.5] * 5), "regressed"),
        (energy, metered(), metered([1.5] * 5), "improved"),
    ],
)
def test_against_a_baseline(check, before, after, trend):
    old, new = Snapshot(before.figures), Snapshot(after.figures, declared=after.declared)
    assert check.CHECK.compare(old, new).trend == trend
    assert check.CHECK.compare(new, new).trend == "same"


def sensor(tmp_path, kind, files, **keys):
    (folder := tmp_path / "class" / kind / f"{kind}3").mkdir(parents=True)
    for name, value in {"name": "rail", **files}.items():
        (folder / name).write_text(f"{value}\n")
    return watts_of(replace(PowerSensor(kind, "rail"), **keys), str(tmp_path))


@pytest.mark.parametrize(
    ("kind", "files", "keys"),
    [
        ("hwmon", {"power1_input": 2_500_000, "in1_input": 1, "curr1_input": 1}, {}),
        ("hwmon", {"power1_average": 2_500_000, "label": "VDD_SOC"}, {"device": "VDD_SOC"}),
        ("hwmon", {"in2_input": 5000, "curr2_input": 500}, {"channel": 2}),
        ("power_supply", {"power_now": 2_500_000}, {"device": "power_supply3"}),
        ("power_supply", {"voltage_now": 5_000_000, "current_now": -500_000, "status": "Discharging"}, {}),
    ],
)
def test_sensors_are_read_in_the_kernels_units(tmp_path, kind, files, keys):
    assert sensor(tmp_path, kind, files, **keys)() == pytest.approx(2.5)


@pytest.mark.parametrize(
    ("kind", "files", "keys", "said"),
    [
        ("hwmon", {"temp1_input": 40_000}, {}, "no readable power1_input"),
        ("hwmon", {}, {"device": "ina226"}, "It has: rail"),
        ("power_supply", {"power_now": 1, "type": "Battery", "status": "Charging"}, {}, "Unplug"),
    ],
)
def test_a_sensor_that_cannot_serve_says_why(tmp_path, kind, files, keys, said):
    with pytest.raises(SensorError, match=said):
        sensor(tmp_path, kind, files, **keys)


@given(
    st.integers(0, 99_999),
    st.sampled_from(
        ["{w}", " {w}\t", "{comma}", "{w} W", "{w}w", "power: {mw} mW", "5.02V 0.5A {w}W 7mWh", "{w:e}", "{mw}000 µW"]
    ),
)
def test_a_commands_reading_may_be_spelt_in_many_ways(mw, spelling):
    line = spelling.format(mw=mw, w=mw / 1000, comma=str(mw / 1000).replace(".", ","))
    assert watts_in(line) == pytest.approx(mw / 1000)


@pytest.mark.parametrize(
    "line", ["", "watts", "nan", "inf", "5.02 0.5 2.5", "1 W of 2 W", "5.02 V", "error 5", "2,500 mW"]
)
def test_any_other_line_is_no_reading(line):
    assert watts_in(line) is None


def test_a_command_that_ends_is_run_again():
    meter = CommandMeter(r"echo a header; printf '\033[32m2.5\033[0m'")
    with meter.running():
        wait_until(lambda: len(meter.readings) >= 3)
    assert ({watts for _, watts in meter.readings}, meter.last_other_line) == ({2.5}, "a header")


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        (["3.0 W", "1"], "both watts (3) and a bare number (1)"),
        (["3.0", "3.1", "-1"], "negative reading, -1 W"),
        (["3.0 W", "\N{MINUS SIGN}1 W"], "negative reading, -1 W"),
        (["cpu: 3.0 W", "gpu: 1 W"], "watts after 'gpu'"),
        (["3.0", "1", "3.1", "1"], "Every second number that its command printed was 1"),
        (["a header", "power: 900 mW", "power: 1.1 W", "power: 1 W"], ""),
        (["3", "2.5", "3"], ""),
    ],
)
def test_a_commands_stray_numbers_are_a_problem(lines, said):
    meter = CommandMeter("printf '%s\\n' " + " ".join(f"'{line}'" for line in lines * 20))
    with meter.running():
        wait_until(lambda: len(meter._printed) >= 60)
    assert (said in meter.problem, bool(meter.problem)) == (True, bool(said)), meter.problem


@pytest.mark.parametrize("failed_read", [-1.0, 0.0, 1e-6])
def test_failed_reads_do_not_lower_the_energy(failed_read):
    found = metered(idle=lambda at: failed_read - 2 if int(at) % 2 and int(at * 20) % 2 else 1.0, max_mj=15)
    assert (found.outcome, codes(found), found.figures) == ("lab-fault", ["bad-meter"], {})


def test_a_rail_that_is_off_at_idle_may_read_zero():
    assert metered(idle=lambda at: 0.01 * (int(at * 20) % 2)).figures["mj"] == pytest.approx(20, rel=0.01)


def test_a_sensor_that_changes_its_sign_reads_negative(tmp_path):
    watts = sensor(tmp_path, "hwmon", {"power1_input": 2_500_000})
    (tmp_path / "class/hwmon/hwmon3/power1_input").write_text("-1\n")
    assert watts() < 0


def stalling(**keys):
    """Each model loses its core for 16 ms in one invoke of twenty."""
    runs = ModelRuns("a", Placement(0, (), ()), (0.25,) * 600, ((0.25,) * 19 + (16.25,)) * 30, 1.0, 900)
    task = ContentionTask((Pace(keys.get("rate_hz")),))
    seen = Observation(Job(NOTHING, (), task=task), Evidence(measurement=ContentionMeasurement((runs,))), MODEL, MODEL)
    return contention.CHECK.judge(contention.ContentionExpectation(**{"with": "b.tflite"}, **keys), seen)


@pytest.mark.parametrize("keys", [{"max_slowdown": 2}, {"rate_hz": 1000}])
def test_contention_counts_the_stalls_that_a_median_hides(keys):
    found = stalling(**keys)
    assert (found.outcome, codes(found)) == ("fail", ["too-slow"])
    assert (found.figures["slowdown"], found.figures["together_ms"]) == pytest.approx((4.2, 1.05))


@pytest.mark.parametrize(
    ("average", "together_ms", "trend"),
    [({}, 1.05, "same"), ({}, 0.25, "inconclusive"), ({"kind of average": "mean"}, 0.25, "regressed")],
)
def test_contention_is_held_to_a_baseline_of_medians_as_far_as_that_can_tell(average, together_ms, trend):
    before = Snapshot({"together_ms": together_ms}, basis={"other models or their rates": "([], [None])", **average})
    found = compared(contention.CHECK, before, Snapshot(stalling().figures, basis=stalling().basis))
    assert (found.trend, "holds medians" in found.text) == (trend, trend == "inconclusive")


@given(st.integers(1, 3000), st.integers(2, 200))
def test_thinning_keeps_the_time_that_the_invokes_took(invokes, period):
    timings = [16.0 if number % period == 1 else 0.25 for number in range(invokes)]
    kept = _thinned([(0.0, ms) for ms in timings])
    assert (len(kept), fmean(kept)) == (min(invokes, 300), pytest.approx(fmean(timings)))
