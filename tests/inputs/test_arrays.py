import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hil.errors import UsageError
from hil.inputs import adapt_samples, samples_from_arrays
from hil.inputs.arrays import from_buffer, to_array, to_buffer
from tests.inputs.graphs import taking

ONE = taking(("x", "float32", (1, 2)))
TWO = taking(("a", "float32", (2,)), ("b", "int32", ()))
INT8 = taking(("x", "int8", (1, 3), {"scale": 0.5, "zero_point": -10}))


def values(samples):
    return [[to_array(tensor).tolist() for tensor in sample] for sample in samples]


@given(st.lists(st.binary(max_size=9), max_size=6))
def test_strings_come_back_as_they_went(words):
    assert from_buffer(to_buffer(np.array(words, object), "string"), "string", (len(words),)).tolist() == words


@given(st.binary(max_size=40))
def test_any_bytes_are_strings_or_a_value_error(data):
    with contextlib.suppress(ValueError):
        assert all(word in data for word in from_buffer(data, "string", (-1,)))


@pytest.mark.parametrize(
    ("dtype", "array", "data"),
    [
        ("string", [b"ab", b""], "02000000 10000000 12000000 12000000 6162"),
        ("int4", [-8, 7, -1], "78 0f"),
        ("bfloat16", [1.0, -2.0], "803f 00c0"),
    ],
)
def test_types_that_numpy_lacks_have_tflite_s_layout(dtype, array, data):
    assert to_buffer(np.array(array), dtype) == bytes.fromhex(data)
    assert from_buffer(bytes.fromhex(data), dtype, (len(array),)).tolist() == array


@pytest.mark.parametrize(
    "given", [np.array([[1, 2]]), np.array([1.0, 2]), [1, 2], [[1, 2]], [np.array([[1, 2]])], {"x": [1, 2]}], ids=repr
)
def test_ways_to_give_one_sample(given):
    assert values(samples_from_arrays(given, ONE)) == [[[[1, 2]]]]


def test_ways_to_give_several():
    pair = np.array([1, 2])
    assert values(samples_from_arrays([pair, pair * 2], ONE)) == [[[[1, 2]]], [[[2, 4]]]]
    assert values(samples_from_arrays([pair, 7], TWO)) == [[[1, 2], 7]]
    assert values(samples_from_arrays([[pair, 7], {"b": 8, 0: pair}], TWO)) == [[[1, 2], 7], [[1, 2], 8]]


def test_floats_are_quantised_and_integers_are_not():
    assert values(samples_from_arrays([0.0, 1.0, 1e9], INT8)) == [[[[-10, -8, 127]]]]
    assert values(samples_from_arrays([0, 1, 100], INT8)) == [[[[0, 1, 100]]]]


def test_byte_order_and_memory_order_do_not_matter():
    square = taking(("x", "float32", (2, 2)))
    assert values(samples_from_arrays(np.array([[1, 3], [2, 4]], ">f4").T, square)) == [[[[1, 2], [3, 4]]]]


@pytest.mark.parametrize(
    ("given", "model", "words"),
    [
        (np.zeros((2, 3)), taking(("x", "float32", (3, 2))), r"shape \[2, 3\] does not fit 'x' \(float32\[3, 2\]\)"),
        (np.array([0, 1, 200], "uint8"), INT8, "from 0 to 200 do not fit"),
        ([0, 1, np.nan], INT8, "NaN and infinity do not fit"),
        (np.zeros((1, 3, 4, 4)), taking(("x", "float32", (1, 4, 4, 3))), "NCHW"),
        ([np.zeros(2), 1.5], TWO, "whole numbers"),
        (["a", "b"], ONE, "do not fit"),
        ([], ONE, "has 0 arrays"),
        (np.zeros(2), TWO, "has 1 array. Give one for each input"),
        ({"a": [1, 2], "c": 1}, TWO, "has no 'c'"),
        ({"x": [[1], [2, 3]]}, ONE, "differ in length"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(given, model, words):
    with pytest.raises(UsageError, match=words):
        samples_from_arrays(given, model)


def test_a_compiled_file_gets_the_same_real_values():
    samples = samples_from_arrays([-128, 0, 127], INT8)
    unsigned = taking(("renamed", "uint8", (1, 3), {"scale": 0.5, "zero_point": 118}))
    floats = taking(("x", "float32", (1, 3)))
    assert adapt_samples(samples, INT8, INT8) == samples
    assert values(adapt_samples(samples, INT8, unsigned)) == [[[[0, 128, 255]]]]
    assert values(adapt_samples(samples, INT8, floats)) == [[[[-59, 5, 68.5]]]]
    assert values(adapt_samples(adapt_samples(samples, INT8, floats), floats, INT8)) == values(samples)


def test_a_compiled_file_gets_them_in_its_own_order():
    samples = samples_from_arrays([np.array([1, 2]), 7], TWO)
    assert values(adapt_samples(samples, TWO, taking(("b", "int32", ()), ("z", "float32", (2,))))) == [[7, [1, 2]]]
    with pytest.raises(UsageError, match="has 1 input, and"):
        adapt_samples(samples, TWO, ONE)
    with pytest.raises(UsageError, match="does not take the inputs"):
        adapt_samples(samples, TWO, taking(("a", "float32", (3,)), ("b", "int32", ())))
