"""Every kind of model, through the infer task."""

import re
import sys
from dataclasses import replace

import numpy as np
import pytest

from fixtures import standins
from fixtures.models import model_path
from hil.protocol.job import CustomOp
from hil.protocol.tasks import InferTask
from hil.runtime.strings import unpack_strings
from tests.runtime import models
from tests.runtime.jobs import XNNPACK, array_of, cpu_nodes, make_job, nodes, random_array, stand_in


def floats(*values):
    return np.array(values, "float32")


def first_outputs(evidence):
    return [array_of(outputs[0]).tolist() for outputs in evidence.outputs]


def test_outputs_are_those_of_googles_own_interpreter(any_tflite):
    from ai_edge_litert.interpreter import Interpreter

    evidence = any_tflite.ok(make_job("classifier_twin_float", samples=3))
    google = Interpreter(str(model_path("classifier_twin_float")))
    google.allocate_tensors()
    (source,), (result,) = google.get_input_details(), google.get_output_details()
    for seed, (output,) in enumerate(evidence.outputs):
        google.set_tensor(source["index"], random_array("float32", source["shape"], seed))
        google.invoke()
        assert output.name == result["name"]
        np.testing.assert_allclose(array_of(output), google.get_tensor(result["index"]), atol=1e-5)
    assert len({outputs[0].data for outputs in evidence.outputs}) == 3


def test_evidence_names_the_engine_and_no_xnnpack_runs_unasked(any_tflite):
    evidence = any_tflite.ok(make_job("classifier_twin_float"))
    if any_tflite.library:
        assert (evidence.engine.kind, evidence.engine.version) == ("c", any_tflite.name)
        assert evidence.engine.library == any_tflite.library
    else:
        assert evidence.engine.kind == "wheel"
        assert any_tflite.name.replace("-", "_") in evidence.engine.library
    assert (evidence.placement.delegates, cpu_nodes(evidence.placement)) == ((), list(range(9)))
    assert (evidence.unresolved_ops, evidence.phase) == ((), "close")


def test_quantisation_and_timed_runs_are_reported(each_engine):
    evidence = each_engine.ok(make_job("classifier_int8", samples=3, task=InferTask(timed_runs=4)))
    (output,) = evidence.outputs[0]
    assert (output.dtype, output.shape, output.scale, output.zero_point) == ("int8", (1, 10), 1 / 256, -128)
    assert len(evidence.invoke_ms) == 2 + 4
    assert min(evidence.invoke_ms) > 0


@pytest.mark.parametrize("chain", ["none", "xnnpack", "qnn", "vx"])
def test_samples_may_change_shape(any_tflite, chain):
    delegates = {"none": [], "xnnpack": [XNNPACK], "qnn": [stand_in("qnn")], "vx": [stand_in("vx")]}[chain]
    arrays = [random_array("float32", (batch, 4), batch) for batch in (3, 1, 500)]
    evidence = any_tflite.ok(make_job(models.add_one(), *delegates, samples=[[each] for each in arrays]))
    assert first_outputs(evidence) == [(each + 1).tolist() for each in arrays]
    assert nodes(evidence) == {each.name: (0,) for each in delegates}


def test_shapes_that_are_known_only_while_running(any_tflite):
    samples = [[np.array([count], "int32"), np.array(2, "float32")] for count in (3, 1, 0)]
    assert first_outputs(any_tflite.ok(make_job(models.dynamic_fill(), samples=samples))) == [[3, 3, 3], [3], []]


def test_strings(any_tflite):
    samples = [
        [np.array([b"", b"caf\xc3\xa9", b"nul\0"], object), np.array([2, 1], "int32")],
        [np.array([b"long" * 999, b"b"], object), np.array([0, 0], "int32")],
    ]
    evidence = any_tflite.ok(make_job(models.gather_strings(), samples=samples))
    picked = [unpack_strings(outputs[0].data) for outputs in evidence.outputs]
    assert picked == [[b"nul\0", b"caf\xc3\xa9"], [b"long" * 999] * 2]


def test_state_carries_from_sample_to_sample(any_tflite):
    evidence = any_tflite.ok(make_job(models.running_sum(), samples=[[floats([2])]] * 3))
    assert first_outputs(evidence) == [[[2]], [[4]], [[6]]]


