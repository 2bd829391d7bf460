import os
import signal
import subprocess
import sys
import threading

import pytest

from hil.agent import tuning
from hil.agent.sensors import Sensors
from hil.agent.tasks.meter import usable_cores
from hil.agent.tuning import tuned
from hil.protocol.board import BoardState
from hil.protocol.timing import Tuning

CORES = tuple(sorted(os.sched_getaffinity(0)))
POLICIES = "devices/system/cpu/cpufreq"


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")


@pytest.fixture
def sysfs(tmp_path):
    root = tmp_path / "sys"
    for policy, governor, khz in ((0, "ondemand", 1800000), (4, "schedutil", 2841600)):
        files = {
            "scaling_governor": governor,
            "scaling_cur_freq": khz,
            "scaling_available_governors": "ondemand performance schedutil",
        }
        write(root / POLICIES / f"policy{policy}", files)
    for zone, (kind, milli) in enumerate([("cpu-thermal", 61500), ("soc-thermal", 58000), ("battery", 90000)]):
        write(root / f"class/thermal/thermal_zone{zone}", {"type": kind, "temp": milli})
    return root


def state_under(settings, tmp_path, sysfs):
    with tuned(settings, str(tmp_path), str(sysfs)) as state:
        return state()


def governor(sysfs):
    return Sensors(str(sysfs)).governor()


def test_state_names_governors_clocks_and_the_hottest_compute_zone(tmp_path, sysfs):
    assert state_under(Tuning(), tmp_path, sysfs) == BoardState("ondemand,schedutil", (1800, 2841), 61.5, CORES)


@pytest.mark.parametrize("reading", ["", "garbage", "-274000", "2147483647"])
def test_a_broken_sensor_is_skipped(sysfs, reading):
    write(sysfs, {"class/thermal/thermal_zone0/temp": reading})
    assert Sensors(str(sysfs)).temperature_c() == 58


def test_a_board_without_sensors_says_what_was_not_set_and_still_pins(tmp_path):
    state = state_under(Tuning(CORES[:1], "performance", 40), tmp_path, tmp_path / "none")
    assert (state.governor, state.clocks_mhz, state.temperature_c, state.cores) == (None, (), None, CORES[:1])
    assert [reason.split(":")[0] for reason in state.not_set] == ["cool_to_c", "governor"]


def test_settings_are_restored_after_an_error(tmp_path, sysfs):
    def fail():
        with tuned(Tuning(CORES[:1], "performance"), str(tmp_path), str(sysfs)) as state:
            assert (state().governor, state().cores, state().not_set) == ("performance", CORES[:1], ())
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert governor(sysfs) == "ondemand,schedutil"
    assert os.sched_getaffinity(0) == set(CORES)
    assert os.listdir(tmp_path) == ["sys"]


@pytest.mark.parametrize("cores", [(1000,), (CORES[0], 1000)])
def test_absent_cores_are_not_set(tmp_path, sysfs, cores):
    state = state_under(Tuning(cores), tmp_path, sysfs)
    assert state.cores == CORES
    assert "[1000] cannot be used" in state.not_set[0]


def test_an_unknown_governor_lists_those_on_offer(tmp_path, sysfs):
    state = state_under(Tuning(governor="turbo"), tmp_path, sysfs)
    assert state.not_set == ("governor: the board offers ondemand, performance, schedutil, not turbo",)


def test_a_governor_that_one_cluster_refuses_is_set_on_none(tmp_path, sysfs, monkeypatch):
    real = tuning._set_governor

    def refuse_second(policy, name):
        if policy.endswith("policy4"):
            raise PermissionError
        real(policy, name)

    monkeypatch.setattr(tuning, "_set_governor", refuse_second)
    state = state_under(Tuning(governor="performance"), tmp_path, sysfs)
    assert (state.governor, state.not_set) == ("ondemand,schedutil", ("governor: setting it needs root",))


def test_cooling_waits_for_the_temperature(tmp_path, sysfs):
    write(tmp_path, {"cooler": 59000})
    timer = threading.Timer(0.1, os.replace, (tmp_path / "cooler", sysfs / "class/thermal/thermal_zone0/temp"))
    timer.start()
    state = state_under(Tuning(cool_to_c=60), tmp_path, sysfs)
    assert (state.temperature_c, state.not_set) == (59, ())


def test_cooling_gives_up(tmp_path, sysfs):
    state = state_under(Tuning(cool_to_c=30, cool_timeout_s=0.1), tmp_path, sysfs)
    assert state.not_set == ("cool_to_c: still 61.5 C after 0.1 s",)


KILLED_AGENT = """
import os, signal, sys
from hil.agent.tuning import tuned
from hil.protocol.timing import Tuning
fork, forked = os.fork, []
os.fork = lambda: forked.append(fork()) or forked[-1]
with tuned(Tuning(governor="performance"), *sys.argv[1:3]) as state:
    print(state().governor, flush=True)
    if sys.argv[3] == "both":
        os.kill(forked[0], signal.SIGKILL)
    os.kill(os.getpid(), signal.SIGKILL)
"""


def kill_while_tuned(tmp_path, sysfs, whom):
    done = subprocess.run([sys.executable, "-c", KILLED_AGENT, tmp_path, sysfs, whom], capture_output=True, timeout=60)
    assert (done.returncode, done.stdout) == (-signal.SIGKILL, b"performance\n")


def test_the_guardian_restores_the_governor_of_a_killed_agent(tmp_path, sysfs):
    kill_while_tuned(tmp_path, sysfs, "agent")  # returns once the guardian too has closed its output
    assert governor(sysfs) == "ondemand,schedutil"


def test_the_next_job_restores_the_governor_when_the_guardian_was_killed_too(tmp_path, sysfs):
    kill_while_tuned(tmp_path, sysfs, "both")
    assert governor(sysfs) == "performance"
    assert state_under(Tuning(), tmp_path, sysfs).governor == "ondemand,schedutil"


@pytest.mark.parametrize("text", ["", "{", "[]", '{"/elsewhere": "performance"}'])
def test_a_damaged_journal_is_dropped(tmp_path, sysfs, text):
    write(tmp_path, {"governors.v1.json": text})
    assert state_under(Tuning(), tmp_path, sysfs).governor == "ondemand,schedutil"
    assert os.listdir(tmp_path) == ["sys"]


@pytest.mark.skipif(len(CORES) < 2, reason="needs two cores")
def test_mixed_cores_go_away_when_pinned(tmp_path, sysfs):
    write(sysfs, {f"devices/system/cpu/cpu{core}/cpu_capacity": 400 + core for core in CORES})
    assert Sensors(str(sysfs)).mixed_cores()
    with tuned(Tuning(CORES[:1]), str(tmp_path), str(sysfs)):
        assert not Sensors(str(sysfs)).mixed_cores()


@pytest.mark.parametrize(
    ("cgroup", "files", "cores"),
    [
        ("0::/a/b", {"a/cpu.max": "50000 100000", "a/b/cpu.max": "max 100000"}, 0.5),
        ("0::/", {"cpu.max": "max 100000"}, len(CORES)),
        ("3:cpu,cpuacct:/a", {"cpu,cpuacct/a/cpu.cfs_quota_us": 25000, "cpu,cpuacct/a/cpu.cfs_period_us": 10**5}, 0.25),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 10**5}, len(CORES)),
    ],
)
def test_usable_cores_heed_a_cgroup_quota(tmp_path, cgroup, files, cores):
    write(tmp_path, {"proc/self/cgroup": cgroup})
    write(tmp_path / "sys/fs/cgroup", files)
    assert usable_cores(str(tmp_path)) == cores
