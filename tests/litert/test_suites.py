"""The litert engine as a user meets it: suites and commands, over SSH and on this machine."""

import json

import pytest

from fixtures import standins
from fixtures.litert import NXP_RELEASE, litert_library
from fixtures.models import FOLDER, model_path, squares
from fixtures.models.ahead_of_time import compile_ahead
from fixtures.models.catalog import classifier
from hil.diagnosis.inspection import InspectionTarget, compiled_for_another_npu
from hil.errors import UsageError
from hil.lab.inventory import load_inventory
from hil.model import Model
from hil.protocol.board import Npu
from hil.runner.adhoc import prepare
from tests.litert.test_gpu import small_net
from tests.support.sshd import Sshd
from tests.support.virtual_board import results


@pytest.mark.slow
def test_files_compiled_ahead_of_time_on_an_imx95_over_ssh(project, tmp_path):
    files = {
        "classifier": compile_ahead(classifier("int8"), range(8)),
        "squares": compile_ahead(squares.detector(), range(1)),
        "foreign": compile_ahead(classifier("int8"), range(8), "Qualcomm", "SM8650"),
    }
    for name, content in files.items():
        (project.folder / f"{name}.tflite").write_bytes(content)

    def case(name, source="classifier_int8", **keys):
        return {"model": model_path(source), "targets": {"imx95": {"model": f"{name}.tflite"}}, **keys}

    finds = {str(FOLDER / "pictures/squares_1.png"): {"red": 2, "green": 1, "blue": 1}}
    project.suite(
        {"engine": "LiteRT"},
        good=case("classifier", expect={"delegation": {"npu": {"min_share": 0.85}}, "stability": {"runs": 25}}),
        squares=case("squares", "squares", expect={"finds": finds, "parity": {"skip": "shown by the other case"}}),
        drifting=case("classifier", env={"STANDIN_FAULT": "drift=20"}),
        faulty=case("classifier", env={"STANDIN_FAULT": "driver-fault"}),
        foreign=case("foreign"),
        uncompiled={"model": model_path("classifier_int8"), "targets": {"imx95": {}}},
    )
    with Sshd(tmp_path / "sshd") as server:
        software = {
            "litert": {"push": litert_library(NXP_RELEASE)},
            "delegates": {"npu": {"path": {"push": standins.build("litert_dispatch")}}},
        }
        project.boards(evk={"soc": "imx95", "simulated": True, **server.board("evk"), **software})
        run = project.pytest(timeout=300)
        doctor = json.loads(project.hil("doctor", "--engine", "litert", "--json").stdout)
    found = results(project)
    passing = [name for name in found if name.startswith(("good", "squares")) and name != "squares-imx95-parity"]
    assert {run.outcomes[name] for name in passing} == {"passed"}, run
    assert found["good-imx95-delegation"].verdict.figures["share"] == pytest.approx(8 / 9)
    assert run.outcomes["drifting-imx95-parity"] == "failed"
    codes = {name: found[f"{name}-imx95-parity"].verdict.causes[0].code for name in ("faulty", "foreign", "uncompiled")}
    assert codes == {"faulty": "npu-fault", "foreign": "wrong-target", "uncompiled": "nothing-delegated"}
    states = {each["check"]: each["status"] for each in doctor["boards"][0]["findings"]}
    assert [states[f"delegate:{name}"] for name in ("npu", "gpu", "xnnpack")] == ["ok", "warning", "ok"]


@pytest.mark.slow
def test_a_result_from_a_software_gpu_says_so_and_is_never_real(project, software_gpu):
    (project.folder / "small.tflite").write_bytes(small_net())
    chain = [{"name": "gpu", "options": {"precision": "FP32"}}, "xnnpack"]
    case = {"model": "small.tflite", "engine": "litert", "delegates": chain, "targets": {"host": {}}}
    project.suite(small=case | {"inputs": {"random": 2}})
    run = project.pytest("-m", "delegation", env=software_gpu)
    assert run.outcomes == {"small-host-delegation": "passed"}, run
    assert "host (simulated: the software GPU llvmpipe)" in run.output
    assert not results(project)["small-host-delegation"].board.real


def test_inspect_reads_the_stamp(project):
    (project.folder / "m.tflite").write_bytes(compile_ahead(classifier("int8"), range(8), "Qualcomm", "SM8650"))
    done = project.hil("inspect", "m.tflite", "--target", "snapdragon", "--json")
    assert (done.returncode, json.loads(done.stdout)["ahead_of_time"]) == (0, {"maker": "Qualcomm", "soc": "SM8650"})