@pytest.mark.parametrize(("dtype", "quantization"), [("float16", {}), ("int16", {"scale": 1.0})])
def test_sixteen_bit_inputs(any_tflite, dtype, quantization):
    sample = [np.array([1, -2, 3, 0, 999], dtype)]
    evidence = any_tflite.ok(make_job(models.dequantize(dtype, **quantization), samples=[sample]))
    assert first_outputs(evidence) == [[1, -2, 3, 0, 999]]


def test_sparse_constants(any_tflite):
    evidence = any_tflite.ok(make_job(models.sparse_add(), samples=[[floats([1, 1], [1, 1])]]))
    assert first_outputs(evidence) == [[[2, 1], [1, 3]]]


def test_constants_stored_after_the_flatbuffer(any_tflite, tmp_path):
    (tmp_path / "modèle 1.tflite").write_bytes(models.add_one_stored_outside())
    evidence = any_tflite.ok(make_job(tmp_path / "modèle 1.tflite", samples=[[floats([1, 2, 3, 4])]]))
    assert first_outputs(evidence) == [[[2, 3, 4, 5]]]


def test_a_signature_runs_its_own_subgraph(any_tflite):
    job = make_job(models.two_signatures(), XNNPACK, samples=[[floats([1, 2, 3, 4], [5, 6, 7, 8])]])
    assert first_outputs(any_tflite.ok(replace(job, signature="add"))) == [[[2, 3, 4, 5], [6, 7, 8, 9]]]
    evidence = any_tflite.run(replace(job, signature="sub"))
    if any_tflite.name == "2.9.0":
        assert "does not export TfLiteInterpreterGetSignatureRunner" in evidence.error
    else:
        assert first_outputs(evidence) == [[[0, 1, 2, 3], [4, 5, 6, 7]]]
        assert (evidence.placement.subgraph, nodes(evidence)) == (1, {"xnnpack": (0,)})


def test_placement_covers_called_subgraphs(any_tflite):
    evidence = any_tflite.ok(make_job(models.count_to_ten(), XNNPACK, samples=[[floats(0.5)]]))
    assert first_outputs(evidence) == [[10.5]]
    condition, body = evidence.placement.subgraphs
    assert [each.op for each in evidence.placement.undelegated] == ["WHILE"]
    assert (condition.subgraph, [each.op for each in condition.undelegated]) == (1, ["LESS"])
    assert (body.subgraph, body.delegates[0].node_indices, body.undelegated) == (2, (0,), ())


@pytest.mark.parametrize(
    ("sample", "message"),
    [([], "takes 1 inputs, not 0"), ([np.zeros((1, 4), "int32")], "The input 'x' takes float32, not int32")],
)
def test_a_sample_that_does_not_fit_is_named(each_engine, sample, message):
    assert message in each_engine.run(make_job(models.add_one(), samples=[sample])).error


def test_outputs_before_a_failure_are_kept_but_a_failed_first_invoke_has_no_placement(each_engine):
    later = each_engine.run(make_job("classifier_int8", stand_in("vx", fault="after=2,fail"), samples=4))
    assert (later.status, later.phase, len(later.outputs)) == ("failed", "invoke", 2)
    assert "(Vx Delegate) failed to invoke" in later.error
    first = each_engine.run(make_job("classifier_int8", stand_in("vx", fault="fail")))
    assert (first.phase, first.placement, first.delegates[0].state) == ("first-invoke", None, "failed")


def test_every_unresolved_op_is_named(any_tflite):
    model = models.custom_chain(("First", b""), ("FlexErf", b""), ("First", b""), ("Last", b""))
    evidence = any_tflite.run(make_job(model))
    assert evidence.unresolved_ops == ("First", "FlexErf", "Last")
    assert evidence.error.startswith("Encountered unresolved custom op: First.")


def test_unresolved_ops_of_called_subgraphs_count_and_those_of_others_do_not(any_tflite):
    assert any_tflite.run(make_job(models.count_to_ten("Inner"))).unresolved_ops == ("Inner",)


