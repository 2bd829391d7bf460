import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from fixtures.models import FOLDER, model_path
from hil.cli import init
from hil.lab.identify import DetectedBoard
from hil.lab.inventory import load_inventory
from hil.protocol.board import Fingerprint
from hil.runner import starter_project
from hil.suite import load_suite
from hil.surgery.graph import DraftGraph, options, serialize
from tests.support.sshd import Sshd

ROOT = Path(__file__).parents[2]


def test_init_then_pytest_checks_the_users_model(project):
    name = "mon détecteur #2: ${v} {case} {{target}} {board.soc} \x85.tflite"
    shutil.copy(model_path("detector"), project.folder / name)
    assert project.hil("init", name).returncode == 0
    run = project.pytest()
    assert (run.status, list(run.outcomes.values())) == (0, ["passed"] * 3), run


def test_a_case_that_two_suites_have_is_offered_by_its_suite(project):
    assert project.hil("init", model_path("classifier_int8")).returncode == 0
    shutil.copy(project.folder / "testsuites/test_classifier_int8.yaml", project.folder / "testsuites/test_copy.yaml")
    name = "testsuites/test_copy.yaml::classifier_int8-host"
    assert name in project.hil("bisect", "classifier_int8").stderr
    assert project.hil("bisect", name).returncode == 0


def test_init_and_inspect_name_the_task(project):
    for command in ("init", "inspect"):
        assert json.loads(project.hil(command, model_path("squares"), "--json").stdout)["task"] == "detect"


def test_a_model_that_needs_real_inputs_is_pointed_out_and_then_gets_them(project):
    graph = DraftGraph()
    image, scores = graph.input("image", "float32", (1, 64, 64, 3)), graph.tensor("scores", "float32", (1, 64, 64, 3))
    graph.op("ADD", [image, graph.constant("prior", np.array([9, 0, 0], "float32"))], [scores], options("Add"))
    classes, axis = graph.output("classes", "int32", (1, 64, 64)), graph.constant("axis", np.array(3, "int32"))
    graph.op("ARG_MAX", [scores, axis], [classes], options("ArgMax", outputType=2))
    (project.folder / "blind.tflite").write_bytes(serialize(graph))
    advice = project.hil("init", "blind.tflite").stdout
    assert "gives the same answer to generated inputs" in advice
    assert 'Run this again with --inputs "photos/*.jpg"' in advice
    shutil.copytree(FOLDER / "pictures", project.folder / "my photos")
    advice = project.hil("init", "blind.tflite", "--inputs", "my photos/*.png").stdout
    assert "gives the same answer to these inputs" in advice
    assert "Give others." in advice
    assert 'inputs: {files: "../my photos/*.png"}' in (project.folder / "testsuites/test_blind.yaml").read_text()


def test_a_model_that_xnnpack_leaves_alone_gets_the_plain_kernels(project):
    graph = DraftGraph()
    values, sums = graph.input("values", "float32", (1, 64)), graph.output("sums", "float32", (1, 64))
    graph.op("CUMSUM", [values, graph.constant("axis", np.array(1, "int32"))], [sums], options("Cumsum"))
    (project.folder / "sums.tflite").write_bytes(serialize(graph))
    assert "XNNPACK takes no node" in project.hil("init", "sums.tflite").stdout
    assert "delegates: []" in (project.folder / "testsuites/test_sums.yaml").read_text()
    assert "XNNPACK takes no node" not in project.hil("init", model_path("squares")).stdout


def test_photos_go_to_the_one_input_that_can_hold_a_picture(project):
    graph = DraftGraph()
    gain, picture = graph.input("gain", "float32", (1, 1)), graph.input("picture", "float32", (1, 8, 8, 3))
    graph.op("MUL", [picture, gain], [graph.output("y", "float32", picture.shape)], options("Mul"))
    (project.folder / "two.tflite").write_bytes(serialize(graph))
    done = project.hil("init", "two.tflite", "--inputs", FOLDER / "pictures/squares_*.png")
    assert done.returncode == 0, done
    assert "inputs: {files: {1: " in (project.folder / "testsuites/test_two.yaml").read_text()
    assert project.pytest().status == 0


