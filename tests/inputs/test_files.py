import contextlib
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from hil.errors import UsageError
from hil.inputs import InputsConfig, make_samples
from hil.inputs.arrays import to_array
from hil.inputs.golden import load_golden
from hil.inputs.images import input_picture
from tests.inputs.graphs import arrays, taking

RGB = taking(("image", "uint8", (1, 8, 12, 3)))
VECTOR = taking(("x", "float32", (1, 3)))
TWO = taking(("a", "float32", (1, 2)), ("b", "int32", (1,)))
PIXELS = np.random.default_rng(0).integers(0, 256, (8, 12, 3), "uint8")
GREY = PIXELS[..., 0]


@pytest.fixture
def load(tmp_path):
    def load(image, model=RGB, name="image.png", save=None, **config):
        image = image if isinstance(image, Image.Image) else Image.fromarray(image)
        image.save(tmp_path / name, **(save or {}))
        return arrays(model, files=tmp_path / name, **config)[0][0][0]

    return load


@pytest.mark.parametrize("name", ["a.png", "a.bmp", "a.tiff", "a.ppm", "A.PNG", "a.webp"])
def test_lossless_formats_give_the_pixels(load, name):
    assert np.array_equal(load(PIXELS, name=name, save={"lossless": True}), PIXELS)


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
def test_jpeg(load, mode):
    orange = Image.new("RGB", (30, 20), (250, 120, 10)).convert(mode)
    assert np.abs(load(orange, name="a.jpg") - np.array([250, 120, 10])).max() <= 3


@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_exif_rotation_is_applied(load, orientation, turns):
    exif = Image.Exif()
    exif[0x0112] = orientation
    assert np.array_equal(load(np.rot90(PIXELS, turns), save={"exif": exif}), PIXELS)


@pytest.mark.parametrize(
    ("stored", "name"),
    [
        (GREY, "a.png"),
        (GREY.astype("uint16") * 257, "a.png"),
        (GREY.astype("uint16") * 257, "a.pgm"),
        (GREY.astype("float32") / 255, "a.tiff"),
    ],
    ids=["8 bits", "16 bits", "16-bit pgm", "float"],
)
def test_grey_images_fill_every_channel(load, stored, name):
    assert np.array_equal(load(stored, name=name), np.dstack([GREY] * 3))


def test_colour_becomes_grey_for_one_channel(load):
    assert (load(Image.new("RGB", (5, 5), "red"), taking(("x", "uint8", (1, 4, 4, 1)))) == 76).all()
    assert np.array_equal(load(GREY, taking(("x", "uint8", (1, 8, 12)))), GREY)


def test_transparency_shows_white_unless_the_model_takes_alpha(load):
    clear_corner = np.dstack([PIXELS, np.full((8, 12), 255, "uint8")])
    clear_corner[0, 0, 3] = 0
    assert load(clear_corner)[0, :2].tolist() == [[255] * 3, PIXELS[0, 1].tolist()]
    assert np.array_equal(load(clear_corner, taking(("x", "uint8", (1, 8, 12, 4)))), clear_corner)


def test_a_palette_gives_its_colours(load):
    image = Image.new("P", (12, 8), 1)
    image.putpalette([0, 0, 0, 10, 20, 30])
    image.putpixel((0, 0), 0)
    assert load(image, name="a.gif", save={"transparency": 0})[0, :2].tolist() == [[255] * 3, [10, 20, 30]]


def test_ways_to_resize(load):
    wide = np.zeros((8, 24), "uint8")
    wide[:, 6:18] = 200
    assert load(wide)[4, [0, 6, 11], 0].tolist() == [0, 200, 0]
    assert (load(wide, resize="crop") == 200).all()
    assert load(wide, resize="letterbox")[:, 6, 0].tolist() == [114] * 2 + [200] * 4 + [114] * 2
    with pytest.raises(UsageError, match="24x8, but the model takes 12x8"):
        load(wide, resize="none")


def test_normalisation(load):
    floats = taking(("x", "float32", (1, 8, 12, 3)))
    int8 = taking(("x", "int8", (1, 8, 12, 3), {"scale": 1 / 64, "zero_point": 3}))
    assert np.allclose(load(PIXELS, floats), PIXELS / 255)
    assert np.allclose(load(PIXELS, floats, mean=[1, 2, 3], std=2), (PIXELS - np.array([1, 2, 3])) / 2)
    assert np.array_equal(load(PIXELS, int8), PIXELS.astype(int) - 128)
    assert np.array_equal(load(PIXELS, int8, mean=128, std=64), np.minimum(PIXELS.astype(int) - 125, 127))
    with pytest.raises(UsageError, match="one for each channel"):
        load(PIXELS, floats, mean=[1, 2])


