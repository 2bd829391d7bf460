"""TFLite reads past the one scale of a dynamic-range depthwise convolution, as in some of Ultralytics' exports."""

import json

import numpy as np
import pytest
from PIL import Image

from hil.surgery.graph import DraftGraph, options, serialize

CHANNELS = 3


def dynamic_range_classifier(**quantisation):
    graph = DraftGraph()
    weights = np.random.default_rng(0).integers(-127, 127, (1, 8, 8, CHANNELS), "int8")
    bias = graph.constant("bias", np.zeros(CHANNELS, "float32"))
    inputs = [graph.input("x", "float32", (1, 8, 8, CHANNELS)), graph.constant("w", weights, **quantisation), bias]
    window = options("DepthwiseConv2D", padding=1, strideW=1, strideH=1, depthMultiplier=1)
    graph.op("DEPTHWISE_CONV_2D", inputs, [graph.output("y", "float32", (1, 1, 1, CHANNELS))], window, version=6)
    return serialize(graph)


@pytest.mark.parametrize("is_misread", [True, False])
def test_stray_memory_is_no_reference_and_the_board_is_not_blamed(project, is_misread):
    quantisation = {"scale": 0.01} if is_misread else {"scale": [0.01] * CHANNELS, "axis": 3}
    (model := project.folder / "net.tflite").write_bytes(dynamic_range_classifier(**quantisation))
    (project.folder / "set/0").mkdir(parents=True)
    Image.new("RGB", (8, 8), "red").save(project.folder / "set/0/red.png")
    project.boards(host={"soc": "host", "local": True})
    accuracy = {"data": "set", "max_drop": {"top1": 0.5}}
    project.suite(net={"model": model, "targets": {"host": {"delegates": []}}, "expect": {"accuracy": accuracy}})
    finished = project.pytest("-m", "parity or accuracy")
    assert list(finished.outcomes.values()) == ["failed" if is_misread else "passed"] * 2, finished
    causes = json.loads(project.hil("inspect", model, "--json").stdout)["causes"]
    assert [cause["code"] for cause in causes] == ["bad-model"] * is_misread
    if is_misread:
        assert all("1 node from stray memory" in message for message in finished.messages.values()), finished
        assert "stray memory" in project.hil("bisect", model, "--delegate", "xnnpack").stdout
        assert "stray memory" in project.hil("init", model).stdout