def test_an_op_that_tflite_or_a_delegate_supplies_is_resolved(any_tflite):
    assert any_tflite.run(make_job("detector_neutron")).unresolved_ops == ("NeutronGraph",)
    assert any_tflite.ok(make_job("detector_neutron", stand_in("neutron"))).unresolved_ops == ()


def test_a_custom_op_runs_between_delegated_nodes(any_tflite, newest):
    softsign = CustomOp("Softsign", str(standins.build("custom_op")), "Register_SOFTSIGN")
    evidence = any_tflite.ok(make_job("custom_op", XNNPACK, custom_ops=(softsign,)))
    assert (nodes(evidence), evidence.placement.undelegated[0].op) == ({"xnnpack": (0, 2)}, "Softsign")
    plain = newest.ok(make_job("custom_op", custom_ops=(softsign,)))
    np.testing.assert_allclose(first_outputs(evidence), first_outputs(plain), atol=1e-5)


def test_each_node_of_a_custom_op_gets_its_options_and_is_freed(any_tflite, compiled):
    scale = CustomOp("Scale", compiled("scale_op"), "Register_SCALE")
    model = models.custom_chain(("Scale", b"3"), ("Scale", b"0.5"))
    evidence = any_tflite.ok(make_job(model, samples=[[floats(2, 4, 6, 8)]], custom_ops=(scale,)))
    assert (first_outputs(evidence), evidence.unresolved_ops) == ([[3, 6, 9, 12]], ())
    assert sorted(re.findall("freed (.*)", evidence.log)) == ["0.5", "3"]


@pytest.mark.parametrize("symbol", ["Global", "my::ops::Nested", "Register_GUIDE"])
def test_a_custom_op_may_be_written_in_cpp(newest, compiled, symbol):
    scale = CustomOp("Scale", compiled("scale_op"), symbol)
    job = make_job(models.custom_chain(("Scale", b"3")), samples=[[floats(1, 2, 3, 4)]], custom_ops=(scale,))
    assert first_outputs(newest.ok(job)) == [[3, 6, 9, 12]]


def test_a_custom_op_s_name_in_the_wrong_case_is_corrected(newest, compiled):
    misspelt = CustomOp("SoftSign", compiled("scale_op"), "Register_SCALE")
    assert "spelt Softsign in the model" in newest.run(make_job("custom_op", custom_ops=(misspelt,))).error


def test_a_custom_op_that_cannot_be_loaded_is_named(newest, compiled):
    def error(library, symbol):
        return newest.run(make_job("custom_op", custom_ops=(CustomOp("Softsign", library, symbol),))).error

    assert "custom op Softsign, /missing.so" in error("/missing.so", "Register_SCALE")
    assert "does not export Register_TYPO" in error(compiled("scale_op"), "Register_TYPO")
    assert "did not return a TfLiteRegistration" in error(compiled("scale_op"), "Register_NOTHING")


def test_op_timings_use_the_models_node_numbers(newest):
    chain = (stand_in("vx", fault="sleep=20", exclude_nodes=(0, 1, 2, 8)), replace(XNNPACK, exclude_nodes=(0, 8)))
    timings = newest.ok(make_job("classifier_int8", *chain, task=InferTask(profile=True))).op_timings
    numbered = {each.node: each for each in timings if each.node >= 0}
    assert {node: each.op for node, each in numbered.items()} == {0: "CONV_2D", 3: "Vx Delegate", 8: "SOFTMAX"}
    assert numbered[3].mean_ms >= 20
    assert any("Convolution" in each.op for each in timings if each.node == -1)


@pytest.mark.parametrize("name", ["2.9.0", "ai-edge-litert"])
def test_without_a_profiler_there_are_no_timings(runners, name):
    assert runners(name).ok(make_job("classifier_int8", task=InferTask(profile=True))).op_timings == ()


def test_a_named_library_that_does_not_load_never_becomes_the_wheel(runners):
    evidence = runners("ai-edge-litert").run(make_job("classifier_int8", library=sys.executable + ".so"))
    assert (evidence.status, evidence.engine) == ("failed", None)
    assert evidence.error.startswith(f"Cannot load the TFLite library {sys.executable}.so")
