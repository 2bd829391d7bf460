import pytest
from hypothesis import given
from hypothesis import strategies as st

from hil.runtime import InvalidArgumentError
from hil.runtime.strings import pack_strings, unpack_strings


@given(st.lists(st.binary(max_size=8), max_size=5))
def test_strings_survive_packing(strings):
    assert unpack_strings(pack_strings(strings)) == strings


@given(st.lists(st.binary(max_size=8), max_size=5), st.integers(min_value=1))
def test_a_buffer_that_is_cut_short_is_refused(strings, cut):
    with pytest.raises(InvalidArgumentError):
        unpack_strings(pack_strings(strings)[:-cut])


@pytest.mark.parametrize("words", [(-1, 0), (1, 12, 8), (1, -4, 12), (1, 0, 12), (2**31 - 1,)])
def test_offsets_outside_the_buffer_are_refused(words):
    with pytest.raises(InvalidArgumentError):
        unpack_strings(b"".join(word.to_bytes(4, "little", signed=True) for word in words))
