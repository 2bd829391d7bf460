import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fixtures.models import model_path
from hil.diagnosis.layer_errors import LayerError, LayerOutput, pair_layers
from hil.model import Model, Tensor
from hil.protocol.files import OutputTensor
from tests.diagnosis import models
from tests.diagnosis.conftest import chain
from tests.diagnosis.models import written
from tests.support.project import simulated

INT8, FLOAT = model_path("classifier_int8"), model_path("classifier_twin_float")


def error_of(exact, scale):
    stored = np.clip(np.rint(exact / scale), -128, 127).astype(np.int8)
    layer = LayerOutput(None, Tensor(0, "y", "int8", exact.shape, exact.shape, (scale,), (0,)))
    error = LayerError(layer, layer)
    error.add(
        OutputTensor("y", "int8", exact.shape, stored.tobytes(), scale),
        OutputTensor("y", "float32", exact.shape, exact.astype(np.float32).tobytes()),
    )
    return error


@given(st.floats(1e-4, 1e3))
def test_rounding_alone_gives_the_textbook_figures(scale):
    error = error_of(np.random.default_rng(0).uniform(-127, 127, 20_000) * scale, scale)
    assert (error.rms_steps, error.snr_db, error.clipped) == (
        pytest.approx(12**-0.5, 0.02),
        pytest.approx(48.1, 0.01),
        0,
    )


def test_values_beyond_the_range_count_as_clipped():
    assert error_of(np.array([0.0, 127, 200, -300, np.inf]), 1.0).clipped == 3


def test_layers_are_paired_by_order_when_their_names_differ():
    def rename(model):
        for tensor in model.subgraphs[0].tensors:
            tensor.name = b"t"

    twin = Model.from_bytes(models.changed("classifier_float16", rename)).subgraphs[0]
    pairs = pair_layers(Model.open(INT8).subgraphs[0], twin)
    assert [theirs.op.index for _, theirs in pairs] == [op.index for op in twin.operators if op.name != "DEQUANTIZE"]


def test_the_layer_with_spoilt_weights_loses_most(hil, tmp_path):
    def spoil(model):
        graph = model.subgraphs[0]
        buffer = model.buffers[graph.tensors[graph.operators[5].inputs[1]].buffer]
        buffer.data = buffer.data[::-1].copy()

    healthy = hil("layers", INT8, "--float", FLOAT, "--json").data
    spoilt = hil("layers", written(tmp_path, models.changed("classifier_int8", spoil)), "--float", FLOAT, "--json").data
    assert [layer["node"] for layer in healthy["layers"]] == list(range(9))
    assert healthy["layers"][0]["rms_steps"] < 0.5
    assert (healthy["layers"][5]["snr_db"] > 10, spoilt["layers"][5]["snr_db"] < 0) == (True, True)
    assert spoilt["worst_node"] == 5 != healthy["worst_node"]


def test_public_twins(hil, public_models):
    said = hil("layers", public_models / "resnet8_int8.tflite", "--float", public_models / "resnet8_float.tflite")
    assert (said.status, "Of 16 layers" in said.text) == (0, True)


def test_the_time_of_each_op(hil, inventory):
    timings = hil("layers", model_path("classifier_float"), "--boards", inventory(), "--json").data["timings"]
    operators = Model.open(model_path("classifier_float")).subgraphs[0].operators
    assert [(each["node"], each["op"]) for each in timings] == [(op.index, op.name) for op in operators]
    assert sum(each["mean_ms"] for each in timings[1:4]) > timings[-1]["mean_ms"]


@pytest.mark.parametrize(("fault", "status", "wrong"), [("", 0, []), ("wrong@3", 1, [3])])
def test_the_error_of_each_node_of_a_file(hil, inventory, fault, status, wrong):
    said = hil("layers", INT8, "--errors", *chain("vx"), "--boards", inventory(fault), "--json")
    assert said.status == status
    assert [(each["node"], each["op"], each["delegate"], each["result"]) for each in said.data["nodes"]] == [
        (op.index, op.name, "vx", "wrong" if op.index in wrong else "right")
        for op in Model.open(INT8).subgraphs[0].operators
    ]
    assert [each["node"] for each in said.data["nodes"] if each["over_limit"] > 1] == wrong


def test_a_case_lends_its_chain_and_its_nodes_are_shown_even_if_parity_leaves_them_out(hil, project, monkeypatch):
    project.boards(evk=simulated("imx8mp", "vx"))
    target = {"delegates": [{"name": "vx", "options": {"fault": "wrong@3"}, "exclude_nodes": [8]}]}
    project.suite(noisy={"model": INT8, "expect": {"parity": {"nodes": False}}, "targets": {"imx8mp": target}})
    monkeypatch.chdir(project.folder)
    said = hil("layers", "noisy-imx8mp-parity", "--errors")
    rows = {words[0]: words[1:4] for words in map(str.split, said.text.splitlines()[2:-2])}
    assert (said.status, rows["3"], rows["8"]) == (1, ["CONV_2D", "vx", "wrong"], ["SOFTMAX", "plain", "right"])
    assert said.text.splitlines()[-1] == "8 of 9 nodes right"


def test_a_model_that_does_not_run_is_diagnosed(hil, inventory):
    said = hil("layers", model_path("classifier_neutron"), "--boards", inventory(), "--json")
    assert (said.status, said.codes) == (1, ["unresolved-custom-op"])


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([INT8], "has no profiler"),
        ([FLOAT, "--float", INT8], "is not quantised"),
        ([INT8, "--float", INT8], "is quantised too"),
        ([model_path("detector"), "--float", model_path("custom_op")], "no layer in common"),
        ([INT8, "--float", FLOAT, "--delegate", "xnnpack"], "Leave out --delegate"),
        ([INT8, "--float", FLOAT, "--errors"], "Leave out --errors"),
        ([model_path("classifier_neutron"), "--errors"], "a compiled graph cannot be tapped"),
    ],
)
def test_refusals(hil, arguments, expected):
    said = hil("layers", *arguments)
    assert (said.status, expected in said.text) == (2, True)
