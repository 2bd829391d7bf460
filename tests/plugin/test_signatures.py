"""A case without `signature` tests every signature of its model."""

import json
import tarfile
from dataclasses import replace

import numpy as np
import pytest

from fixtures import tools
from fixtures.models.catalog import classifier
from fixtures.models.neutron import DESCRIPTION, neutron_graph
from hil.checks import Verdict
from hil.checks.registry import BASE_JOB_CHECKS
from hil.release.runs import load_runs
from hil.runner.adhoc import choose_board, prepare
from hil.runner.finish import _about_a_signature
from hil.runner.result import Entry, Result
from hil.runner.signature_case import case_for
from hil.suite import Subject
from hil.surgery.graph import DraftGraph, options, serialize
from tests.android.conftest import phone_inventory  # noqa: F401
from tests.runtime.models import adder
from tests.support.project import simulated
from tests.support.virtual_board import results

ADD = adder("add", "ADD", "add")


def unary(signature, *ops, size=6, custom=False):
    graph = DraftGraph(signature, signature)
    x = graph.input("x", "float32", (1, size))
    for number, op in enumerate(ops, 1):
        y = (graph.output if number == len(ops) else graph.tensor)(f"y{number}", "float32", (1, size))
        (graph.custom if custom else graph.op)(op, [x], [y])
        x = y
    return graph


def long_sub():
    """Only this graph has a node 1, so a stand-in's fault at that node spares the main graph."""
    graph = DraftGraph("sub", "sub")
    x, half, one = (
        graph.input("x", "float32", (1, 8)),
        graph.tensor("half", "float32", (1, 8)),
        graph.constant("one", np.ones(8, np.float32)),
    )
    graph.op("ADD", [x, one], [half], options("Add"))
    graph.op("ADD", [half, x], [graph.output("y", "float32", (1, 8))], options("Add"))
    return graph


def model(project, name, *graphs, **keys):
    (project.folder / f"{name}.tflite").write_bytes(serialize(*graphs, **keys))
    return f"{name}.tflite"


def on(soc, *chain):
    return {"targets": {soc: {"delegates": list(chain)}}}


@pytest.mark.parametrize("engine", ["tflite", "litert"])
def test_what_was_written_for_the_main_graph_does_not_fail_the_others(project, engine):
    inputs = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    for number, array in enumerate(inputs):
        np.save(project.folder / f"in{number}.npy", array)
        np.save(project.folder / f"out{number}.npy", array + 1)
    project.write("labels.txt", "a\nb\nc\nd\n")
    graphs = ADD, adder("sub", "SUB", "sub"), unary("wave", "CEIL", "ZEROS_LIKE"), unary("sign", "SIGN", size=64)
    parity = {"reference": {"files": "out*.npy"}, "outputs": {"y": {"max_abs": 0.001}}}
    project.suite(
        {"model": model(project, "four", *graphs), "engine": engine, **on("host", "xnnpack")},
        golden={
            "inputs": {"files": "in*.npy"},
            "expect": {"parity": parity, "delegation": {"xnnpack": {"nodes": 1, "max_partitions": 1}}},
        },
        classes={"task": "classify", "labels": "labels.txt", "inputs": {"range": {"x": [0, 9]}}},
        shapes={"inputs": {"shapes": {"x": [3, 4]}}, "expect": {"latency": {"runs": 20, "duration_s": 0}}},
        share={"expect": {"delegation": {"xnnpack": {"min_share": 0.9}}}},
        alone={"signature": "add", "expect": {"delegation": {"xnnpack": {"min_share": 0.9}}}},
        outputs={"expect": {"parity": {"nodes": False}}},
    )
    run, found = project.pytest(), results(project)
    assert [name for name, outcome in run.outcomes.items() if outcome == "failed"] == ["share-host-delegation"], run
    delegation, parity = found["golden-host-delegation"].verdict, found["golden-host-parity"].verdict
    assert delegation.summary.endswith("signatures tested: 'add', 'sub', 'wave', 'sign'")
    assert "signature 'sign': xnnpack: 0 of 1 node in 0 partitions (0%)" in delegation.details
    # The output of 'wave' is constant, so only its nodes can show anything.
    assert parity.summary.endswith("signatures tested: 'add', 'sub', 'wave', 'sign'")
    by_outputs = found["outputs-host-parity"].verdict
    assert by_outputs.summary.endswith("signatures tested: 'add', 'sub', 'sign'; not tested: 'wave'")
    assert "signature 'sign' (fail): xnnpack took no node" in run.messages["share-host-delegation"]
    assert "signature" not in found["shapes-host-latency"].verdict.summary + found["alone-host-parity"].verdict.summary


