"""A busy sibling thread cannot be ordered, so the CPU probe's readings are scripted here."""

import os
import time
from itertools import chain, repeat

import pytest

from fixtures.tools import c_library
from hil.agent.tasks import cpu_probe, latency
from hil.agent.tasks.cpu_probe import CpuProbe, SiblingDetector
from hil.lab.health import known_good
from hil.protocol.files import Blob, InputTensor
from hil.protocol.job import Job
from hil.protocol.timing import LatencyTask

ALONE, SHARED, AT_A_LOWER_CLOCK = CpuProbe(1.0, 2.0), CpuProbe(1.8, 2.0), CpuProbe(1.5, 3.0)


@pytest.fixture
def machine(tmp_path):
    def make(cpu_flags):
        (tmp_path / "proc").mkdir(exist_ok=True)
        (tmp_path / "proc/cpuinfo").write_text(f"flags\t: fpu {cpu_flags}\n")
        return lambda threads=1: SiblingDetector(str(tmp_path), threads, str(tmp_path))

    return make


def test_a_job_that_never_has_the_core_to_itself_learns_that_from_an_earlier_one(machine, tmp_path):
    core = machine("hypervisor")
    assert core().highest_ratio([0.9] * 9) > 0.9
    core().remember([0.5] * 9)
    core().remember([0.9] * 9)
    assert 0.5 < core().highest_ratio([0.9] * 9) < 0.9
    assert core(threads=2).highest_ratio([0.9] * 9) > 0.9
    (file,) = tmp_path.glob("cpu-probe-*")
    os.utime(file, (time.time() - 7200,) * 2)
    assert core().highest_ratio([0.9] * 9) > 0.9


@pytest.mark.parametrize("content", ["", "nan", "0", "-1", "\0\0\0"])
def test_a_damaged_memory_is_ignored(machine, tmp_path, content):
    core = machine("hypervisor")
    core().remember([0.5])
    next(tmp_path.glob("cpu-probe-*")).write_text(content)
    assert 0.9 < core().highest_ratio([0.9]) < 1.5


def test_a_lucky_reading_does_not_condemn_the_rest(machine):
    assert machine("hypervisor")().highest_ratio([0.1, 0.1, 0.5, 0.5, 0.5]) > 0.5


def test_a_board_without_siblings_sets_nothing_aside(machine):
    assert machine("asimd")().highest_ratio([0.5] * 9) == float("inf")


class Listener:
    def __init__(self, folder):
        self.cache_dir, self.evidence = str(folder), {}

    def phase(self, *_):
        pass

    def report(self, **evidence):
        self.evidence.update(evidence)


@pytest.fixture
def measure(tmp_path, monkeypatch):
    monkeypatch.setattr(cpu_probe, "_has_siblings", lambda _root: True)
    monkeypatch.setattr(latency, "contention", lambda _readings: 0.0)
    zeros = InputTensor("int8", known_good.SHAPE, Blob.of_bytes(bytes(256)))

    def measure(readings, duration_s):
        monkeypatch.setattr(CpuProbe, "take", readings.__next__)
        task, listener = LatencyTask(10, duration_s=duration_s), Listener(tmp_path)
        latency.run(
            Job(Blob.of_file(known_good.MODEL), ((zeros, zeros),), library=str(c_library()), task=task), listener
        )
        return listener.evidence["measurement"]

    return measure


def test_a_lower_clock_is_not_a_sibling(measure):
    assert measure(chain(repeat(ALONE, 10), repeat(AT_A_LOWER_CLOCK)), 0).unshared_ms is None


def test_timings_beside_a_sibling_are_kept_but_not_called_unshared(measure):
    taken = measure(chain(repeat(ALONE, 14), repeat(SHARED)), 0)  # two readings a turn, and one timing
    assert (len(taken.samples_ms), taken.unshared_ms) == (10, taken.samples_ms[:7])
    assert (taken.cpu_loop_ms, taken.cpu_hash_ms) == ALONE


def test_it_goes_on_until_the_sibling_rests(measure):
    measure(repeat(ALONE), 0)
    taken = measure(chain(repeat(SHARED, 60), repeat(ALONE)), 0.2)
    assert len(taken.unshared_ms) >= 20
    assert taken.cpu_loop_ms == ALONE.loop_ms


def test_it_gives_up_on_a_sibling_that_never_rests(measure):
    measure(repeat(ALONE), 0)
    taken = measure(repeat(SHARED), 0.02)
    assert (taken.unshared_ms, taken.cpu_loop_ms) == ((), SHARED.loop_ms)
