import ctypes
import json
import math
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fixtures.models import model_path
from fixtures.tools import c_library
from hil.diagnosis import op_versions
from hil.diagnosis.inspection import InspectionTarget, inspect
from hil.diagnosis.summary import summary_json, summary_lines
from hil.model import Model, ModelError
from hil.protocol.board import Npu
from hil.protocol.job import DelegateSpec
from tests.diagnosis import models
from tests.diagnosis.models import written


def test_what_a_converted_model_holds(hil):
    said = hil("inspect", model_path("detector_neutron"), "--json")
    data = said.data
    assert (said.status, data["custom_ops"]) == (0, ["NeutronGraph", "TFLite_Detection_PostProcess"])
    assert (data["operators"], data["converter"]) == (9, {"version": "3.0.1+0Xd5d7918e", "target": "imx95"})
    assert {"name": "CONV_2D", "version": 3, "count": 2, "since": None} in data["ops"]
    (image,) = data["inputs"]
    assert (image["dtype"], image["shape"], image["zero_points"]) == ("int8", [1, 64, 64, 3], [-128])
    assert image["scales"] == [pytest.approx(1 / 255)]
    text = hil("inspect", model_path("detector_neutron")).text
    assert "image: int8[1,64,64,3] scale 0.003922 zero point -128" in text


@pytest.mark.parametrize(
    ("model", "target", "expected"),
    [
        ("classifier_neutron", "i.MX95", []),
        ("detector", "imx8mp", []),
        ("classifier_int8", "snapdragon", []),
        ("classifier_float", "host", []),
        ("custom_op", "host", []),
        ("classifier_int8", "imx95", ["nothing-delegated"]),
        ("classifier_float16", "imx95", ["float-on-integer-npu", "nothing-delegated"]),
        ("classifier_float", "imx8mp", ["float-on-integer-npu"]),
        ("classifier_neutron", "imx8mp", ["wrong-target"]),
        ("classifier_neutron", "host", ["wrong-target"]),
        ("rollback_neutron", "imx95", ["degenerate-scale"]),
    ],
)
def test_what_will_not_work_on_a_target(hil, model, target, expected):
    said = hil("inspect", model_path(model), "--target", target, "--json")
    assert (said.status, said.codes) == (1 if expected else 0, expected)


def test_the_neutron_of_some_bsps_needs_no_converted_model(hil):
    said = hil("inspect", model_path("classifier_int8"), "--target", "imx95", "--runtime", "2.16.2", "--json")
    assert (said.status, [note["code"] for note in said.data["notes"]]) == (0, ["nothing-delegated"])


def test_another_npus_microcode_is_certain_to_fail(hil, tmp_path):
    file = written(tmp_path, models.converted_for("imx943"))
    assert "compiled for imx943, not for imx95" in hil("inspect", file, "--target", "imx95").text


@pytest.mark.parametrize(
    ("name", "profile", "accepted"),
    [
        ("imx943", {"extends": "imx95"}, "imx943"),
        ("i.MX943-evk", {"chain": ["neutron"], "delegates": {"neutron": "/usr/lib/libneutron_delegate.so"}}, "imx943"),
        ("gateway", {"extends": "imx95", "npu": {"target": "i.MX 943"}}, "imx943"),
        ("verdin", {"extends": "imx95", "compatible": ["toradex,verdin-imx95"]}, "imx95"),
        ("imx9596", {"extends": "imx95"}, "imx95"),
        ("imx93", {"extends": "imx95", "npu": {"kind": "ethos-u"}, "chain": ["xnnpack"]}, None),
    ],
)
def test_a_users_profile_takes_only_microcode_for_its_own_npu(hil, tmp_path, name, profile, accepted):
    boards = tmp_path / "boards.yaml"
    boards.write_text(json.dumps({"profiles": {name: profile}, "boards": {"a": {"soc": name, "ssh": "a.example"}}}))
    for target in ("imx95", "imx943"):
        file = written(tmp_path, models.converted_for(target))
        said = hil("inspect", file, "--boards", boards, "--target", name, "--json")
        assert ("wrong-target" in said.codes) == (target != accepted), said.text


def test_what_the_file_cannot_settle_is_left_to_the_run(hil, tmp_path):
    file = written(tmp_path, models.with_custom_ops("Convolution2DTransposeBias", "Mine"))
    said = hil("inspect", file, "--target", "host", "--json")
    assert (said.status, said.codes) == (0, [])
    assert "XNNPACK supplies Convolution2DTransposeBias" in said.data["notes"][0]["remedy"]


