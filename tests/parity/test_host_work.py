"""What the reference and the noise cost on the host."""

import re
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fixtures.models import model_path
from hil.checks.parity import CHECK, ParityExpectation
from hil.inputs import InputsConfig, make_samples
from hil.inputs.arrays import to_array
from hil.inputs.nudging import Nudger
from hil.lab.lab import host_session
from hil.model import Model
from hil.runner import reference
from hil.runner.adhoc import prepare
from hil.surgery.graph import DraftGraph, serialize
from tests.inputs import graphs


@pytest.fixture
def invokes(monkeypatch, tmp_path):
    monkeypatch.setenv("HIL_CACHE_DIR", str(tmp_path))
    counted = Counter()

    class Counting:
        def run(self, job):
            counted["invokes"] += len(job.samples)
            return host_session().run(job)

    monkeypatch.setattr(reference, "host_session", Counting)
    return counted


@pytest.mark.parametrize(("samples", "most"), [(6, 6 * 5), (300, 300 + 64 * 4)])
def test_a_cold_case_costs_five_runs_a_sample_up_to_a_cap_and_a_warm_one_none(invokes, tmp_path, samples, most):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).integers(-128, 128, (samples, 1, 32, 32, 3), np.int8))
    for expected in (most, 0):
        case = prepare(host_session().board, model=model_path("classifier_int8"), inputs={"files": tmp_path / "x.npy"})
        assert len(list(CHECK.prepare(ParityExpectation(), case).reference)) == samples
        assert invokes.pop("invokes", 0) == expected


@given(seed=st.integers(0, 1000), variant=st.integers(0, 3))
def test_a_nudge_moves_a_quantised_input_by_at_most_one_step(seed, variant):
    model = Model.open(model_path("classifier_int8"))
    (sample,) = make_samples(InputsConfig(random=1, seed=seed), model)
    nudged = Nudger(model, None).sample(sample, variant)
    assert set(np.unique(to_array(nudged[0]).astype(int) - to_array(sample[0]))) == {-1, 0, 1}
    assert nudged == Nudger(model, None).sample(sample, variant)


def test_ids_stay_as_they_are_and_the_table_that_they_look_up_moves():
    model = Model.from_bytes(graphs.lookup())
    nudger, (sample,) = Nudger(model, None), make_samples(InputsConfig(random=1), model)
    assert nudger.sample(sample, 0) == sample
    assert len(nudger.model(0)) == len(model.data)
    assert nudger.model(0) not in (model.data, nudger.model(1))


@pytest.mark.slow
@pytest.mark.exhaustive
def test_memory_does_not_grow_with_the_number_of_samples(project):
    graph = DraftGraph()
    frame = graph.input("frame", "uint8", (1, 600, 600, 3), scale=1 / 255)
    graph.op("ADD", [frame, frame], [graph.output("twice", "uint8", (1, 600, 600, 3), scale=2 / 255)])
    (project.folder / "large.tflite").write_bytes(serialize(graph))
    for number in range(96):
        pixels = np.random.default_rng(number).integers(0, 256, (6, 6, 3), np.uint8)
        Image.fromarray(pixels).save(project.folder / f"{number:02}.png")
    project.write(
        "conftest.py",
        "import resource\n"
        "def pytest_unconfigure():\n"
        "    print('peak KiB', resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)\n",
    )
    peaks = []
    for files in ("0*.png", "*.png"):
        case = {"model": "large.tflite", "inputs": {"files": files}, "targets": {"host": {"delegates": []}}}
        project.suite(large=case)
        finished = project.pytest("-m", "parity", timeout=400)
        assert finished.status == 0, finished
        peaks.append(int(re.search(r"peak KiB (\d+)", finished.output)[1]))
    # The 86 more samples take 93 MB as inputs, and as much again on each side as outputs.
    assert peaks[1] - peaks[0] < 40_000