def test_channel_order_and_layout(load):
    assert np.array_equal(load(PIXELS, color="BGR"), PIXELS[..., ::-1])
    assert np.array_equal(load(PIXELS, taking(("x", "uint8", (1, 3, 8, 12)))), PIXELS.transpose(2, 0, 1))
    cube = taking(("x", "uint8", (1, 3, 3, 3)))
    assert np.array_equal(load(PIXELS[:3, :3], cube, layout="nchw"), PIXELS[:3, :3].transpose(2, 0, 1))
    with pytest.raises(UsageError, match="does not hold one image"):
        load(PIXELS, VECTOR)


def test_a_free_image_size_must_be_chosen(load):
    free = taking(("x", "uint8", (1, 1, 1, 3), {"shape_signature": (1, -1, -1, 3)}))
    assert np.array_equal(load(PIXELS, free, shapes=[1, 8, 12, 3]), PIXELS)
    with pytest.raises(UsageError, match="Choose one with `shapes`"):
        load(PIXELS, free)


@pytest.mark.parametrize("shape", [(1, 8, 12, 3), (1, 3, 8, 12)])
def test_an_input_can_be_shown_as_the_picture_it_was(tmp_path, shape):
    pixels = PIXELS.copy()
    pixels[0, 0] = 0, 255, 0
    Image.fromarray(pixels).save(tmp_path / "a.png")
    ((tensor,),) = make_samples(InputsConfig(files=tmp_path), taking(("x", "float32", shape)))
    assert np.array_equal(input_picture(tensor), pixels)
    assert input_picture(make_samples(InputsConfig(), VECTOR)[0][0]) is None


@pytest.mark.parametrize("pattern", ["", "*", "**/*.npy", "frame*"])
def test_files_come_in_natural_order_from_any_folder(tmp_path, pattern):
    folder = tmp_path / "café [v2]"
    folder.mkdir()
    for number in (10, 2, 1):
        np.save(folder / f"frame{number}.npy", np.full(3, number))
    for clutter in (".DS_Store", "._frame1.npy", "Thumbs.db", "frame1.txt", "labels.json"):
        (folder / clutter).write_text("x")
    assert [each[0, 0] for each in arrays(VECTOR, files=folder / pattern)[0]] == [1, 2, 10]


@pytest.mark.parametrize("shape", [(2, 3), (2, 1, 3)])
def test_a_stack_is_several_samples(tmp_path, shape):
    np.save(tmp_path / "a.npy", np.arange(6).reshape(shape))
    assert np.array(arrays(VECTOR, files=tmp_path)).tolist() == [[[[0, 1, 2]], [[3, 4, 5]]]]


def test_a_file_sets_free_dimensions(tmp_path):
    free = taking(("x", "float32", (1, 1, 3), {"shape_signature": (-1, -1, 3)}))
    np.save(tmp_path / "a.npy", np.ones((2, 5, 3)))
    assert [each.shape for each in arrays(free, files=tmp_path)[0]] == [(1, 5, 3)] * 2
    assert [each.shape for each in arrays(free, files=tmp_path, shapes=[2, 5, 3])[0]] == [(2, 5, 3)]


def test_raw_and_text(tmp_path):
    np.array([1, 2, 3], "float32").tofile(tmp_path / "a.bin")
    np.save(tmp_path / "words.npy", np.array(["é", "b"]))
    assert arrays(VECTOR, files=tmp_path / "a.bin")[0][0].tolist() == [[1, 2, 3]]
    assert arrays(taking(("x", "string", (2,))), files=tmp_path / "*.npy")[0][0].tolist() == ["é".encode(), b"b"]


def test_an_archive_feeds_inputs_by_name_or_position(tmp_path):
    np.savez(tmp_path / "1.npz", b=[7], a=[1, 2], labels=[0])
    np.savez_compressed(tmp_path / "2.npz", [3, 4], [8])
    a, b = arrays(TWO, files=tmp_path)
    assert (np.array(a).tolist(), np.array(b).tolist()) == ([[[1, 2]], [[3, 4]]], [[7], [8]])