def test_inputs_that_the_model_cannot_take_write_nothing(project):
    done = project.hil("init", model_path("squares"), "--inputs", FOLDER / "pictures/squares_0.png", "pytest.ini")
    assert (done.returncode, "pytest.ini: not an image" in done.stderr) == (2, True)
    assert [path.name for path in project.folder.iterdir()] == ["pytest.ini"]


def test_what_the_user_wrote_is_never_overwritten(project):
    suite = project.write("testsuites/test_detector.yaml", "mine")
    project.write("boards/host.yaml", "version: 1\nboards: {desk: {soc: host, local: true}}")
    done = project.hil("init", model_path("detector"))
    assert (done.returncode, suite.read_text()) == (2, "mine")
    assert "desk" in (project.folder / "boards/host.yaml").read_text()


@pytest.mark.parametrize(
    ("compiled", "note"),
    [("classifier_neutron", "The imx95 target has no board yet"), ("classifier_twin_float", "is not in the suite")],
)
def test_a_compiled_model_that_cannot_run_yet_is_pointed_out(project, compiled, note):
    assert note in project.hil("init", model_path("classifier_int8"), "--compiled", model_path(compiled)).stdout


def test_a_bad_model_writes_nothing(project):
    assert project.hil("init", "pytest.ini").returncode == 2
    assert [path.name for path in project.folder.iterdir()] == ["pytest.ini"]


def test_a_model_that_only_xnnpack_resolves_needs_no_setting(project, public_models):
    assert project.hil("init", public_models / "mediapipe_selfie_segmentation.tflite").returncode == 0
    run = project.pytest()
    assert (run.status, list(run.outcomes.values())) == (0, ["passed"] * 3), run


def test_a_detected_soc_gets_its_board_and_chain(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    monkeypatch.setattr(starter_project, "detect", lambda *_: DetectedBoard("imx95", Fingerprint()))
    for ssh in (None, "root@evk.example"):
        with pytest.raises(init.typer.Exit):
            init.command(model_path("classifier_int8"), ssh, ssh and model_path("classifier_neutron"))
    board = load_inventory(project.folder / "boards").boards["imx95-evk_example"]
    host, imx95 = load_suite(project.folder / "testsuites/test_classifier_int8.yaml").targets
    assert (host.soc, board.config.ssh.host) == ("host", "evk.example")
    assert [use.name for use in imx95.settings(board).delegates] == ["neutron", "xnnpack"]
    assert imx95.settings(board).model == model_path("classifier_neutron")


@pytest.mark.slow
def test_init_and_doctor_over_real_ssh(project, tmp_path):
    with Sshd(tmp_path / "sshd", password="", login_script=f'PATH="{Path(sys.executable).parent}:$PATH"') as server:
        home = {"HOME": str(tmp_path)}
        done = project.hil(
            "init", model_path("detector"), "--ssh", f"{server.user}@127.0.0.1:{server.port}", "--json", env=home
        )
        assert json.loads(done.stdout)["soc"] == "host", done.stderr
        before = server.connections
        run = project.pytest(env=home)
        assert (run.status, len(run.outcomes)) == (0, 3), run
        assert server.connections > before
        done = project.hil("doctor", "--ssh", f"{server.user}@127.0.0.1:{server.port}", "--json", env=home)
        assert [board["healthy"] for board in json.loads(done.stdout)["boards"]] == [True], done.stdout


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.exhaustive)])
def test_installed_outside_the_checkout(project, tmp_path, source):
    def run(*command):
        done = subprocess.run(list(map(str, command)), cwd=project.folder, capture_output=True, text=True, timeout=500)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    requirement = f"git+file://{ROOT}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
        (requirement,) = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    programs = tmp_path / "venv/bin"
    run(sys.executable, "-m", "pip", "--python", programs / "python", "install", "--quiet", "--no-compile", requirement)
    shutil.copy(model_path("classifier_int8"), project.folder / "mine.tflite")
    run(programs / "hil", "init", "mine.tflite")
    assert "3 passed" in run(programs / "pytest")
    run(programs / "hil", "doctor")
