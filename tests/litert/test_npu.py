"""The real LiteRT, with stand-ins for the vendor's dispatch library and compiler plugin."""

from dataclasses import replace

import numpy as np
import pytest

from fixtures import standins
from fixtures.models.ahead_of_time import compile_ahead
from fixtures.models.catalog import classifier
from hil.protocol.job import DelegateSpec
from hil.protocol.tasks import InferTask
from hil.surgery.graph import DraftGraph, serialize
from tests.runtime.jobs import XNNPACK, array_of, cpu_nodes, make_job, nodes, states


def npu(**options):
    return DelegateSpec("npu", "npu", str(standins.build("litert_dispatch")), options)


def compiling_npu(**options):
    return npu(plugin_dir=str(standins.build("litert_plugin").parent), **options)


def signs(signature=None):
    """The plugin takes nodes 0 and 1 as one partition, and 4 and 5 as another."""
    graph = DraftGraph(signature=signature)
    x = graph.input("x", "float32", (1, 8))
    for number, op in enumerate(["ABS", "NEG", "LOGISTIC", "FLOOR", "NEG", "ABS", "TANH"]):
        y = graph.tensor(f"t{number}", "float32", x.shape)
        graph.op(op, [x], [y])
        x = y
    graph.outputs += [graph.ops[2].outputs[0], x]
    return serialize(graph)


@pytest.fixture(scope="module")
def compiled():
    return compile_ahead(classifier("int8"), range(8))


def test_a_file_compiled_ahead_of_time_runs_on_the_npu(litert, tflite, compiled):
    evidence = litert.ok(make_job(compiled, npu(), task=InferTask(profile=True)))
    assert (nodes(evidence), cpu_nodes(evidence.placement)) == ({"npu": (0,)}, [1])
    assert [(each.node, each.op) for each in evidence.op_timings] == [(0, "DispatchDelegate"), (1, "SOFTMAX")]
    for got, wanted in zip(evidence.outputs, tflite.ok(make_job("classifier_int8")).outputs, strict=True):
        assert np.abs(array_of(got[0]).astype(int) - array_of(wanted[0])).max() <= 1


def test_without_the_npu_its_op_is_unresolved(litert, compiled):
    evidence = litert.run(make_job(compiled, XNNPACK))
    assert (evidence.status, evidence.unresolved_ops) == ("failed", ("DISPATCH_OP",))


@pytest.mark.parametrize("signature", [None, "serve"])
def test_nodes_keep_the_numbers_of_the_file_when_a_plugin_compiles_on_the_board(litert, tflite, signature):
    job = make_job(
        signs(signature), compiling_npu(), replace(XNNPACK, exclude_nodes=(3,)), task=InferTask(profile=True)
    )
    evidence = litert.ok(job)
    assert (nodes(evidence), cpu_nodes(evidence.placement)) == ({"npu": (0, 1, 4, 5), "xnnpack": (2, 6)}, [3])
    assert evidence.placement.delegates[0].partitions == 2
    timed = {(each.node, each.op) for each in evidence.op_timings}
    assert timed >= {(0, "DispatchDelegate"), (3, "FLOOR"), (4, "DispatchDelegate")}
    for got, wanted in zip(evidence.outputs[0], tflite.ok(make_job(signs())).outputs[0], strict=True):
        np.testing.assert_allclose(array_of(got), array_of(wanted), atol=1e-6)


def test_the_compilation_cache_spares_the_second_compilation(litert, tmp_path):
    (model := tmp_path / "signs.tflite").write_bytes(signs())
    job = make_job(model, compiling_npu(cache_dir=str(tmp_path / "not" / "there")))
    cold, warm = litert.ok(job), litert.ok(job)
    assert ("stand-in: compiling" in cold.log, "stand-in: compiling" in warm.log) == (True, False)
    assert (warm.placement, warm.outputs) == (cold.placement, cold.outputs)


@pytest.mark.parametrize(
    ("spec", "state", "reason"),
    [
        (lambda: DelegateSpec("npu", "npu"), "not-created", "there is no libLiteRtDispatch*.so in"),
        (lambda: npu(plugin_dir="/nowhere"), "not-created", "there is no libLiteRtCompilerPlugin*.so in /nowhere"),
        (npu, "failed", "has nothing to run"),
        (compiling_npu, "failed", "compiled nothing for the NPU"),
    ],
)
def test_an_npu_that_litert_would_quietly_go_without_is_a_failure(litert, spec, state, reason):
    evidence = litert.run(make_job("classifier_int8", spec(), XNNPACK))
    assert (evidence.status, evidence.phase, states(evidence)) == ("failed", "delegate:npu", [("npu", state)])
    assert reason in evidence.error
    dropped = litert.ok(make_job("classifier_int8", replace(spec(), optional=True), XNNPACK))
    assert states(dropped) == [("npu", "dropped"), ("xnnpack", "applied")]
