"""Traits, and the nodes of a model that they match with probes."""

from dataclasses import replace

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from hil.model import Model
from hil.ops.findings import findings
from hil.ops.resemblance import forecast
from hil.ops.table import ProbeRow
from hil.ops.traits import traits_of
from hil.surgery.graph import DraftGraph, options, serialize
from hil.surgery.tables import tables_of
from tests.ops.made_up import table


def convolutions(*windows, dtype="float32", channels=8, side=9, then=None, packed=False):
    """One for each pair of filter size and stride."""
    graph = DraftGraph()
    x = graph.input("x", dtype, (1, side, side, channels))
    for size, stride in windows:
        weights = graph.constant("w", np.ones((16, size, size, channels), "float16" if packed else dtype))
        if packed:
            graph.op("DEQUANTIZE", [weights], [weights := graph.tensor("w", dtype, weights.shape)])
        y = graph.output("y", dtype, (1, -(-side // stride), -(-side // stride), 16))
        graph.op("CONV_2D", [x, weights, None], [y], options("Conv2D", strideH=stride, strideW=stride))
    if then:
        graph.op(then, [y], [graph.output("z", dtype, y.shape)])
    return Model.from_bytes(serialize(graph))


def traits(model, node=0):
    return traits_of(model, 0, model.subgraphs[0].operators[node])


def probed(result, model, op="CONV_2D"):
    return ProbeRow(op, "float32", str(id(model)), result, "", "CONV_2D", traits(model))


def places(model, *rows):
    return [place.node for each in forecast(model, table(*rows)).resemblances for place in each.places]


def test_a_convolution():
    expected = {
        "stride": "2",
        "filter": "3x3",
        "padding": "same",
        "activation": "none",
        "bias": "absent",
        "weights": "constant",
        "input channels against steps of 8": "a multiple of 8",
        "input channels against steps of 16": "not a multiple of 16",
        "sum length against 64": "above 64",
        "output use": "an output of the model that a node also reads",
    }
    assert expected.items() <= traits(convolutions((3, 2), then="RELU")).items()


def test_unpacked_weights_are_constant():
    assert traits(convolutions((3, 1), packed=True), 1) == traits(convolutions((3, 1)))


@pytest.mark.parametrize(("axes", "sign"), [([1, 2], "not given as negative"), ([-2, -3], "given as negative")])
def test_axes_are_counted_from_the_start(axes, sign):
    graph = DraftGraph()
    inputs = [graph.input("x", "float32", (1, 20, 20, 3)), graph.constant("axes", np.array(axes, "int32"))]
    graph.op("MEAN", inputs, [graph.output("y", "float32", (1, 3))], options("Reducer"))
    expected = {"axis": "1 and 2", "axis against 0": sign, "keep dims": "off", "sum length against 256": "above 256"}
    assert expected.items() <= traits(Model.from_bytes(serialize(graph))).items()


def test_only_nodes_with_the_traits_and_type_of_a_fault_resemble_it():
    right = [probed("right", convolutions(window)) for window in ((1, 1), (3, 1), (3, 2))]
    rows, windows = [*right, probed("wrong", convolutions((1, 2)))], ((3, 2), (1, 2), (1, 1))
    assert places(convolutions(*windows, channels=24, side=40), *rows) == [1]
    other = forecast(convolutions(*windows, dtype="int8", then="RELU"), table(*rows))
    assert (other.resemblances, other.uncovered) == ((), ("CONV_2D int8", "RELU int8"))


def test_a_pattern_needs_its_other_nodes():
    fused = probed("wrong", convolutions((3, 1), then="RELU"), "CONV_2D+RELU")
    assert places(convolutions((3, 1), (3, 1), then="RELU"), fused) == [1]


def test_a_pattern_does_not_repeat_what_its_node_shows_alone():
    model = convolutions((3, 1), then="RELU")
    rows = probed("refused", model), probed("refused", model, "CONV_2D+RELU")
    assert [each.finding.op for each in forecast(model, table(*rows)).resemblances] == ["CONV_2D"]


def test_a_fault_that_no_trait_explains_matches_only_its_like():
    wrong = probed("wrong", convolutions((3, 1)))
    assert places(convolutions((1, 1), (3, 1)), wrong, replace(wrong, description="twin", result="right")) == [1]


def summed(side, *, shown=False):
    """An ADD, and the SUM of its map."""
    graph, shape = DraftGraph(), (1, side, side, 4)
    x, y = graph.input("x", "float32", shape), (graph.output if shown else graph.tensor)("y", "float32", shape)
    graph.op("ADD", [x, x], [y], options("Add"))
    axes = graph.constant("axes", np.array([1, 2], "int32"))
    graph.op("SUM", [y, axes], [graph.output("z", "float32", (1, 4))], options("Reducer"))
    return Model.from_bytes(serialize(graph))


def sum_probe(result, side):
    return ProbeRow("SUM", "float32", str(side), result, "", "SUM", traits(summed(side), 1))


def test_a_sum_that_overflows_stands_for_longer_sums_and_not_for_short_ones():
    rows = sum_probe("wrong", 32), sum_probe("right", 48)  # The longer one had smaller values.
    assert [places(summed(side), *rows) for side in (4, 32, 112)] == [[], [1], [1]]


def test_a_long_sum_is_not_grouped_with_a_short_one():
    found = findings([sum_probe("wrong", 32), sum_probe("wrong", 4), sum_probe("right", 5)])
    assert [len(finding.rows) for finding in found] == [1, 1]


def test_a_pattern_with_no_right_probe_still_needs_its_wiring():
    wrong = ProbeRow("ADD+SUM", "float32", "", "wrong", "", "ADD", traits(summed(3, shown=True)))
    assert (places(summed(5, shown=True), wrong), places(summed(5), wrong)) == ([0], [])


@pytest.mark.parametrize(
    ("low", "high", "words"),
    [
        (0, 6, "within the activation's"),
        (-3, 5, "past the activation's at the low end only"),
        (0, 9, "past the activation's at the high end only"),
        (-3, 9, "past the activation's at both ends"),
    ],
)
def test_the_output_range_is_told_against_the_activation(low, high, words):
    model, scale = convolutions((1, 1), dtype="uint8"), (high - low) / 255
    tables = tables_of(model)
    (graph,) = tables.subgraphs
    graph.operators[0].builtinOptions.fusedActivationFunction = schema.ActivationFunctionType.RELU6
    numbers = graph.tensors[graph.outputs[0]].quantization = schema.QuantizationParametersT()
    numbers.scale, numbers.zeroPoint = [scale], [round(-low / scale)]
    builder = flatbuffers.Builder()
    builder.Finish(tables.Pack(builder), b"TFL3")
    assert traits(Model.from_bytes(bytes(builder.Output())))["output range"] == words


def test_every_node_of_the_public_models_can_be_read(public_models):
    for file in public_models.glob("*.tflite"):
        model = Model.open(file)
        assert bool(forecast(model, table()).uncovered) == bool(model.operators()), file
