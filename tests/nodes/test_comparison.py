"""Which nodes are compared, with what, and in how many jobs."""

from dataclasses import replace

import numpy as np
import pytest

from fixtures.models import model_path
from hil.inputs.models import model_of
from hil.model import Model
from hil.nodes import comparison, describe_node
from hil.protocol.evidence import Evidence
from hil.surgery import tables, tapped
from hil.surgery.graph import DraftGraph, options, serialize
from hil.surgery.tables import pack, unpack
from tests.inputs import graphs
from tests.nodes.boards import Board, compare, wrong
from tests.nodes.models import name_of_output, with_halved_weights
from tests.runtime import models

INT8 = model_path("classifier_int8").read_bytes()


def left_out(report):
    return {each.node: each.reason for each in report.not_compared}


@pytest.mark.parametrize(
    "build",
    [
        graphs.half_precision_ends,
        graphs.int16_dense,
        graphs.int4_dense,
        graphs.lookup,
        graphs.doubling_loop,
        models.sparse_add,
        models.gather_strings,
        models.running_sum,
        models.dynamic_fill,
        models.add_one_stored_outside,
        model_path("classifier_float16").read_bytes,
        model_path("detector").read_bytes,
    ],
)
def test_every_node_of_an_unusual_model_is_compared(build):
    report = compare(build(), samples=2)
    assert (wrong(report), left_out(report)) == ([], {})
    assert report.compared


def test_the_nodes_around_a_resource_variable_are_compared():
    report = compare(graphs.running_sum(), samples=2)
    assert (len(report.compared), wrong(report)) == (1, [])
    assert set(left_out(report).values()) == {"the op works on state that cannot be tapped"}


def test_a_signature_that_is_not_the_main_graph():
    name = Model.from_bytes(models.two_signatures()).entry("sub").outputs[0].name
    assert wrong(compare(models.two_signatures(), signature="sub")) == []
    assert wrong(compare(models.two_signatures(), Board(name, lambda values: values + 1), signature="sub")) == [0]


def test_a_healthy_model_costs_one_job_and_a_suspect_one_more():
    healthy, faulty = Board(), Board(name_of_output(INT8, 3), lambda values: -values)
    assert (len(compare(INT8, healthy).compared), len(healthy.jobs)) == (9, 1)
    report = compare(INT8, faulty)
    assert (wrong(report), len(faulty.jobs)) == ([3], 2)
    assert report.right_alone == (4,)  # It did not read what the tap showed.


def test_a_fault_that_only_tapping_causes_is_no_alarm():
    board = Board(name_of_output(INT8, 3), lambda values: -values if len(board.jobs) == 1 else values)
    report = compare(INT8, board)
    assert (wrong(report), report.right_alone, len(report.compared)) == ([], (3, 4), 9)


def test_a_delegate_that_breaks_on_any_copy_of_the_whole_graph_raises_no_alarm():
    def breaks(job):
        evidence = Board()(job)
        if len(model_of(job.model).subgraphs[0].operators) == 1:
            return evidence
        return replace(evidence, outputs=[(replace(each, data=each.data[::-1]),) for (each,) in evidence.outputs])

    report = compare(INT8, breaks)
    assert (wrong(report), report.right_alone[:4]) == ([], (0, 1, 2, 3))
    assert set(left_out(report).values()) == {"the delegate goes wrong on tapped copies of this model"}


def test_a_tapped_model_that_does_not_run_compares_nothing():
    report = compare(INT8, lambda _job: Evidence("crashed", error="too many outputs\nand more"))
    assert left_out(report) == dict.fromkeys(range(9), "the tapped model did not run: too many outputs")
    assert (report.compared, report.had_a_failed_job) == ((), True)


def test_a_node_that_left_its_delegate_is_not_compared():
    def without_node_2(job):
        evidence = Board()(job)
        (part,) = evidence.placement.delegates
        part = replace(part, node_indices=tuple(set(part.node_indices) - {2}))
        return replace(evidence, placement=replace(evidence.placement, delegates=(part,)))

    assert left_out(compare(INT8, without_node_2)) == {2: "the tapped model placed the node on the plain kernels"}


def test_a_large_model_is_tapped_in_stages(monkeypatch):
    monkeypatch.setattr(comparison, "STAGE_BYTES", 7000)
    board = Board(name_of_output(INT8, 5), lambda values: -values)
    report = compare(INT8, board)
    assert (wrong(report), len(report.compared)) == ([5], 9)
    sizes = [sum(np.prod(each.shape) for each in model_of(job.model).entry().outputs) for job in board.jobs]
    assert len(sizes) > 2
    assert max(sizes) <= 7010


