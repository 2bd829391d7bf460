"""Python code can never touch freed memory, and other things that edgefirst-tflite does not promise."""

import copy
import gc
import threading
import weakref
from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fixtures import standins, tools
from fixtures.models import model_path
from hil.runtime import (
    DelegateError,
    Interpreter,
    InvalidArgumentError,
    Profiler,
    TfLiteError,
    compat,
    has_archive,
    load_delegate,
    xnnpack_delegate,
)
from hil.surgery.graph import DraftGraph, serialize
from tests.runtime import models

DERIVED = {
    "itself": lambda view: view,
    "slice": lambda view: view[0, 1:],
    "reshaped": lambda view: view.T.reshape(-1).view("uint8"),
    "memoryview": memoryview,
}


@pytest.fixture
def open_model(library_path):
    return lambda content, **keywords: Interpreter(model_content=content, library_path=library_path, **keywords)


@pytest.mark.parametrize("derive", DERIVED.values(), ids=DERIVED)
def test_what_would_move_a_live_view_raises(open_model, derive):
    interpreter = open_model(models.add_one())
    held = derive(interpreter.tensor(0)())
    for move in (interpreter.allocate_tensors, lambda: interpreter.resize_tensor_input(0, [99, 4])):
        with pytest.raises(TfLiteError, match="reference to internal data"):
            move()
    del held
    interpreter.resize_tensor_input(0, [99, 4])
    interpreter.allocate_tensors()
    assert interpreter.tensor(0)().shape == (99, 4)


def test_a_live_view_keeps_the_interpreter_and_then_lets_go_of_its_delegates(open_model):
    interpreter = open_model(models.add_one(), experimental_delegates=[load_delegate(standins.build("vx"))])
    executor, delegate = weakref.ref(interpreter._executor), weakref.ref(interpreter._delegates[0])
    interpreter.set_tensor(0, np.full((1, 4), 6, "float32"))
    interpreter.invoke()
    held = interpreter.tensor(1)()[0]
    del interpreter
    gc.collect()
    assert (held.tolist(), bool(executor()), bool(delegate())) == ([7] * 4, True, True)
    del held
    assert (executor(), delegate()) == (None, None)


def test_invoking_a_dynamic_model_can_move_any_tensor(open_model):
    interpreter = open_model(models.dynamic_fill())
    for count in (2, 100_000, 0):
        interpreter.set_tensor(0, np.array([count], "int32"))
        interpreter.set_tensor(1, np.array(count, "float32"))
        held = interpreter.tensor(0)()
        with pytest.raises(TfLiteError, match="dynamic tensors"):
            copy.copy(interpreter).invoke()
        del held
        interpreter.invoke()
        assert interpreter.get_output_tensor(0).tolist() == [count + 1] * count


def test_between_a_resize_and_the_allocation_there_is_no_memory_to_touch(open_model):
    interpreter = open_model(models.add_one())
    interpreter.set_tensor(0, np.zeros((1, 4), "float32"))
    interpreter.resize_tensor_input(0, [100_000, 4])
    for touch in (
        lambda: interpreter.set_tensor(0, np.zeros((100_000, 4), "float32")),
        lambda: interpreter.get_input_tensor(0),
        interpreter.tensor(0),
        interpreter.invoke,
    ):
        with pytest.raises(TfLiteError):
            touch()


@pytest.mark.parametrize("shape", [[-1, 4], [2**31, 4], [2**20, 2**20]])
def test_impossible_shapes_are_refused(open_model, shape):
    with pytest.raises(InvalidArgumentError, match="not a shape"):
        open_model(models.add_one()).resize_tensor_input(0, shape)


def test_copies_are_copies_and_strided_arrays_are_read_in_order(open_model):
    interpreter = open_model(models.add_one())
    results = []
    for start in (0, 1, 0):
        interpreter.set_tensor(0, np.arange(8, dtype="float32")[None, start::2])
        interpreter.invoke()
        results.append(interpreter.get_output_tensor(0))
    assert [each.tolist() for each in results] == [[[1, 3, 5, 7]], [[2, 4, 6, 8]], [[1, 3, 5, 7]]]
    with pytest.raises(InvalidArgumentError):
        interpreter.get_output_tensor(-1)


def test_strings_start_empty_rather_than_crash(open_model):
    interpreter = open_model(models.gather_strings())
    interpreter.set_tensor(1, np.array([2, 0], "int32"))
    interpreter.invoke()
    assert interpreter.get_output_tensor(0).tolist() == [b"", b""]
    interpreter.set_tensor(0, np.array(["a", "b", "né"]))
    interpreter.invoke()
    assert interpreter.get_output_tensor(0).tolist() == ["né".encode(), b"a"]
    interpreter.resize_tensor_input(0, [50])
    interpreter.allocate_tensors()
    assert interpreter.get_input_tensor(0).tolist() == [b""] * 50
    with pytest.raises(TfLiteError, match="Take a copy"):
        interpreter.tensor(0)()