def test_a_signature_that_finds_nothing_in_generated_inputs_leaves_the_case_conclusive(project):
    blind = DraftGraph("blind", "blind")
    image, scores = blind.input("image", "float32", (1, 64, 64, 3)), blind.tensor("scores", "float32", (1, 64, 64, 3))
    blind.op("ADD", [image, blind.constant("prior", np.array([999, 0, 0], "float32"))], [scores], options("Add"))
    classes, axis = blind.output("classes", "int32", (1, 64, 64)), blind.constant("axis", np.array(3, "int32"))
    blind.op("ARG_MAX", [scores, axis], [classes], options("ArgMax", outputType=2))
    keys = {"model": model(project, "two", ADD, blind), "expect": {"parity": {"nodes": False}}, **on("host", "xnnpack")}
    project.suite(keys, both={}, alone={"signature": "blind"})
    project.pytest("-m", "parity")
    both, alone = (results(project)[f"{name}-host-parity"].verdict for name in ("both", "alone"))
    assert (alone.outcome, both.outcome) == ("inconclusive", "pass")
    assert both.summary.endswith("not tested: 'blind'")


def test_a_wrong_signature_fails_with_its_own_job_and_leaves_the_baseline_alone(project):
    project.boards(evk=simulated("imx8mp", "vx"))
    case = {"model": model(project, "two", ADD, long_sub()), **on("imx8mp", "vx")}
    project.suite(two=case)
    assert project.pytest().status == 0
    before = results(project)
    assert project.hil("approve").returncode == 0
    run = project.pytest(env={"STANDIN_FAULT": "wrong@1"})
    assert [name for name, outcome in run.outcomes.items() if outcome != "passed"] == ["two-imx8mp-parity"], run
    assert "signature 'sub': " in run.messages["two-imx8mp-parity"]
    assert "Write a case with `signature: sub`" in run.messages["two-imx8mp-parity"]
    assert "signature 'sub' failed, and the figures are the main graph's" in run.output
    assert project.hil("report").returncode in (0, 1)
    assert project.hil("bundle", "two-imx8mp-parity", "--out", "bundle.tar.gz").returncode == 0
    with tarfile.open(project.folder / "bundle.tar.gz") as bundle:
        assert json.load(bundle.extractfile("two-imx8mp-parity/job.json"))["job"]["signature"] == "sub"

    project.pytest(env={"STANDIN_FAULT": "segfault@1"})
    latest = max(
        load_runs([project.folder / "reports"], project.folder / "reports"), key=lambda run: run.header.started
    )
    for entry in latest.entries:
        verdict = entry.result.verdict
        assert [cause.code for cause in verdict.causes] == ["crash"]
        approved = before[entry.result.subject.name].verdict.figures
        assert verdict.figures == {name: value for name, value in approved.items() if name != "cpu_nodes_of_sub"}
        assert entry.change is None or entry.change.trend == "same"


def test_a_signature_that_leaves_the_accelerator_has_regressed(project):
    project.boards(evk=simulated("imx8mp", "vx"))
    project.suite(two={"model": model(project, "two", ADD, unary("other", "LOGISTIC")), **on("imx8mp", "vx")})
    assert project.pytest().status == project.hil("approve").returncode == 0
    assert project.pytest().status == 0
    model(project, "two", ADD, unary("other", "SIGN"))  # which the delegate does not take
    run = project.pytest("-m", "delegation")
    assert "regression: 1 node of signature 'other' left the accelerator" in run.messages["two-imx8mp-delegation"], run
    assert project.hil("report", "--no-allure").stderr == ""
    assert project.hil("approve").returncode == project.pytest("-m", "delegation").status == 0


def test_an_op_without_a_kernel_fails_a_suite_and_board_check(project):
    name = model(project, "broken", ADD, unary("odd", "Nowhere", custom=True))
    project.suite(broken={"model": name, **on("host")})
    project.write(
        "test_own.py",
        "import numpy, pytest\n"
        "@pytest.mark.host\n"
        "def test_own(board):\n"
        f"    board.check('{name}', [], inputs=[numpy.ones((1, 4), 'f'), numpy.zeros((1, 4), 'f')])\n",
    )
    run = project.pytest()
    assert set(run.outcomes.values()) == {"failed"}, run
    assert "unresolved-custom-op: signature 'odd': " in run.output
    assert "signature 'odd': " in run.messages["test_own"]


def test_a_compiled_file_is_held_to_the_signatures_of_its_source(project):
    first, second = (replace(classifier("int8"), signature=name) for name in ("first", "second"))
    compiled = [replace(each, ops=[neutron_graph(each.ops[:8], "npu"), *each.ops[8:]]) for each in (first, second)]
    files = {
        "whole": model(project, "whole", *compiled, description=DESCRIPTION),
        "half": model(project, "half", compiled[0], second, description=DESCRIPTION),
        "dropped": model(project, "dropped", compiled[0], description=DESCRIPTION),
    }
    project.boards(evk=simulated("imx95", "neutron"))
    project.suite(
        {"model": model(project, "source", first, second), "expect": {"delegation": {"neutron": {"min_share": 0.8}}}},
        **{name: {"targets": {"imx95": {"model": file, "delegates": ["neutron"]}}} for name, file in files.items()},
    )
    run, found = project.pytest(), results(project)
    failed = [name for name, outcome in run.outcomes.items() if outcome != "passed"]
    assert failed == ["half-imx95-delegation", *(f"dropped-imx95-{check}" for check in BASE_JOB_CHECKS)], run
    assert found["whole-imx95-parity"].verdict.summary.endswith("signatures tested: 'first', 'second'")
    assert "signature 'second': dropped.tflite does not have it" in found["dropped-imx95-parity"].verdict.summary


