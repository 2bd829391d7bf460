from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from hil.errors import UsageError
from hil.inputs import InputsConfig, make_samples
from hil.inputs.arrays import to_array
from hil.model import Model
from hil.protocol.evidence import Evidence
from hil.protocol.files import Blob, OutputTensor
from hil.protocol.job import Job
from hil.runner.reference import host_reference
from hil.surgery.graph import DraftGraph, serialize
from tests.inputs.graphs import arrays, doubling_loop, lookup, taking

IMAGE = taking(("image", "int8", (1, 16, 16, 3), {"scale": 0.5, "zero_point": -28}))
FREE = taking(("a", "float32", (1, 1, 4), {"shape_signature": (-1, -1, 4)}), ("b", "float32", (2,)))
TYPES = "float32 float16 bfloat16 float64 int4 int8 uint8 int16 int32 int64 uint64 bool string complex64"


@given(
    dtype=st.sampled_from(TYPES.split()),
    shape=st.lists(st.integers(1, 9), max_size=5).map(tuple),
    seed=st.integers(0, 2**70),
)
def test_samples_fill_the_input_and_differ(dtype, shape, seed):
    model = taking(("x", dtype, shape))
    samples = make_samples(InputsConfig(random=2, seed=seed), model)
    assert samples == make_samples(InputsConfig(random=2, seed=seed), model)
    assert samples[0] != samples[1]
    assert all((tensor.dtype, to_array(tensor).shape) == (dtype, shape) for (tensor,) in samples)


def test_seeds_and_inputs_get_different_values():
    twins = taking(("a", "float32", (8,)), ("b", "float32", (8,)))
    drawn = [each.tobytes() for seed in range(3) for column in arrays(twins, seed=seed) for each in column]
    assert len(set(drawn)) == 3 * 2 * 4


def test_a_flag_repeats_only_when_it_must():
    (flags,) = arrays(taking(("flag", "bool", ())), random=5)
    assert len(flags) == 5
    assert flags[0] != flags[1]


def test_indices_cover_the_gathered_axis_and_stay_inside_it():
    (ids,) = arrays(Model.from_bytes(lookup(rows=5)))
    assert np.unique(ids).tolist() == [0, 1, 2, 3, 4]


def test_a_float_input_spans_what_it_is_quantised_to():
    graph = DraftGraph()
    quantised = graph.output("q", "int8", (1, 500), scale=0.5, zero_point=100)
    graph.op("QUANTIZE", [graph.input("x", "float32", (1, 500))], [quantised])
    values = np.array(arrays(Model.from_bytes(serialize(graph))))
    assert -114 <= values.min() < -100
    assert 5 < values.max() <= 13.5


def test_loops_end():
    data = doubling_loop()
    samples = make_samples(InputsConfig(random=50), Model.from_bytes(data))
    assert host_reference(Job(Blob.of_bytes(data), samples, timeout_s=20, first_invoke_timeout_s=20)).status == "ok"


def test_range_is_in_real_values():
    values = np.array(arrays(IMAGE, range=[0, 10]))
    assert (values.min(), values.max()) == (-28, -8)
    a, b = arrays(FREE, range={"b": [5, 6]})
    assert np.max(a) < 5 <= np.min(b) < np.max(b) <= 6


def test_free_dimensions_are_one_unless_shapes_says_otherwise():
    assert arrays(FREE)[0][0].shape == (1, 1, 4)
    assert arrays(FREE, shapes={"a": [2, 7, 4]})[0][0].shape == (2, 7, 4)
    assert arrays(FREE, shapes={"0": [3, 1, 4]})[0][0].shape == (3, 1, 4)


@pytest.mark.parametrize(
    ("model", "config", "words"),
    [
        (FREE, {"shapes": {"a": [2, 7, 5]}}, "Only its -1 dimensions"),
        (FREE, {"shapes": {"A": [1, 1, 4]}}, "Did you mean 'a'"),
        (FREE, {"shapes": {"a": [1, 1, 4], "0": [1, 1, 4]}}, "named twice"),
        (FREE, {"shapes": {"a": [10**6, 10**6, 4]}}, "over 1024 MiB"),
        (IMAGE, {"range": [500, 600]}, "holds no value"),
        (taking(("x", "resource", ())), {}, "type resource"),
    ],
)
def test_what_cannot_be_generated_is_refused(model, config, words):
    with pytest.raises(UsageError, match=words):
        arrays(model, **config)


@pytest.mark.parametrize(
    "config",
    [{"random": 0}, {"random": 1001}, {"seed": -1}, {"range": [2, 1]}, {"random": 2, "files": "x"}],
    ids=str,
)
def test_senseless_settings_are_refused(config):
    with pytest.raises(ValidationError):
        InputsConfig(**config)


class Reference:
    """Answers with a function of the input, and counts its runs."""

    def __init__(self, function):
        self.function, self.runs = function, 0

    def __call__(self, samples):
        self.runs += 1
        return Evidence(outputs=tuple((OutputTensor("y", "float32", (), each.tobytes()),) for each in self.of(samples)))

    def of(self, samples):
        return [np.float32(self.function(to_array(tensor))) for (tensor,) in samples]


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HIL_CACHE_DIR", str(tmp_path))


def test_the_search_finds_inputs_that_a_saturated_model_answers():
    dark = Reference(lambda image: max(0, -50 - image.mean()))
    assert dark.of(make_samples(InputsConfig(), IMAGE)) == [0] * 4
    assert len(set(dark.of(make_samples(InputsConfig(), IMAGE, run_reference=dark)))) == 4


def test_the_search_tries_pixel_values_only_when_smaller_ones_do_nothing():
    floats = taking(("image", "float32", (1, 8, 8, 3)))
    for seed, (function, pixels) in enumerate([(np.mean, False), (lambda image: max(image.mean(), 20), True)]):
        samples = make_samples(InputsConfig(seed=seed), floats, run_reference=Reference(function))
        assert any(to_array(tensor).max() > 1 for (tensor,) in samples) == pixels


def test_the_search_avoids_inputs_that_give_nan():
    positive = Reference(lambda values: values.sum() if values.min() > 0 else np.nan)
    samples = make_samples(InputsConfig(), taking(("x", "float32", (16,))), run_reference=positive)
    assert np.isfinite(positive.of(samples)).all()


def test_a_warm_case_runs_no_reference_and_a_damaged_cache_changes_nothing(tmp_path):
    reference = Reference(lambda image: max(0, -50 - image.mean()))
    cold = make_samples(InputsConfig(), IMAGE, run_reference=reference)
    runs = reference.runs
    warm = make_samples(InputsConfig(), IMAGE, run_reference=reference)
    assert (warm, reference.runs) == (cold, runs)
    assert [tensor.data.read() for (tensor,) in warm] == [tensor.data.read() for (tensor,) in cold]
    (file,) = (tmp_path / "inputs").iterdir()
    for damage in (b"", b"{", file.read_bytes()[:-1], file.read_bytes()[:-4] + b"oops"):
        file.write_bytes(damage)
        assert make_samples(InputsConfig(), IMAGE, run_reference=reference) == cold


def test_a_reference_that_fails_is_asked_once():
    reference = Reference(np.mean)
    samples = make_samples(InputsConfig(), IMAGE, run_reference=lambda each: replace(reference(each), status="timeout"))
    assert samples == make_samples(InputsConfig(), IMAGE)
    assert reference.runs == 1