def test_int4_goes_in_and_out_as_int8():
    values = np.array([-8, 7, -1, 0, 3], "int8")
    graph = DraftGraph()
    x, y = graph.input("x", "int4", (5,), scale=0.5), graph.output("y", "float32", (5,))
    graph.op("DEQUANTIZE", [x], [y], version=6)
    interpreter = Interpreter(model_content=serialize(graph), library_path="wheel")
    interpreter.set_tensor(0, values)
    interpreter.invoke()
    assert interpreter.get_input_tensor(0).tolist() == values.tolist()
    assert interpreter.get_output_tensor(0).tolist() == (values / 2).tolist()
    with pytest.raises(InvalidArgumentError, match="-8 to 7"):
        interpreter.set_tensor(0, values + 1)


def test_a_finaliser_in_a_cycle_can_still_use_its_interpreter(open_model):
    class Application:
        def __del__(self):
            alive.append(self.interpreter._executor._finalizer.alive)

    alive, application = [], Application()
    application.interpreter, application.itself = open_model(models.add_one()), application
    finalizer = application.interpreter._executor._finalizer
    del application
    gc.collect()
    assert (alive, finalizer.alive) == ([True], False)


def test_memory_does_not_move_under_another_thread_s_invoke():
    inside, go_on = threading.Event(), threading.Event()

    class Pausing(Profiler):
        def _end(self, *_):
            if threading.current_thread() is worker:
                inside.set()
                go_on.wait(60)

    interpreter = Interpreter(model_content=models.add_one(), library_path=tools.c_library(), profiler=Pausing())
    worker = threading.Thread(target=interpreter.invoke)
    interpreter.invoke()
    worker.start()
    try:
        assert inside.wait(60)
        for _ in range(2):
            with pytest.raises(TfLiteError, match="another thread"):
                interpreter.resize_tensor_input(0, [99, 4])
    finally:
        go_on.set()
        worker.join()
    interpreter.resize_tensor_input(0, [99, 4])


@pytest.mark.parametrize("api", [Interpreter, compat.Interpreter])
def test_a_caught_error_does_not_block_a_resize(api, library_path):
    interpreter = api(model_content=models.add_one(), library_path=library_path)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, np.zeros((1, 4), "float32"))
    with pytest.raises((ValueError, TfLiteError)) as caught:
        interpreter.set_tensor(0, np.zeros((2, 4), "float32"))
    interpreter.resize_tensor_input(0, [2, 4])
    assert caught.tb
    assert interpreter.get_input_details()[0]["shape"].tolist() == [2, 4]


def test_delegates_may_come_from_a_generator(open_model):
    delegates = (load_delegate(standins.build(name)) for name in ["vx"])
    assert open_model(models.add_one(), experimental_delegates=delegates).delegate(0).index == 0


def test_a_path_and_a_content_are_not_mistaken_for_each_other():
    for mistake in (lambda: Interpreter(models.add_one()), lambda: has_archive("model.tflite")):
        with pytest.raises(TypeError, match="bytes"):
            mistake()


@pytest.mark.parametrize("api", [Interpreter, compat.Interpreter])
def test_overwriting_the_file_does_not_reach_a_loaded_model(api, library_path, tmp_path):
    (tmp_path / "model.tflite").write_bytes(models.add_one())
    interpreter = api(tmp_path / "model.tflite", library_path=library_path)
    interpreter.allocate_tensors()
    (tmp_path / "model.tflite").write_bytes(b"")
    interpreter.set_tensor(0, np.zeros((1, 4), "float32"))
    interpreter.invoke()
    assert interpreter.tensor(1)().ravel().tolist() == [1] * 4


def test_errors_carry_tflites_own_message(open_model):
    with pytest.raises(TfLiteError, match="Encountered unresolved custom op: Softsign"):
        open_model(model_path("custom_op").read_bytes())
    failing = load_delegate(standins.build("vx"), {"fault": "fail=delegate"})
    with pytest.raises(DelegateError, match="Restored original execution plan"):
        open_model(models.add_one(), experimental_delegates=[failing])


def test_a_wheels_xnnpack_works_but_only_last():
    def open_with(*delegates):
        return Interpreter(model_content=models.add_one(), experimental_delegates=delegates, library_path="wheel")

    interpreter = open_with(xnnpack_delegate(2, library_path="wheel"))
    assert interpreter._executor.ledger.nodes_of("delegate 0", 0) == [0]
    assert interpreter.dmabuf() is None
    with pytest.raises(InvalidArgumentError, match="after XNNPACK"):
        open_with(xnnpack_delegate(library_path="wheel"), load_delegate(standins.build("vx")))


@given(st.lists(st.sampled_from([1, 2, 4]), max_size=4))
def test_a_warm_input_takes_any_shape_that_fills_it_and_broadcasts_none(shape):
    interpreter = Interpreter(model_content=models.add_one())
    interpreter.set_tensor(0, np.full((1, 4), -1, "float32"))
    value = np.arange(np.prod(shape), dtype="float32").reshape(shape)
    with nullcontext() if value.size == 4 else pytest.raises(InvalidArgumentError, match="do not fill"):
        interpreter.set_tensor(0, value)
    assert interpreter.get_input_tensor(0).tolist() == [[0, 1, 2, 3] if value.size == 4 else [-1] * 4]
