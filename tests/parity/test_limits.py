import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pydantic import ValidationError

from hil.checks.parity import ParityExpectation
from tests.parity.made_up import SCALE, codes, judge, judge_one, model, outputs, pasted, signal

RIGHT = signal()
INT8 = model()
FLOAT = model("float32")
SOFTMAX = model(last="SOFTMAX", scale=1 / 256, zero_point=-128)


def off(by, at=np.s_[2, 0, 5], right=RIGHT):
    got = right.astype(float)
    got[at] += by
    return got


def scattered(size, shape=RIGHT.shape):
    return np.random.default_rng(1).choice([-size, size], shape)


@pytest.mark.parametrize("dequantized", [False, True])
def test_errors_are_counted_in_steps(dequantized):
    of, unit = model(dequantized=dequantized), SCALE if dequantized else 1
    verdict = judge_one(of, RIGHT * unit, off(7) * unit, max_steps=7)
    assert verdict.outcome == "pass"
    assert verdict.figures["max_steps"] == 7
    assert verdict.figures["max_abs"] == 7 * SCALE
    assert verdict.figures["error_over_limit"] == 1
    assert "off by 7 steps" in judge_one(of, RIGHT * unit, off(7) * unit, max_steps=6).summary


def test_steps_do_not_wrap_around():
    expected, got = RIGHT.copy(), RIGHT.copy()
    expected[0, 0, 0], got[0, 0, 0] = -128, 127
    assert judge_one(INT8, expected, got, max_steps=2).figures["max_steps"] == 255


def test_max_steps_leaves_a_float_output_to_the_defaults():
    assert judge_one(FLOAT, RIGHT, off(0.01), max_steps=0).outcome == "pass"
    assert judge_one(FLOAT, RIGHT, off(2), max_steps=50).outcome == "fail"


def test_rounding_down_passes_and_a_wrong_zero_point_does_not():
    assert judge_one(INT8, RIGHT, RIGHT - (scattered(1) > 0)).outcome == "pass"
    assert "too low by 1 step on average" in judge_one(INT8, RIGHT, RIGHT - 1).causes[0].message


def test_probabilities_must_still_sum_to_one():
    expected = np.array([[[100, -100]], [[-30, 30]]])
    noisy = [expected + np.array([3, -3])]
    assert judge_one(SOFTMAX, expected, expected + np.array([3, -3]), noisy).outcome == "pass"
    assert judge_one(SOFTMAX, expected, expected + np.array([3, -1]), noisy).outcome == "fail"


@pytest.mark.parametrize(
    ("dtype", "expected", "got"),
    [
        ("int32", [[5, 900], [7, 1]], [[5, 901], [7, 1]]),
        ("bool", [[1, 0, 1], [0, 1, 1]], [[1, 0, 1], [0, 1, 0]]),
        ("string", [["a", "b"], ["ü", ""]], [["a", "c"], ["ü", ""]]),
        ("complex64", [[1j, 2], [3, 4j]], [[1j, 2], [3, -4j]]),
        ("float16", [[1, 2], [3, 4]], [[1, 2], [3, 5]]),
    ],
)
def test_other_types(dtype, expected, got):
    assert judge_one(model(dtype), expected, expected).outcome == "pass"
    assert codes(judge_one(model(dtype), expected, got)) == ["output-mismatch"]


@pytest.mark.parametrize("limits", [{}, {"max_steps": 2}, {"max_abs": 2}], ids=str)
def test_a_neighbouring_class_is_not_close(limits):
    verdict = judge_one(model("int32", last="ARG_MAX"), [[5], [90]], [[6], [90]], **limits)
    assert codes(verdict) == ["output-mismatch"]
    assert "No limit is offered" in verdict.causes[0].remedy


def test_shapes_may_differ_between_samples():
    ragged = [np.arange(3) + 5, np.arange(0), np.arange(6) * 9]
    assert judge_one(FLOAT, ragged, ragged).outcome == "pass"
    assert judge_one(FLOAT, ragged, [ragged[0] * 2, *ragged[1:]]).outcome == "fail"