def test_a_node_that_gives_only_zeros_gets_random_operands():
    graph = DraftGraph()
    x, low = graph.input("x", "float32", (1, 64)), graph.tensor("low", "float32", (1, 64))
    graph.op("SUB", [x, graph.constant("much", np.float32([1000]))], [low], options("Sub"))
    graph.op("RELU", [low], [graph.output("y", "float32", (1, 64))])
    assert [each.is_flat for each in compare(serialize(graph)).compared] == [False, False]
    assert wrong(compare(serialize(graph), Board("y", np.zeros_like))) == [1]


def test_a_file_with_the_sources_graph_is_held_to_the_sources_nodes():
    damaged = with_halved_weights(INT8, 2)
    assert wrong(compare(damaged)) == []
    assert [(each.node, each.is_the_files_fault) for each in compare(damaged, source=INT8).wrong] == [(2, True)]
    board = Board(name_of_output(INT8, 2), lambda values: -values)
    assert [(each.node, each.is_the_files_fault) for each in compare(INT8, board, source=INT8).wrong] == [(2, False)]


def test_another_graph_or_another_calibration_is_held_to_its_own_nodes():
    assert wrong(compare(INT8, source=model_path("classifier_twin_float").read_bytes())) == []
    model = unpack(INT8)
    graph = model.subgraphs[0]
    graph.tensors[graph.operators[7].outputs[0]].quantization.scale = np.float32([1 / 20])
    assert wrong(compare(pack(model), source=INT8)) == []


def test_a_node_is_described_by_what_breaks_accelerators():
    model = Model.from_bytes(INT8)
    assert describe_node(model, 0, 0) == "node 0 (CONV_2D, 3x3, stride 2, int8)"
    assert describe_node(model, 0, 8) == "node 8 (SOFTMAX, int8)"


def test_a_large_copy_leaves_no_file_behind(monkeypatch, tmp_path):
    monkeypatch.setattr(tables, "_LARGEST_IN_MEMORY", 0)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    model = Model.from_bytes(INT8)
    copy = tapped(model, model.entry(), [model.subgraphs[0].operators[0].outputs[0]])
    assert len(Model.from_bytes(copy.file.read()).entry().outputs) == 2
    del copy
    assert list(tmp_path.iterdir()) == []


def recalibrated(data, node, growth):
    """As a converter would write it, had it seen a wider range at that node's input."""
    model = unpack(data)
    graph = model.subgraphs[0]
    source, _, bias = (graph.tensors[index] for index in graph.operators[node].inputs)
    for tensor in (source, bias):
        tensor.quantization.scale = tensor.quantization.scale * np.float32(growth)
    values = model.buffers[bias.buffer].data.view(np.int32)
    model.buffers[bias.buffer].data = np.rint(values / growth).astype(np.int32).view(np.uint8)
    return pack(model)


def test_a_file_that_was_calibrated_anew_is_still_held_to_the_sources_weights():
    healthy = compare(recalibrated(INT8, 2, 1.7), source=INT8)
    assert (wrong(healthy), healthy.is_like_the_source) == ([], False)
    damaged = compare(with_halved_weights(recalibrated(INT8, 2, 1.7), 2), source=INT8)
    assert [(each.node, each.is_the_files_fault) for each in damaged.wrong] == [(2, True)]


def test_weights_with_one_scale_are_not_held_to_a_source_with_many():
    model = unpack(with_halved_weights(INT8, 2))
    graph = model.subgraphs[0]
    for tensor in (graph.tensors[index] for index in graph.operators[2].inputs[1:]):
        tensor.quantization.scale, tensor.quantization.zeroPoint = tensor.quantization.scale[:1], np.zeros(1, np.int64)
    report = compare(pack(model), source=INT8)
    assert (wrong(report), report.is_like_the_source) == ([], False)


def test_a_loop_counts_as_on_the_delegate_that_runs_its_body():
    (loop,) = compare(graphs.doubling_loop()).compared
    assert loop.delegate == "xnnpack"


def test_an_input_that_is_also_an_output_counts_as_it_was_sent():
    graph = DraftGraph()
    x = graph.input("x", "float32", (1, 32))
    graph.outputs.append(x)
    graph.op("NEG", [x], [graph.output("y", "float32", (1, 32))])

    def loses_its_input(job):
        evidence = Board()(job)
        return replace(evidence, outputs=[(replace(each, data=bytes(len(each.data))),) for (each,) in evidence.outputs])

    assert wrong(compare(serialize(graph), loses_its_input)) == [0]
