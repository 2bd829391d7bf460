"""`bind_tensor`: one interface over all the paths."""

import gc
import os

import numpy as np
import pytest

from fixtures import standins, tools
from fixtures.models import model_path
from hil.runtime import Interpreter, InvalidArgumentError, load_delegate, xnnpack_delegate
from hil.runtime.dmabuf import DmaBufError, NotDmaBufError, allocate, bind_tensor
from tests.runtime.models import add_one

IMAGES = np.random.default_rng(0).integers(-128, 128, (4, 1, 32, 32, 3), dtype=np.int8)
PATHS = [("cpu", None), ("vx", "vx_dmabuf"), ("hal", "vx_dmabuf"), ("hal", "neutron_dmabuf"), ("qnn", "qnn")]


def interpreter(standin=None, model=None, **options):
    library = tools.c_library()
    model = model or ("classifier_neutron" if standin and "neutron" in standin else "classifier_int8")
    if standin:
        delegate = load_delegate(standins.build(standin), {"backend_type": "htp", **options})
    else:
        delegate = xnnpack_delegate(1, library_path=library)
    return Interpreter(model_path(model), experimental_delegates=[delegate], library_path=library)


def by_copying(standin):
    running = interpreter(standin)
    for image in IMAGES:
        running.set_tensor(0, image)
        running.invoke()
        yield running.get_output_tensor(0).tobytes()


def through(running, binding):
    for number, image in enumerate(IMAGES):
        buffer = number % len(binding.buffers)
        with binding.writing(buffer) as frame:
            frame[:] = image.tobytes()
        with binding.using(buffer):
            running.invoke()
        yield running.get_output_tensor(0).tobytes()


@pytest.mark.parametrize(("path", "standin"), PATHS)
def test_every_path_gives_the_answers_of_copying_and_leaks_nothing(kernel, path, standin):
    expected = list(by_copying(standin))
    gc.collect()
    descriptors = len(os.listdir("/proc/self/fd"))
    running = interpreter(standin, fault="memfd,cycling")
    assert list(through(running, bind_tensor(running, path, buffers=1 if path == "hal" else 2))) == expected
    del running
    gc.collect()
    assert len(os.listdir("/proc/self/fd")) == descriptors


@pytest.mark.parametrize(("path", "standin"), [("cpu", None), ("vx", "vx_dmabuf"), ("qnn", "qnn")])
def test_an_output_can_be_bound_too(kernel, path, standin):
    running = interpreter(standin)
    scores = bind_tensor(running, path, 1)
    running.set_tensor(0, IMAGES[0])
    with scores.using():
        running.invoke()
    with scores.reading() as answer:
        assert answer == next(by_copying(standin))


@pytest.mark.parametrize(("path", "standin"), [("cpu", None), ("vx", "vx_dmabuf")])
def test_a_bound_buffer_stays_open_while_the_interpreter_lives(kernel, path, standin):
    running, mine = interpreter(standin), allocate(IMAGES[0].nbytes)
    bind_tensor(running, path, buffers=[mine])
    gc.collect()
    with pytest.raises(InvalidArgumentError, match="still in use"):
        mine.close()
    del running
    gc.collect()
    mine.close()


@pytest.mark.parametrize(
    ("path", "standin", "allocator"),
    [
        ("hal", "neutron_dmabuf", None),
        ("hal", "vx_dmabuf", None),
        ("vx", "vx_dmabuf", "delegate"),
        ("qnn", "qnn", None),
    ],
)
def test_a_delegate_s_ordinary_memory_does_not_pass(path, standin, allocator):
    with pytest.raises(NotDmaBufError):
        bind_tensor(interpreter(standin, fault="memfd"), path, allocator=allocator)


@pytest.mark.parametrize(
    ("standin", "fault", "path", "settings", "message"),
    [
        ("vx", "", "vx", {}, "Stock NXP images have neither"),
        ("neutron", "", "hal", {}, "Stock NXP images have neither"),
        ("vx", "", "qnn", {}, "comes with the QNN delegate"),
        ("vx_dmabuf", "no-heap", "vx", {}, "not supported"),
        ("qnn", "no-heap", "qnn", {}, "gave no memory"),
        ("vx_dmabuf", "", "vx", {"camera_format": "yuyv"}, "does not convert it"),
        ("neutron_dmabuf", "", "hal", {"camera_format": "rgba"}, "has no CameraAdaptor"),
        ("neutron_dmabuf", "", "hal", {"tensor_index": 1}, "Only the inputs and outputs of its own partitions"),
    ],
)
def test_what_a_delegate_lacks_is_said(kernel, standin, fault, path, settings, message):
    with pytest.raises(DmaBufError, match=message):
        bind_tensor(interpreter(standin, fault=fault), path, **settings)


def test_a_camera_format_needs_an_8_bit_image(kernel):
    with pytest.raises(DmaBufError, match=r"'image' is float32\[1, 32, 32, 3\]"):
        bind_tensor(interpreter("vx_dmabuf", "classifier_twin_float"), "vx", camera_format="rgba")


def test_bad_arguments_are_refused(kernel):
    running = interpreter(model="classifier_twin_float")
    for path, settings, message in [
        ("dma", {}, "Choose from: vx, hal, qnn, cpu"),
        ("cpu", {"tensor_index": 2}, "out of range"),
        ("cpu", {"buffers": 0}, "at least one"),
        ("cpu", {"buffers": [allocate(1)]}, "takes 12288 bytes"),
    ]:
        with pytest.raises(InvalidArgumentError, match=message):
            bind_tensor(running, path, **settings)
    with pytest.raises(InvalidArgumentError, match="out of range"):
        bind_tensor(running, "cpu").using(1)


@pytest.mark.parametrize("path", ["vx", "hal"])
def test_binding_after_a_warm_up_takes_effect(kernel, path):
    running = interpreter("vx_dmabuf")
    running.invoke()
    assert list(through(running, bind_tensor(running, path))) == list(by_copying("vx_dmabuf"))


def test_a_tensor_that_outgrows_its_buffer_cannot_be_touched(kernel):
    running = Interpreter(model_content=add_one(), library_path=tools.c_library())
    bind_tensor(running, "cpu")
    running.resize_tensor_input(0, [9999, 4])
    for touch in (running.tensor(0), lambda: running.set_tensor(0, np.zeros((9999, 4), "float32"))):
        with pytest.raises(InvalidArgumentError, match="bound to a buffer of 16"):
            touch()
    running.resize_tensor_input(0, [1, 4])
    running.allocate_tensors()
    assert running.tensor(0)().shape == (1, 4)


def test_switching_buffers_leaves_a_tensor_s_function_valid(kernel):
    running = interpreter()
    scores = running.tensor(1)
    for answer in through(running, bind_tensor(running, "cpu", buffers=2)):
        assert scores().tobytes() == answer


def test_an_array_may_outlive_the_block_of_its_buffer(kernel):
    with allocate(10) as memory, memory.writing() as view:
        pixels = np.frombuffer(view, "uint8")
        pixels[:] = 7
    assert set(pixels) == {7}
