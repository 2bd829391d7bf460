"""`load`, as the other tasks use it."""

import os
import time
from dataclasses import replace

import numpy as np
import pytest

from fixtures import tools
from hil.agent.tasks.loaded import LoadedModel
from hil.runtime import TfLiteError
from tests.runtime import models
from tests.runtime.jobs import XNNPACK, array_of, make_job, stand_in


class Progress:
    def __init__(self):
        self.phases, self.evidence = [], {}

    def phase(self, name, timeout_s=None):
        self.phases.append(name)

    def report(self, **evidence):
        self.evidence.update(evidence)


def threads():
    return set(os.listdir("/proc/self/task"))


def test_phases_are_named_in_order(library_path):
    job, progress = make_job("classifier_int8", stand_in("vx"), XNNPACK, library=str(library_path)), Progress()
    with LoadedModel(job, progress) as loaded:
        loaded.write(job.samples[0])
        assert loaded.first_invoke() > 0
    assert progress.phases == ["load", "delegate:vx", "delegate:xnnpack", "allocate", "first-invoke", "close"]


def test_keywords_override_the_job_and_can_leave_the_evidence_alone(library_path):
    job, progress = make_job("classifier_neutron", stand_in("neutron"), library=str(library_path)), Progress()
    with LoadedModel(
        replace(job, model=make_job("classifier_int8").model), progress, delegates=(), report=False
    ) as loaded:
        loaded.write(job.samples[0])
        loaded.first_invoke()
        assert (loaded.placement().total_nodes, loaded.delegates, progress.evidence) == (9, {}, {})


@pytest.mark.parametrize(("options", "workers"), [({}, 1), ({"num_threads": "4"}, 3)])
def test_xnnpack_gets_its_threads_and_closing_ends_them(library_path, options, workers):
    job = make_job("classifier_twin_float", replace(XNNPACK, options=options), library=str(library_path))
    before = threads()
    with LoadedModel(replace(job, threads=2), Progress()):
        started = threads() - before
    assert len(started) == workers
    deadline = time.monotonic() + 30
    while started & threads() and time.monotonic() < deadline:  # the kernel lists a joined thread a moment longer
        time.sleep(0.001)
    assert not started & threads()


def test_variables_can_be_reset(library_path):
    job = make_job(models.running_sum(), samples=[[np.ones((1, 1), "float32")]], library=str(library_path))
    sums = []
    with LoadedModel(job, Progress()) as loaded:
        for reset in (False, False, True):
            if reset:
                loaded.reset_variables()
            loaded.write(job.samples[0])
            loaded.invoke()
            sums.append(array_of(loaded.read()[0]).item())
    assert sums == [1, 2, 1]


def test_nothing_touches_the_interpreter_after_the_block(library_path):
    job = make_job("classifier_int8", stand_in("vx"), library=str(library_path))
    with LoadedModel(job, Progress()) as loaded:
        vx = loaded.delegates["vx"]
    assert vx.pointer == 0
    for use in (loaded.invoke, loaded.read, lambda: loaded.write(job.samples[0])):
        with pytest.raises(TfLiteError):
            use()


def test_a_custom_allocation_is_where_tflite_reads(library_path):
    job = make_job(models.add_one(), library=str(library_path))
    memory = np.zeros(32, "float32")
    aligned = memory[-memory.ctypes.data % 64 // 4 :][:4]
    with LoadedModel(job, Progress()) as loaded:
        interpreter = loaded.interpreter
        if library_path != tools.c_library("2.17.1"):
            with pytest.raises(TfLiteError, match="custom allocation"):
                interpreter.set_custom_allocation(interpreter.inputs[0], aligned.ctypes.data, 16)
            return
        interpreter.set_custom_allocation(interpreter.inputs[0], aligned.ctypes.data, 16, memory)
        interpreter.allocate()
        aligned[:] = [5, 6, 7, 8]
        loaded.invoke()
        assert array_of(loaded.read()[0]).tolist() == [[6, 7, 8, 9]]