@pytest.mark.parametrize("fault", ["wrong@1", "fail=delegate@1", "segfault=delegate@1"])
def test_the_fence_of_the_main_graph_does_not_fail_the_others(project, fault):
    project.boards(evk=simulated("imx8mp", "vx"))
    chain = on("imx8mp", {"name": "vx", "exclude_nodes": [1]})
    project.suite(two={"model": model(project, "two", long_sub(), ADD), "env": {"STANDIN_FAULT": fault}, **chain})
    run = project.pytest()
    assert run.status == 0, run
    found = results(project)
    delegation, parity = (found[f"two-imx8mp-{check}"].verdict for check in ("delegation", "parity"))
    assert delegation.summary.endswith("'sub', 'add'" if fault == "wrong@1" else "not tested: 'add'")
    assert parity.outcome == ("pass" if fault == "wrong@1" else "inconclusive")


def test_a_signature_on_an_accelerator_does_not_pass_without_evidence(project):
    flat = DraftGraph("flat", "flat")
    x = flat.input("x", "float32", (1, 4))
    huge = flat.constant("huge", np.full(4, 1e30, np.float32))
    flat.op("ADD", [x, huge], [flat.output("y", "float32", (1, 4))], options("Add"))
    project.boards(evk=simulated("imx8mp", "vx"))
    project.suite(
        {"expect": {"parity": {"nodes": False}}, **on("imx8mp", "vx")},
        hidden={"model": model(project, "hidden", ADD, flat)},
        named={"model": "hidden.tflite", "signature": "add"},
        on_cpu={"model": model(project, "on_cpu", ADD, unary("wave", "ZEROS_LIKE"))},
    )
    run = project.pytest("-m", "parity")
    assert list(run.outcomes.values()) == ["skipped", "passed", "passed"], run
    assert "INCONCLUSIVE: signature 'flat': an accelerator may run it" in run.messages["hidden-imx8mp-parity"]


def test_doubt_about_a_signature_does_not_hide_a_regression_of_the_main_graph():
    subject = Subject("test_models.yaml", "two", "imx8mp", "imx8mp", "parity")
    regressed = Entry("item", Result(subject, Verdict("fail", "worse than the baseline")))
    found = _about_a_signature(regressed, Result(subject, Verdict("inconclusive", "signature 'sub': unproven")))
    assert (found.state, found.result.verdict.summary) == ("fail", "worse than the baseline")


def test_litert_leaves_out_a_signature_without_outputs(project):
    reset = DraftGraph("reset", "reset")
    reset.op("NEG", [reset.input("x", "float32", (4,))], [reset.tensor("unused", "float32", (4,))])
    project.suite(two={"model": model(project, "two", ADD, reset), "engine": "litert", **on("host", "xnnpack")})
    run = project.pytest()
    assert run.status == 0, run
    assert "signature 'reset' not tested by ops_resolved, delegation, parity" in run.output


def test_a_library_without_signature_runners_says_what_it_left_out(project):
    project.boards(old={"soc": "host", "local": True, "library": tools.c_library("2.9.0")})
    project.suite(two={"model": model(project, "two", ADD, long_sub()), **on("host")})
    run = project.pytest()
    assert run.status == 0, run
    assert results(project)["two-host-parity"].verdict.summary.endswith("not tested: 'sub'")
    assert "signature 'sub' not tested by ops_resolved, delegation, parity" in run.output


@pytest.mark.slow
def test_android_runs_the_signatures_that_it_can(project, phone_inventory):  # noqa: F811
    scalar = DraftGraph("scalar", "scalar")
    scalar.op("NEG", [scalar.input("x", "float32", ())], [scalar.output("y", "float32", ())])
    name = model(project, "three", ADD, long_sub(), scalar)
    project.suite(three={"model": name, "inputs": {"random": 2}, **on("snapdragon", "qnn")})
    run = project.pytest("--hil-boards", phone_inventory())
    assert run.status == 0, run
    delegation, parity = (results(project)[f"three-snapdragon-{check}"].verdict for check in ("delegation", "parity"))
    assert delegation.summary.endswith("signatures tested: 'add', 'sub'; not tested: 'scalar'")
    assert (parity.outcome, parity.summary.startswith("signature 'scalar': ")) == ("inconclusive", True)
    assert any(line.startswith("signature 'sub': ") for line in parity.details)


def test_own_inputs_follow_their_names(tmp_path):
    def graph(signature, names):
        made = DraftGraph(signature, signature)
        inputs = [made.input(name, "float32", (1, 4)) for name in names]
        made.op("ADD", inputs, [made.output("y", "float32", (1, 4))], options("Add"))
        return made

    (path := tmp_path / "m.tflite").write_bytes(serialize(graph("a", "uv"), graph("b", "vu"), graph("c", "uw")))
    main = prepare(choose_board(None, None)[1], model=path, inputs={"range": {0: [5, 6]}})
    assert case_for(main, "b").inputs.range == {1: (5, 6)}
    assert case_for(main, "c").inputs.range == {}
