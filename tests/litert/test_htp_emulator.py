"""Qualcomm's real compiler and emulator, through the whole harness. `scripts/emulate` installs them."""

from pathlib import Path

import numpy as np
import pytest

from fixtures import htp_emulator
from fixtures.models import model_path
from hil.compiling import Compiler
from hil.config import file_blob
from hil.model import Model
from hil.nodes.selection import computed_tensors
from hil.surgery import part_of
from hil.surgery.graph import DraftGraph, options, serialize

pytestmark = [
    pytest.mark.skipif(not htp_emulator.is_installed(), reason="`scripts/emulate` installs Qualcomm's emulator"),
    pytest.mark.slow,
    pytest.mark.exhaustive,
    pytest.mark.timeout(600),
]


def run_case(project, model, compile=None, **keys):
    target = {"compile": compile or htp_emulator.compile_command()}
    case = {"model": model, "engine": "litert", "delegates": ["npu", "xnnpack"], "targets": {"snapdragon": target}}
    project.suite(case=case | keys)
    return project.pytest(f"--hil-boards={htp_emulator.inventory()}", "-rA", timeout=590)


def written(project, data):
    (file := project.folder / "model.tflite").write_bytes(data)
    return file


def assert_passes(run):
    assert (run.status, set(run.outcomes.values())) == (0, {"passed"}), run


def test_the_shipped_suite_passes_and_never_counts_as_real(project):
    suites = Path(htp_emulator.__file__).with_name("suites")
    run = project.pytest(f"--hil-boards={htp_emulator.inventory()}", "--rootdir=.", suites, timeout=590)
    assert_passes(run)
    assert f"SIMULATED: {len(run.outcomes)} of {len(run.outcomes)} results" in run.output
    gate = project.hil("gate")
    assert gate.returncode == 1
    assert "says nothing about real hardware" in gate.stdout


def test_tensors_of_one_shape_keep_their_places_across_partitions(project):
    """FLOOR_DIV of integers stays on the CPU. Each result is an output too, and the outputs are in reverse order."""
    graph = DraftGraph()
    a, b = (graph.input(name, "int32", (1, 16)) for name in "ab")
    three = graph.constant("three", np.full((1, 16), 3, "int32"))

    def node(op, *operands):
        result = graph.tensor(f"t{len(graph.ops)}", "int32", a.shape)
        graph.op(op, operands, [result], options(op.title().replace("_", "")))
        graph.outputs.insert(0, result)
        return result

    for _ in range(2):
        a, b = node("SUB", b, a), node("ADD", a, b)
        b = node("FLOOR_DIV", b, three)
    node("SUB", b, a)
    np.savez(
        inputs := project.folder / "inputs.npz", a=np.arange(16, dtype="int32")[None], b=np.int32([range(90, 202, 7)])
    )
    expect = {"cpu_ops": ["FLOOR_DIV"], "delegation": {"npu": {"min_nodes": 3}}}
    run = run_case(project, written(project, serialize(graph)), inputs={"files": inputs}, expect=expect)
    assert_passes(run)
    assert "7 nodes right" in run.output


def test_a_failure_has_the_compilers_own_words(project):
    command = [word.replace("SM8650", "SM0000") for word in htp_emulator.compile_command()]
    run = run_case(project, model_path("classifier_int8"), command)
    assert "passed" not in run.outcomes.values()
    assert "compile-failed" in run.output
    assert "SM0000" in run.messages["case-snapdragon-ops_resolved"], run


def test_a_binary_that_the_emulator_refuses_fails_the_invoke(project):
    compiled = Compiler(htp_emulator.compile_command(), project.folder, 60).compile(file_blob(model_path("detector")))
    with compiled.open() as file:
        renamed = file.read().replace(b"PICKLE/", b"BROKEN/")
    board = (f"--boards={htp_emulator.inventory()}", "--engine=litert", "--delegate=npu")
    done = project.hil("run", written(project, renamed), *board)
    assert done.returncode == 1
    assert "HTP emulator: qnn_partition_0 failed" in done.stdout


def test_parity_names_the_two_wrong_nodes_of_the_ssd(project, public_models):
    run = run_case(project, public_models / "ssd_mobilenet_v1_uint8_postprocess.tflite", inputs={"random": 1})
    message = run.messages["case-snapdragon-parity"]
    assert "wrong-node: node 31 (CONV_2D" in message
    assert "node 33 (CONV_2D" in message
    assert "nodes: 64 compared, 2 wrong" in message


def test_a_cast_from_uint8_is_wrong_by_itself(project):
    graph = DraftGraph()
    graph.op("CAST", [graph.input("x", "uint8", (1, 256))], [graph.output("y", "float32", (1, 256))])
    run = run_case(project, written(project, serialize(graph)))
    assert "wrong-node: node 0 (CAST" in run.messages["case-snapdragon-parity"]


@pytest.fixture
def movenet(public_vision):
    return public_vision / "movenet_lightning_int8.tflite"


def test_movenet_is_wrong_only_in_its_cast(project, movenet, public_data):
    run = run_case(project, movenet, inputs={"files": public_data / "photos/squat.bmp"})
    message = run.messages["case-snapdragon-parity"]
    assert "wrong-node: node 0 (CAST" in message
    assert "nodes: 157 compared, 1 wrong" in message


def test_without_its_cast_movenet_is_right_in_five_partitions(project, movenet, public_data):
    model = Model.open(movenet)
    graph = model.subgraphs[0]
    with part_of(model, 0, range(1, len(graph.operators)), computed_tensors(graph)).file.open() as part:
        file = written(project, part.read())
    inputs = {"files": public_data / "photos/squat.bmp", "mean": [0], "std": [1]}
    run = run_case(project, file, inputs=inputs, expect={"delegation": {"npu": {"min_nodes": 5}}})
    assert_passes(run)