def test_flex_ops_and_runtime_shapes(hil, tmp_path):
    flex = hil(
        "inspect", written(tmp_path, models.with_custom_ops("FlexErf", "FlexRoll")), "--target", "host", "--json"
    )
    assert (flex.codes, flex.data["flex_ops"]) == (["flex-op"], ["FlexErf", "FlexRoll"])
    file = written(tmp_path, models.with_runtime_shape())
    assert hil("inspect", file, "--json").data["runtime_shapes"] == ["node 2 (WHERE)"]
    assert hil("inspect", file, "--target", "snapdragon", "--json").codes == ["dynamic-shapes"]
    assert hil("inspect", file, "--target", "host", "--json").codes == []


@pytest.mark.parametrize("scale", [0.0, -1.0, math.nan, math.inf])
def test_a_scale_that_means_nothing(hil, tmp_path, scale):
    def spoil(model):
        model.subgraphs[0].tensors[-1].quantization.scale = [scale]

    said = hil("inspect", written(tmp_path, models.changed("classifier_int8", spoil)), "--json")
    assert (said.status, said.codes) == (1, ["degenerate-scale"])
    assert not re.search("NaN|Infinity", said.text)


def test_an_op_newer_than_the_boards_runtime(hil, inventory, tmp_path):
    file = written(tmp_path, models.with_op("SIGN", 1))
    assert "too old for SIGN version 1 (from 2.11)" in hil("inspect", file, "--runtime", "2.9.1").text
    assert hil("inspect", file, "--runtime", "2.11", "--json").codes == []
    for library, expected in (("2.9.0", ["op-version"]), ("2.17.1", []), (None, [])):
        assert hil("inspect", file, "--boards", inventory(library=library), "--json").codes == expected


@pytest.mark.parametrize("release", ["2.9.0", "2.17.1"])
def test_what_is_called_too_new_is_refused_by_the_real_library(release, capfd):
    library = ctypes.CDLL(str(c_library(release)))
    library.TfLiteModelCreate.restype = library.TfLiteInterpreterCreate.restype = ctypes.c_void_p
    too_new = [each for each in op_versions._MINORS if op_versions.is_too_new(*each, release)]
    accepted = []
    for op, version in too_new:
        data = models.with_op(op, version)
        model = ctypes.c_void_p(library.TfLiteModelCreate(data, ctypes.c_size_t(len(data))))
        library.TfLiteInterpreterDelete(ctypes.c_void_p(library.TfLiteInterpreterCreate(model, None)))
        library.TfLiteModelDelete(model)
        if not re.search("Didn't find op|out of range", capfd.readouterr().err):
            accepted.append((op, version))
    assert (len(too_new) > 10, accepted) == (True, [])


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--target", "imx59"], "Did you mean 'imx95'?"),
        (["--runtime", "new"], "such as 2.16"),
        (["--target", "host", "--board", "a"], "exclude each other"),
        (["--delegate", "neutron"], "has no delegate 'neutron'"),
    ],
)
def test_bad_options(hil, arguments, expected):
    said = hil("inspect", model_path("detector"), *arguments)
    assert (said.status, expected in said.text) == (2, True)


def test_a_name_in_a_model_cannot_drive_the_terminal(hil, tmp_path):
    assert "\x1b" not in hil("inspect", written(tmp_path, models.with_custom_ops("\x1b[2J"))).text


def test_public_models(hil, public_models):
    found = {file.stem: hil("inspect", file, "--json") for file in public_models.glob("*.tflite")}
    assert {name: said.codes for name, said in found.items() if said.status} == {"person_detect_int8": ["bad-model"]}
    assert found["mobilenet_v1_025_224_float_meta"].data["metadata"]["labels"] == 1001
    assert found["while_nested"].data["control_flow"] == ["node 0 (WHILE)", "node 0 (WHILE) of subgraph 2"]
    assert [name for name, said in found.items() if said.data["runtime_shapes"]] == ["dynamic_runtime_shapes"]
    for name in ("ds_cnn_s_neutron_mcxn", "mobilenet_v1_025_128_edgetpu", "qnn_precompiled_sm8650"):
        assert (
            hil("inspect", public_models / f"{name}.tflite", "--target", "imx95", "--json").codes[0] == "wrong-target"
        )


SMALL = model_path("healthy_neutron").read_bytes()


@settings(max_examples=200)
@given(st.lists(st.tuples(st.integers(8, len(SMALL) - 1), st.sampled_from([0, 1, 3, 127, 255])), max_size=8))
def test_any_model_that_can_be_read_can_be_inspected(damage):
    data = bytearray(SMALL)
    for position, byte in damage:
        data[position] = byte
    try:
        model = Model.from_bytes(data).verified()
    except ModelError:
        return
    inspect(model, InspectionTarget("imx95", Npu("neutron", "imx95"), [DelegateSpec("neutron", "neutron")], "2.9"))
    summary = json.loads(json.dumps(summary_json(model), allow_nan=False))
    assert summary_lines(model, summary)[0].startswith("the model: ")
