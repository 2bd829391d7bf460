"""The litert engine on the CPU, with the wheel's current release and with earlier ones."""

from dataclasses import replace

import numpy as np
import pytest

from fixtures import tools
from hil.protocol.job import DelegateSpec
from hil.protocol.tasks import InferTask
from hil.protocol.timing import ThreadScalingTask
from hil.surgery.graph import DraftGraph, options, serialize
from tests.litert.conftest import RELEASES
from tests.runtime import models
from tests.runtime.jobs import XNNPACK, array_of, cpu_nodes, make_job, nodes, random_array, states


@pytest.mark.parametrize("chain", [(), (XNNPACK,)], ids=["plain", "xnnpack"])
@pytest.mark.parametrize("model", ["classifier_int8", "classifier_float16", "detector"])
def test_placement_and_outputs_are_those_of_the_interpreter(current, tflite, model, chain):
    job = make_job(model, *chain)
    compiled, interpreted = current.ok(job), tflite.ok(job)
    assert compiled.engine.kind == "litert"
    assert (compiled.placement, compiled.outputs) == (interpreted.placement, interpreted.outputs)


@pytest.mark.parametrize("release", RELEASES)
def test_a_release_is_recognised_and_gives_the_same_answers(on_release, tflite, release):
    job = make_job("detector")
    evidence = on_release(release).ok(job)
    assert (evidence.engine.version, evidence.outputs) == (release, tflite.ok(job).outputs)


@pytest.mark.parametrize("signature", [None, "second"])
def test_tensors_keep_their_order_whatever_the_signature_calls_them(litert, tflite, signature):
    def graph(key, op):
        made = DraftGraph(key, key)
        z, a = (made.input(name, "float32", (1, 3)) for name in "za")
        made.op(op, [z, a], [made.output("y", "float32", (1, 3))], options(op.title()))
        made.op("NEG", [a], [made.output("b", "float32", (1, 3))])
        return made

    sample = [random_array("float32", (1, 3), seed) for seed in (1, 2)]
    job = make_job(serialize(graph("third", "SUB"), graph("second", "DIV")), samples=[sample], signature=signature)
    assert litert.ok(job).outputs == tflite.ok(job).outputs


def test_the_fence(litert):
    evidence = litert.ok(make_job("classifier_twin_float", replace(XNNPACK, exclude_nodes=(2, 3))))
    assert (cpu_nodes(evidence.placement), evidence.placement.delegates[0].partitions) == ([2, 3], 2)


def test_options_reach_xnnpack(litert):
    on, off = (replace(XNNPACK, options={"quantized": value}) for value in ("true", "false"))
    assert 0 in nodes(litert.ok(make_job("classifier_int8", on)))["xnnpack"]
    assert nodes(litert.ok(make_job("classifier_int8", off)))["xnnpack"] == ()


def test_threads_reach_xnnpack(litert):
    task = ThreadScalingTask(threads=(1, 2), rounds=1, round_s=0.001)
    measured = litert.ok(make_job("classifier_twin_float", XNNPACK, task=task)).measurement
    if measured.usable_cores < 2:
        pytest.skip("this machine has one core")
    assert {(each.threads, each.threads_started) for each in measured.rounds} == {(1, 0), (2, 1)}


def test_each_op_is_timed(litert):
    timings = litert.ok(make_job("classifier_float", task=InferTask(profile=True), samples=1)).op_timings
    assert [each.node for each in timings] == list(range(9))
    assert max(timings, key=lambda each: each.mean_ms).op == "CONV_2D"


def test_samples_may_change_shape(litert):
    arrays = [random_array("float32", (batch, 4), batch) for batch in (3, 1, 500)]
    evidence = litert.ok(make_job(models.add_one(), XNNPACK, samples=[[each] for each in arrays]))
    assert [array_of(outputs[0]).tolist() for outputs in evidence.outputs] == [(each + 1).tolist() for each in arrays]


def test_a_gpu_that_did_not_load_is_a_failure(litert):
    gpu = DelegateSpec("gpu", "gpu", options={"library_dir": "/nowhere"})
    evidence = litert.run(make_job("classifier_twin_float", gpu, XNNPACK))
    assert (evidence.status, states(evidence)) == ("failed", [("gpu", "not-created")])
    assert evidence.error.startswith("LiteRT's GPU accelerator did not load")


def test_what_litert_cannot_run_is_refused_by_name(litert):
    words = [[np.array([b"a"], object), np.array([0, 0], "int32")]]
    assert "is of the type string" in litert.run(make_job(models.gather_strings(), samples=words)).error
    graph = DraftGraph()
    state = graph.tensor("state", "float32", (1, 4), is_variable=True)
    graph.op("ADD", [graph.input("x", "float32", (1, 4)), state], [graph.output("y", "float32", (1, 4))])
    assert "LiteRT refuses variable tensors" in litert.run(make_job(serialize(graph))).error


@pytest.mark.parametrize(
    ("library", "reason"),
    [
        (tools.c_library, "is not LiteRT's libLiteRt.so"),
        (lambda: "/nowhere/libLiteRt.so", "Cannot load the LiteRT library /nowhere"),
    ],
)
def test_other_libraries_are_refused(tflite, library, reason):
    assert reason in tflite.run(make_job("classifier_int8", engine="litert", library=str(library()))).error


@pytest.mark.parametrize(
    ("functions", "reason"),
    [
        ("", "is a LiteRT from before 2.1.0"),
        ('int LiteRtGetRuntimeAbiVersion(char** it) { *it = "2.0.0"; return 0; }', "with version 2.0.0 of the ABI"),
    ],
)
def test_releases_with_other_functions_are_refused(tflite, tmp_path, functions, reason):
    (source := tmp_path / "litert.c").write_text(f"void LiteRtCreateCompiledModel(void) {{}} {functions}")
    tools.run("gcc", "-shared", "-fPIC", source, "-o", library := tmp_path / "libLiteRt.so")
    error = tflite.run(make_job("classifier_int8", engine="litert", library=str(library))).error
    assert (reason in error, "hil supports LiteRT 2.1.0 and later" in error) == (True, True)
