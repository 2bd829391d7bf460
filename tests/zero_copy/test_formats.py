import pytest
from hypothesis import given
from hypothesis import strategies as st

from hil.runtime import InvalidArgumentError
from hil.runtime.dmabuf.formats import FORMATS, camera_format, flip_sign

PACKED = [each for each in FORMATS.values() if each.is_packed_rgb]


@given(st.sampled_from(PACKED), st.lists(st.binary(min_size=3, max_size=3)).map(b"".join))
def test_packing_loses_nothing(format, rgb):
    frame = format.pack(rgb)
    assert len(frame) == len(rgb) // 3 * format.channels
    assert format.unpack(frame) == rgb


@pytest.mark.parametrize(("name", "pixel"), [("BGR", b"bgr"), ("bgra", b"bgr."), ("xrgb", b".rgb"), ("abgr", b".bgr")])
def test_a_name_is_the_order_of_bytes(name, pixel):
    assert camera_format(name).unpack(pixel) == b"rgb"


def test_int8_is_128_lower():
    assert list(memoryview(flip_sign(bytes([0, 128, 255]))).cast("b")) == [-128, 0, 127]


def test_a_misspelling_is_refused():
    with pytest.raises(InvalidArgumentError, match=r"Unknown camera format 'rbga'.*rgba"):
        camera_format("rbga")