def test_each_input_may_have_files_of_its_own(tmp_path):
    for name, array in {"a": np.eye(2), "one": [7], "three": [[1], [2], [3]]}.items():
        np.save(tmp_path / f"{name}.npy", array)
    a = tmp_path / "a.npy"
    assert np.array(arrays(TWO, files={"a": a, "b": tmp_path / "one.npy"})[1]).tolist() == [[7], [7]]
    assert np.array(arrays(TWO, files={"a": a}, range={"b": [4, 4]})[1]).tolist() == [[4], [4]]
    with pytest.raises(UsageError, match=r"do not pair up: 2 for 'a'.*3 for 'b'"):
        arrays(TWO, files={"a": a, "b": tmp_path / "three.npy"})


def saved(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


PNG = saved(lambda file: Image.fromarray(PIXELS).save(file, "png"))
GOOD = {
    "a.png": PNG,
    "a.jpg": saved(lambda file: Image.fromarray(PIXELS).save(file, "jpeg")),
    "a.tif": saved(lambda file: Image.fromarray(PIXELS).save(file, "tiff")),
    "a.npy": saved(lambda file: np.save(file, PIXELS)),
    "a.npz": saved(lambda file: np.savez_compressed(file, image=PIXELS)),
}


@pytest.mark.parametrize(
    ("name", "content", "model", "words"),
    [
        ("a.png", None, RGB, "no file matches"),
        ("a.png", b"", RGB, "is empty"),
        ("a.png", PNG[:100], RGB, "is damaged"),
        ("a.png", b"version https://git-lfs.github.com/spec/v1\n", RGB, "git lfs pull"),
        ("a.png", b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 1 1\n", RGB, "not an image"),
        ("a.ppm", b"P6 12000 12000 255 ", RGB, "Scale the image down"),
        ("notes.txt", b"hello", RGB, "not an image"),
        ("a.bin", b"1234", VECTOR, "4 bytes, but 'x' .* takes 12"),
        ("a.npy", saved(lambda file: np.save(file, np.array([{}]))), RGB, "pickled"),
        ("a.npy", GOOD["a.npy"][:200], RGB, "damaged"),
        ("a.npy", GOOD["a.npy"], VECTOR, r"shape \[8, 12, 3\] does not fit"),
        ("a.npy", GOOD["a.npy"], TWO, "holds one tensor, and the model needs 2"),
        ("a.npz", saved(lambda file: np.savez(file, a=[1, 2], B=[1])), TWO, "Did you mean 'b'"),
        ("a.npz", saved(np.savez), TWO, "no array for 'a'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_fix(tmp_path, name, content, model, words):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(UsageError, match=f"{name}: .*{words}"):
        arrays(model, files=tmp_path / name)


@given(name=st.sampled_from(list(GOOD)), damage=st.lists(st.tuples(st.integers(0, 700), st.integers(0, 255))))
def test_a_damaged_file_loads_or_is_refused(tmp_path_factory, name, damage):
    data = bytearray(GOOD[name])
    for at, byte in damage:
        data[at % len(data)] = byte
    file = tmp_path_factory.getbasetemp() / name
    file.write_bytes(data)
    with contextlib.suppress(UsageError):
        assert arrays(RGB, files=file)[0][0].shape == (1, 8, 12, 3)


def test_golden_files_hold_stored_or_real_values(tmp_path):
    model = taking(("y", "int8", (1, 2), {"scale": 0.5, "zero_point": 1}))
    np.save(tmp_path / "1.npy", [[1, 2], [3, 4]])
    np.save(tmp_path / "2.npy", [0.25, 900.0])
    golden = [(to_array(each).tolist(), each.scale) for (each,) in load_golden(tmp_path / "*.npy", model)]
    assert golden == [([[1, 2]], 0.5), ([[3, 4]], 0.5), ([[0.25, 900]], 0)]


def test_golden_files_must_be_arrays_of_equal_length(tmp_path):
    np.savez(tmp_path / "a.npz", a=np.eye(2), b=[1])
    (tmp_path / "a.png").write_bytes(PNG)
    with pytest.raises(UsageError, match="different numbers of samples"):
        load_golden(tmp_path / "a.npz", TWO)
    with pytest.raises(UsageError, match=r"not a \.npy"):
        load_golden(tmp_path / "a.png", TWO)