@pytest.mark.parametrize(
    ("stamp", "npu", "is_refused"),
    [
        (("Qualcomm", "SM8650"), Npu("hexagon", None), False),
        (("Qualcomm", "SM8650"), Npu("hexagon", "sm8650"), False),
        (("Qualcomm", "SM8650"), Npu("hexagon", "QCS6490"), True),
        (("Qualcomm", "SM8650"), Npu("vx", None), True),
        (("MediaTek", "MT6989"), Npu("hexagon", None), True),
        (("MediaTek", "MT6989"), Npu("mdla", None), False),
        (("Unheard of", "i.MX 95"), Npu("neutron", "imx95"), False),
        (("Unheard of", "i.MX 943"), Npu("neutron", "imx95"), True),
        (("Unheard of", "i.MX 952"), Npu("neutron", "imx95"), True),
        (("Qualcomm", "SM8650"), None, False),
    ],
)
def test_the_wrong_target_guard(stamp, npu, is_refused):
    model = Model.from_bytes(compile_ahead(classifier("int8"), range(8), *stamp))
    assert [each.code for each in compiled_for_another_npu(model, InspectionTarget("soc", npu, ()))] == [
        "wrong-target"
    ] * is_refused


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"delegates": ["xnnpack", "gpu"]}, r"Write \[gpu, xnnpack\]"),
        ({"delegates": ["neutron"]}, "Its delegates are npu, gpu and xnnpack"),
        ({"delegates": [{"name": "npu", "exclude_nodes": [1]}]}, "exclude_nodes cannot work on npu"),
        ({"delegates": [{"name": "gpu", "options": {"precision": "int8"}}]}, "must be one of fp16, fp32"),
        ({"delegates": [{"name": "gpu", "options": {"inference_preference": "1"}}]}, "Unknown option"),
        ({"custom_ops": [{"name": "a", "symbol": "b", "library": "c"}]}, "kernels for TFLite"),
        ({"engine": "tflite", "delegates": ["npu"]}, "Add 'engine: litert'"),
        ({"engine": "onnx"}, "litert"),
    ],
)
def test_settings_that_cannot_work_are_refused_on_the_host(keys, reason):
    board = load_inventory(None).plain_board("imx95")
    with pytest.raises(UsageError, match=reason):
        prepare(board, **{"model": model_path("classifier_int8"), "engine": "litert", **keys})


def test_a_plugin_that_an_inventory_calls_npu_stays_tflites(project):
    inventory = project.boards(a={"soc": "host", "local": True, "delegates": {"npu": "/usr/lib/libmy_npu.so"}})
    board = load_inventory(inventory).board("a")
    assert board.delegate("npu").kind == "external"
    assert board.delegate("npu", engine="litert").library is None


@pytest.mark.slow
@pytest.mark.parametrize("command", ["run", "layers", "bisect"])
def test_the_commands_label_a_software_gpu_too(project, software_gpu, tmp_path, command):
    (model := tmp_path / "small.tflite").write_bytes(small_net())
    project.boards(pc={"soc": "host", "local": True, "env": software_gpu})
    done = project.hil(command, model, "--engine=litert", "--delegate=gpu", "--board=pc", "--json")
    assert json.loads(done.stdout)["simulated"] is True


@pytest.fixture
def resnet_on_the_gpu(project, software_gpu, public_models, public_data):
    photos = [str(each) for each in sorted((public_data / "coco/images/val2017").glob("*.jpg"))[:8]]
    keys = {"engine": "litert", "inputs": {"files": photos}, "targets": {"host": {"delegates": ["gpu", "xnnpack"]}}}
    project.suite(resnet={"model": public_models / "resnet8_int8.tflite", "env": software_gpu, **keys})
    return project


@pytest.mark.slow
def test_parity_catches_the_gpus_real_fault(resnet_on_the_gpu):
    message = resnet_on_the_gpu.pytest("-m", "parity").messages["resnet-host-parity"]
    assert "wrong-node: node 6 (CONV_2D, 1x1, stride 2, int8) on gpu" in message.splitlines()[0]
    assert ("exclude_nodes: [6, 10]" in message, "output-mismatch" in message) == (True, True)


@pytest.mark.slow
@pytest.mark.exhaustive
@pytest.mark.timeout(400)
def test_bisect_finds_the_nodes_of_the_gpus_real_fault(resnet_on_the_gpu):
    found = json.loads(resnet_on_the_gpu.hil("bisect", "resnet", "--json", timeout=300).stdout)
    assert found["exclude_nodes"] == {"gpu": [6, 10]}  # These are the two 1x1 convolutions with a stride of 2.