def test_max_abs_and_max_rel_add_up():
    expected = np.array([[100.0, 0.0], [-3.0, 40.0]])
    got = expected + np.array([[1.25, 0.25], [0, 0]])
    assert judge_one(FLOAT, expected, got, max_abs=0.25, max_rel=0.01).outcome == "pass"
    assert judge_one(FLOAT, expected, got, max_abs=0.25).outcome == "fail"
    assert judge_one(FLOAT, expected, got, max_rel=0.5).outcome == "fail"


def test_cosine_ignores_length_and_judges_each_vector_of_a_batch():
    batch = signal(shape=(8, 40)).astype(float)
    assert judge_one(FLOAT, batch, batch * 1.5, min_cosine=1).outcome == "pass"
    verdict = judge_one(FLOAT, batch, off(-2 * batch[1, 3], np.s_[1, 3], batch), min_cosine=0.5)
    assert verdict.outcome == "fail"
    assert verdict.figures["min_cosine"] == pytest.approx(-1)


@pytest.mark.parametrize(
    ("scores", "needed"),
    [([50, 40, 30, 0, 0], 1), ([40, 50, 30, 0, 0], 2), ([80, 20, 90, 0, 0], 3), ([9, 9, 0, 0, 0], 1)],
)
def test_top_k_looks_for_each_side_s_best_class_in_the_other(scores, needed):
    expected = [[[90, 20, 10, 1, 1]], [[1, 1, 1, 1, 90]]]
    passes = [judge_one(INT8, expected, [[scores], expected[1]], top_k=k).outcome == "pass" for k in (1, 2, 3)]
    assert passes == [k >= needed for k in (1, 2, 3)]


def test_top_k_accepts_either_class_of_a_tie_but_not_a_flat_answer():
    expected = [[[0, 50, 50, 9]], [[90, 0, 0, 9]]]
    assert judge_one(INT8, expected, [[[0, 49, 50, 9]], expected[1]], top_k=1).outcome == "pass"
    assert judge_one(INT8, expected, [[[7, 7, 7, 7]], expected[1]], top_k=1).outcome == "fail"


def test_every_given_limit_must_hold():
    assert judge_one(INT8, RIGHT, off(9), min_cosine=0.99).outcome == "pass"
    assert judge_one(INT8, RIGHT, off(9), min_cosine=0.99, max_steps=8).outcome == "fail"


def test_an_output_s_own_limits_replace_the_case_s():
    two = model(names=("a", "b"))
    reference, got = outputs(two, RIGHT, RIGHT), outputs(two, off(1), off(20))
    for key in ("b", "1", 1):
        assert judge(two, reference, got, max_steps=1, outputs={key: {"max_steps": 20}}).outcome == "pass"
    assert judge(two, reference, got, max_steps=0, outputs={"b": {"max_steps": 20}}).outcome == "fail"
    skipped = judge(two, reference, got, outputs={"b": {"skip": "debug tap"}})
    assert skipped.outcome == "pass"
    assert "output 'b': not compared: debug tap" in skipped.details
    assert "Did you mean 'b'" in judge(two, reference, got, outputs={"B": {"max_steps": 1}}).summary
    assert codes(judge(two, reference, got, outputs={"a": {"skip": "x"}, "b": {"skip": "y"}})) == ["bad-input"]


@pytest.mark.parametrize(
    "limits", [{"max_steps": 255}, {"max_abs": 1e9}, {"min_cosine": -1}, {"top_k": 40}, {"max_rel": 1e6, "max_abs": 20}]
)
def test_a_tolerance_that_could_not_fail_never_passes(limits):
    verdict = judge_one(INT8, RIGHT, RIGHT, **limits)
    assert (verdict.outcome, codes(verdict)) == ("fail", ["bad-input"])
    assert "could not have failed" in verdict.summary


def test_the_suggestion_is_the_least_that_passes(tmp_path):
    verdict = judge_one(INT8, RIGHT, off(9), reference="board-cpu")
    assert verdict.causes[0].remedy.endswith("parity: {max_steps: 9, reference: board-cpu}")


