"""The target that `hil init` writes for each NPU, and for files that are compiled already."""

import json
import shlex

import pytest
from ruamel.yaml import YAML

from fixtures import neutron_converter, standins
from fixtures.litert import NXP_RELEASE, litert_library
from fixtures.models import model_path
from fixtures.models.ahead_of_time import compile_ahead
from fixtures.models.catalog import classifier
from hil.errors import UsageError
from hil.model import Model
from hil.suite.starter_targets import compiled_target, plain_target, soc_for
from hil.surgery.graph import DraftGraph, DraftOp, serialize
from tests.diagnosis.models import converted_for
from tests.support.project import simulated

SOURCE = model_path("classifier_int8")
SUITE = "testsuites/test_classifier_int8.yaml"


def ahead_of_time(*stamp):
    return compile_ahead(classifier("int8"), range(8), *stamp)


def with_custom_op(name):
    graph = DraftGraph()
    graph.ops.append(
        DraftOp(name, [graph.input("x", "int8", (1, 4))], [graph.output("y", "int8", (1, 4))], b"", custom=True)
    )
    return serialize(graph)


def targets_in(file):
    (case,) = YAML(typ="safe").load(file)["cases"].values()
    return case["targets"]


def install_on_board(project, pattern, **software):
    """Gives the board that init wrote the stand-ins for what its image would have."""
    (file,) = project.folder.glob(f"boards/{pattern}.yaml")
    inventory = YAML(typ="safe").load(file)
    (board,) = inventory["boards"].values()
    board |= {"simulated": True, **software}
    project.write(file, inventory)


@pytest.mark.slow
def test_files_compiled_ahead_of_time_pass_with_and_without_their_source(project, stock_board):
    (project.folder / "aot.tflite").write_bytes(ahead_of_time())
    ssh = stock_board("fsl,imx95-19x19-evk", "fsl,imx95")
    for files in (["aot.tflite"], [SOURCE, "--compiled", "aot.tflite"]):
        done = project.hil("init", *files, "--ssh", ssh)
        assert done.returncode == 0, done
    npu = {"path": {"push": standins.build("litert_dispatch")}}
    install_on_board(project, "imx95-*", litert={"push": litert_library(NXP_RELEASE)}, delegates={"npu": npu})
    run = project.pytest()
    assert run.outcomes.pop("aot-imx95-parity") == "skipped"
    assert (run.status, list(run.outcomes.values())) == (0, ["passed"] * 8), run


def test_without_a_board_the_stamp_names_the_target(project):
    (project.folder / "aot.tflite").write_bytes(ahead_of_time("Qualcomm", "QCS6490"))
    assert "The snapdragon target has no board yet" in project.hil("init", "aot.tflite").stdout
    targets = targets_in(project.folder / "testsuites/test_aot.yaml")
    assert targets == {"snapdragon": {"engine": "litert", "delegates": ["npu", "xnnpack"]}}


@pytest.mark.parametrize(
    ("content", "options", "remedy"),
    [
        (ahead_of_time("MediaTek", "MT6989"), (), "Name a board that runs it with --ssh"),
        (with_custom_op("edgetpu-custom-op"), (), "Use the model that it was compiled from"),
        (ahead_of_time(), ("--compiled", SOURCE), "or drop --compiled"),
    ],
    ids=["unknown-soc", "edge-tpu", "swapped"],
)
def test_a_compiled_file_that_no_suite_could_pass_is_refused(project, content, options, remedy):
    (project.folder / "m.tflite").write_bytes(content)
    done = project.hil("init", "m.tflite", *options)
    assert (done.returncode, remedy in done.stderr) == (2, True), done
    assert sorted(path.name for path in project.folder.iterdir()) == ["m.tflite", "pytest.ini"]


@pytest.mark.parametrize(
    ("content", "soc"),
    [
        (converted_for("imx95"), "imx95"),
        (converted_for("imx943"), "imx943"),
        (converted_for("imx952"), "imx952"),
        (converted_for("mcxn94x"), None),
        (ahead_of_time("NXP", "imx952"), "imx952"),
        (ahead_of_time("Unheard of", "x1"), None),
        (with_custom_op("vsi-npu"), "imx8mp"),
    ],
    ids=lambda value: "file" if isinstance(value, bytes) else value,
)
def test_a_compiled_file_tells_its_soc(content, soc):
    assert soc_for(Model.from_bytes(content)) == soc


@pytest.mark.parametrize(
    ("content", "soc", "words"),
    [
        (converted_for("imx95"), "imx937", "compiled for imx95, not for imx952"),
        (converted_for("imx95"), "imx8mp", "not known to have that NPU"),
        (ahead_of_time("Qualcomm", "QCS6490"), "imx95", "Give a file compiled for this board"),
        (ahead_of_time("Qualcomm", "QCS6490"), "qrb2210", "not known to have that NPU"),
        (ahead_of_time("MediaTek", "MT6989"), "host", "needs `engine: litert`"),
    ],
    ids=lambda value: "file" if isinstance(value, bytes) else value,
)
def test_a_file_for_another_npu_gets_no_target(tmp_path, content, soc, words):
    with pytest.raises(UsageError, match=words):
        compiled_target(soc, tmp_path, Model.from_bytes(content))


def test_only_neutron_needs_a_converter():
    expected = {"imx95": "imx95", "imx943": "imx943", "imx937": "imx952", "imx8mp": None, "snapdragon": None}
    assert {soc: plain_target(soc).convert_for for soc in expected} == expected


@pytest.mark.slow
def test_a_snapdragon_without_a_dsp_passes_on_its_cpu(project, stock_board):
    done = project.hil("init", SOURCE, "--ssh", stock_board("arduino,imola", "qcom,qrb2210", "qcom,qcm2290"), "--json")
    assert json.loads(done.stdout)["soc"] == "qrb2210"
    install_on_board(project, "qrb2210-*")
    run = project.pytest("-m", "qrb2210", "--strict-markers")
    assert (run.status, list(run.outcomes.values())) == (0, ["passed"] * 3), run


@pytest.mark.slow
def test_neutron_fails_until_there_is_a_converter_and_init_then_enables_it(project, stock_board, tmp_path):
    ssh, programs = stock_board("fsl,imx937-frdm", "fsl,imx937", "fsl,imx952"), tmp_path / "bin"
    line = 'compile: [neutron-converter, --target, imx952, --input, "{input}", --output, "{output}"]'
    path = {"PATH": f"{programs}:/usr/bin:/bin"}
    advice = project.hil("init", SOURCE, "--ssh", ssh, env=path).stdout
    assert all(words in advice for words in ("is imx937", "eIQ Neutron SDK", "--compiled", "for imx952")), advice
    assert f"        # {line}\n" in (project.folder / SUITE).read_text()
    standin = simulated("imx937", "neutron")
    install_on_board(project, "imx937-*", library={"push": standin["library"]}, delegates=standin["delegates"])
    run = project.pytest("-m", "imx937", env=path)
    assert (run.status, "nothing-delegated" in run.messages["classifier_int8-imx937-delegation"]) == (1, True), run

    programs.mkdir()
    (programs / "neutron-converter").write_text(f'#!/bin/sh\nexec {shlex.join(neutron_converter.COMMAND[:2])} "$@"\n')
    (programs / "neutron-converter").chmod(0o755)
    assert "pytest converts the model for imx952" in project.hil("init", SOURCE, "--ssh", ssh, env=path).stdout
    assert f"        {line}\n" in (project.folder / SUITE).read_text()
    run = project.pytest("-m", "imx937", env=path)
    assert (run.status, list(run.outcomes.values())) == (0, ["passed"] * 3), run
