"""What one node's limits catch, and what they allow."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fixtures.models import model_path
from hil.nodes.errors import error_of
from hil.surgery.graph import DraftGraph, options, serialize
from tests.nodes.boards import Board, compare, wrong
from tests.nodes.models import name_of_output

INT8, FLOAT = (model_path(name).read_bytes() for name in ("classifier_int8", "classifier_twin_float"))
shapes = st.lists(st.integers(1, 12), min_size=1, max_size=4)


def steps(got, expected):
    return error_of(got.astype(float), expected.astype(float), np.ones(()), in_steps=True)


@given(shape=shapes, seed=st.integers(0, 1000))
def test_rounding_down_or_at_random_is_no_error(shape, seed):
    random = np.random.default_rng(seed)
    exact = random.uniform(-100, 100, shape)
    assert steps(np.floor(exact + random.uniform(0, 1, shape)), np.rint(exact)).over_limit <= 1
    assert steps(np.floor(exact), np.rint(exact)).over_limit <= 1 or exact.size < 64


@given(shape=shapes, seed=st.integers(0, 1000), size=st.integers(4, 255))
def test_one_value_that_is_far_off_is_always_found(shape, seed, size):
    random = np.random.default_rng(seed)
    expected = random.integers(-100, 100, shape)
    got = expected.copy()
    got.flat[random.integers(got.size)] += size
    assert steps(got, expected).over_limit > 1


def test_an_offset_of_one_common_value_is_no_bias():
    expected = np.where(np.arange(4000) % 20, 7, np.arange(4000) // 20 - 100)
    assert steps(expected + (expected == 7), expected).over_limit <= 1


def test_ties_may_round_another_way_on_one_side_of_zero_but_a_zero_point_may_not_move():
    expected, one_step = np.arange(-120.0, 20), np.ones(())
    assert error_of(expected + (expected < 0), expected, one_step, True, zero=0).over_limit <= 1
    assert error_of(expected + 1, expected, one_step, True, zero=0).over_limit > 1


def test_a_mask_may_overflow_to_minus_infinity_and_a_sum_may_not():
    expected = np.array([1.0, -1e9, 7e4])
    assert error_of(np.array([1, -np.inf, 7e4]), expected, np.ones(()), False).over_limit == 0
    assert "overflows float16" in error_of(np.array([1, -1e9, np.inf]), expected, np.ones(()), False).text


def dead_channel(values):
    values[..., 2] = 0


def shifted_border(values):
    values[:, -1] += 2


@pytest.mark.parametrize("kind", ["xnnpack", "vx"])
@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda values: values + 1, "too high on average, where rounding explains 0.7"),
        (dead_channel, "in channel 2"),
        (shifted_border, "steps off on average in row 15"),
        (lambda values: values * 0.8, "off on average, where rounding explains 1"),
    ],
)
def test_faults_of_an_integer_node(spoil, words, kind):
    report = compare(INT8, Board(name_of_output(INT8, 1), spoil), kind=kind)
    assert wrong(report) == [1]
    assert words in report.wrong[0].text


@pytest.mark.parametrize(("kind", "is_wrong"), [("xnnpack", True), ("gpu", False)])
def test_float16_is_rounding_only_on_a_delegate_that_may_use_it(kind, is_wrong):
    board = Board(name_of_output(FLOAT, 2), lambda values: values.astype(np.float16))
    assert wrong(compare(FLOAT, board, kind=kind)) == [2] * is_wrong


def test_float16_excuses_no_lost_gain_of_two_per_cent():
    assert wrong(compare(FLOAT, Board(name_of_output(FLOAT, 2), lambda values: values * 0.98), kind="gpu")) == [2]


def arg_max_of_twins():
    """The two halves of each row are equal, so every maximum is a tie."""
    graph = DraftGraph()
    x, both = graph.input("x", "float32", (6, 5)), graph.tensor("both", "float32", (6, 10))
    graph.op("CONCATENATION", [x, x], [both], options("Concatenation", axis=1))
    best, axis = graph.output("best", "int32", (6,)), graph.constant("axis", np.array([1], np.int32))
    graph.op("ARG_MAX", [both, axis], [best], options("ArgMax", outputType=2))
    return serialize(graph)


@pytest.mark.parametrize(("shift", "is_wrong"), [(5, False), (1, True), (500, True)])
def test_any_index_of_a_tie_is_right(shift, is_wrong):
    assert wrong(compare(arg_max_of_twins(), Board("best", lambda values: values + shift))) == [1] * is_wrong


def test_a_step_function_may_tip_where_float16_moves_its_input():
    graph = DraftGraph()
    x, near = graph.input("x", "float32", (4000,)), graph.tensor("near", "float32", (4000,))
    graph.op("MUL", [x, graph.constant("gain", np.float32([50]))], [near], options("Mul"))
    graph.op("FLOOR", [near], [graph.output("y", "float32", (4000,))])
    seen = []

    def tipped(values):
        inputs = np.frombuffer(board.jobs[-1].samples[0][0].data.read(), np.float32) * np.float32(50)
        seen.append(np.floor(inputs.astype(np.float16)) != values)
        return np.floor(inputs.astype(np.float16))

    board = Board("y", tipped)
    assert wrong(compare(serialize(graph), board, kind="gpu")) == []
    assert seen[0].any()
    assert wrong(compare(serialize(graph), board, kind="xnnpack")) == [1]