@pytest.mark.parametrize(
    "limits", [{}, {"max_steps": 2}, {"max_abs": 0.1}, {"min_cosine": 0.999}, {"top_k": 1}], ids=str
)
def test_no_limit_is_offered_for_a_wrecked_sample(limits):
    verdict = judge_one(INT8, RIGHT, off(-2 * RIGHT[2], 2), **limits)
    assert codes(verdict) == ["output-mismatch"]
    assert "No limit is offered" in verdict.causes[0].remedy


def test_top_k_excuses_only_a_swap_that_the_models_own_noise_can_make():
    expected = np.array([[[50, 46, 0, 0]], [[0, 0, 90, 9]]])
    swapped, noisy = off([-3, 3, 0, 0], 0, expected), [off([2, -2, 0, 0], 0, expected)]
    assert judge_one(INT8, expected, swapped, noisy, top_k=1).outcome == "pass"
    assert judge_one(INT8, expected, swapped, top_k=1).outcome == "fail"
    assert judge_one(INT8, expected, off([0, 0, 60, 0], 0, expected), noisy, top_k=1).outcome == "fail"


def test_a_written_limit_holds_however_noisy_the_model_is():
    verdict = judge_one(INT8, RIGHT, off(5), [RIGHT + scattered(9)], max_steps=4)
    assert codes(verdict) == ["output-mismatch"]
    assert "within the model's own noise" in verdict.causes[0].remedy


@given(
    of=st.sampled_from(["int8", "float32"]),
    names=st.sampled_from([("y",), ("a", "Call:1"), ("1", "0"), ("${x}", "null"), ("", ""), ("é #", "a, b")]),
    limits=st.sampled_from(
        [{}, {"max_steps": 0}, {"max_abs": 0}, {"max_rel": 0.001}, {"min_cosine": 1}, {"top_k": 1, "max_abs": 0.1}]
    ),
    size=st.floats(6, 20),
    seed=st.integers(0, 1000),
)
def test_the_suggested_line_passes(tmp_path_factory, of, names, limits, size, seed):
    of = model(of, names=names)
    errors = np.random.default_rng(seed).uniform(-size, size, RIGHT.shape)
    reference, got = outputs(of, *[RIGHT] * len(names)), outputs(of, *[RIGHT + errors] * len(names))
    verdict = judge(of, reference, got, **limits)
    assert verdict.outcome == "fail"
    if "top_k" not in limits or "this passes" in verdict.causes[0].remedy:  # A best class in place 6 is wrecked.
        assert judge(of, reference, got, **pasted(verdict, tmp_path_factory.mktemp("line"))).outcome == "pass"


@given(
    pair=st.sampled_from([(2, 2), (2, 3, 1, 7), (2, 2, 1, 6, 9), (2, 2, 0), (2, 2, 1, 4, 4, 2)]).flatmap(
        lambda shape: arrays(np.float32, shape)
    ),
    limits=st.sampled_from([{}, {"max_rel": 0.1}, {"min_cosine": 0.9}, {"top_k": 2}, {"mask": {}}, {"detections": {}}]),
    last=st.sampled_from(["ADD", "SOFTMAX"]),
)
def test_any_floats_get_a_verdict(pair, limits, last):
    of = model("float32", last=last)
    verdict = judge_one(of, *pair, **limits)
    assert bool(verdict.causes) == (verdict.outcome == "fail")
    assert np.isfinite(list(verdict.figures.values())).all()
    assert set(codes(judge_one(of, pair[0], pair[0], **limits))) <= {"reference-constant", "bad-input"}


@pytest.mark.parametrize(
    "keys",
    [{"max_steps": -1}, {"max_abs": "nan"}, {"top_k": 0}, {"min_cosine": 2}, {"skip": "false"}, {"reference": "gpu"}],
    ids=str,
)
def test_senseless_limits_are_refused(keys):
    with pytest.raises(ValidationError):
        ParityExpectation(**keys)
