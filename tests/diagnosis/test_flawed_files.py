"""Faults that a model's file shows, and that a comparison with the CPU does not."""

import numpy as np
import pytest

from hil.diagnosis.quantisation import coarse_scores
from hil.model import Model
from hil.surgery.graph import DraftGraph, options, serialize
from hil.surgery.tables import pack, unpack
from tests.diagnosis.models import written
from tests.support.virtual_board import results


def head(step, op="LOGISTIC", then="DEQUANTIZE"):
    """Joins scores to boxes that have this step."""
    graph, shared = DraftGraph(), {"scale": step, "zero_point": -128}
    logits, boxes = graph.input("logits", "int8", (1, 4), scale=0.1), graph.input("boxes", "int8", (1, 4), **shared)
    scores = graph.tensor("scores", "int8", (1, 4), scale=1 / 256, zero_point=-128)
    rescaled, joined = (graph.tensor(name, "int8", (1, size), **shared) for name, size in (("r", 4), ("j", 8)))
    graph.op(op, [logits], [scores])
    graph.op("QUANTIZE", [scores], [rescaled])
    graph.op("CONCATENATION", [boxes, rescaled], [joined], options("Concatenation", axis=1))
    finer = {"scale": 1 / 256} if then == "QUANTIZE" else {}
    graph.op(then, [joined], [graph.output("head", "int8" if finer else "float32", (1, 8), **finer)])
    return serialize(graph)


@pytest.mark.parametrize("op", ["LOGISTIC", "SOFTMAX"])
@pytest.mark.parametrize("then", ["DEQUANTIZE", "QUANTIZE"])
def test_scores_that_share_the_scale_of_pixels_are_lost_for_good(hil, tmp_path, op, then):
    said = hil("inspect", written(tmp_path, head(2.54, op, then)), "--json")
    assert (said.status, said.codes) == (1, ["bad-model"])
    assert said.data["causes"][0]["message"] == (
        f"The scores of node 0 ({op}) get a quantisation step of 2.54 in node 1 (QUANTIZE), "
        "so the output 'head' can hold no score between 0 and 1."
    )


def test_a_few_scores_are_too_few():
    (cause,) = coarse_scores(Model.from_bytes(head(0.3)))
    assert "only 3 scores" in cause.message


@pytest.mark.parametrize("keys", [{"step": 0.03}, {"step": 2.54, "op": "TANH"}, {"step": 2.54, "then": "EXP"}])
def test_fine_steps_and_values_that_are_no_scores_raise_no_alarm(keys):
    assert not list(coarse_scores(Model.from_bytes(head(**keys))))


def with_a_stale_signature():
    """Its signature names the int8 tensors inside the QUANTIZE nodes at the graph's ends."""
    graph = DraftGraph(signature="serve")
    x, y = graph.input("x", "uint8", (1, 16), scale=0.1), graph.output("y", "uint8", (1, 16), scale=0.2)
    first, last = graph.tensor("first", "int8", (1, 16), scale=0.1), graph.tensor("last", "int8", (1, 16), scale=0.2)
    graph.op("QUANTIZE", [x], [first])
    graph.op("ADD", [first, graph.constant("one", np.ones(16, np.int8), scale=0.1)], [last], options("Add"))
    graph.op("QUANTIZE", [last], [y])
    model = unpack(serialize(graph))
    (signature,), add = model.signatureDefs, model.subgraphs[0].operators[1]
    signature.inputs[0].tensorIndex, signature.outputs[0].tensorIndex = add.inputs[0], add.outputs[0]
    return pack(model)


def test_inspect_foresees_a_stale_signature_but_not_as_a_fault_under_tflite(hil, tmp_path):
    model = written(tmp_path, with_a_stale_signature())
    assert hil("inspect", model, "--json").codes == ["bad-model"]
    assert hil("inspect", model, "--json", "--engine", "litert", "--delegate", "xnnpack").codes == ["bad-model"]
    said = hil("inspect", model, "--json", "--target", "host")
    assert (said.status, [note["code"] for note in said.data["notes"]]) == (0, ["bad-model"])


def test_a_stale_signature_is_blamed_only_where_it_is_used(project):
    written(project.folder, with_a_stale_signature())
    project.suite(
        {"model": "model.tflite", "targets": {"host": {"delegates": ["xnnpack"]}}},
        litert={"engine": "litert"},
        named={"signature": "serve"},
        plain={},
        missed={"expect": {"delegation": {"xnnpack": {"nodes": 9}}}},
    )
    project.pytest()
    codes = {name: [cause.code for cause in result.verdict.causes] for name, result in results(project).items()}
    assert codes["litert-host-parity"][0] == "bad-model"
    assert "bad-model" in codes["named-host-parity"]
    assert (codes["plain-host-parity"], codes["missed-host-delegation"]) == ([], ["cpu-fallback"])
