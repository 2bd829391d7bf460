import xml.etree.ElementTree as ET
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hil.checks import Verdict
from hil.drawing import svg
from hil.drawing.chart import ticks
from hil.protocol.codec import decode, encode
from hil.protocol.files import Blob, OutputTensor
from hil.protocol.timing import LatencyMeasurement, ThreadRound, ThreadScalingMeasurement
from hil.release.pictures import pictures
from hil.surgery.graph import DraftGraph, serialize
from tests.parity import made_up
from tests.parity.test_tasks import listed
from tests.report.records import SIMULATED, entry

SVG = "{http://www.w3.org/2000/svg}"


def residual_network(nodes, last_op="Custom<&>\x00"):
    graph = DraftGraph()
    tensors = [graph.input("x", "float32", (1, 4))]
    for index in range(nodes):
        tensors.append(graph.tensor(f"t{index}", "float32", (1, 4)))
        if index == nodes - 1:
            graph.custom(last_op, tensors[-2:-1], tensors[-1:])
        elif index % 4 == 3:
            graph.op("ADD", [tensors[-2], tensors[-5]], tensors[-1:])
        else:
            graph.op(("CONV_2D", "DEPTHWISE_CONV_2D", "HARD_SWISH")[index % 4], tensors[-2:-1], tensors[-1:])
    graph.outputs.append(tensors[-1])
    return Blob.of_bytes(serialize(graph), "residual.tflite")


def drawn(one, **evidence):
    result = replace(one.result, evidence=replace(one.result.evidence, **evidence))
    return {picture.title: ET.fromstring(picture.svg) for picture in pictures(result)}


def texts(root):
    return [element.text for element in root.iter(f"{SVG}text") if element.text]


def floats(values, name="y"):
    array = np.array(values, np.float32)
    return OutputTensor(name, "float32", array.shape, array.tobytes())


def test_400_nodes_are_each_named_and_coloured_within_a_page():
    on_cpu = (17, 230, 399)
    graph = drawn(entry("delegation", model=residual_network(400), on_cpu=on_cpu, board=SIMULATED))["graph"]
    group = graph.find(f"{SVG}g")
    boxes = group.findall(f"{SVG}rect")
    assert len({(box.get("x"), box.get("y")) for box in boxes}) == 400
    assert tuple(index for index, box in enumerate(boxes) if box.get("fill") == svg.RED) == on_cpu
    assert {"17 DEPTHWISE_CONV_2D", "399 Custom<&>\\x00", "npu: 397", "undelegated (CPU): 3", "SIMULATED"} <= set(
        texts(graph)
    )
    assert int(group.get("font-size")) >= 11
    assert int(graph.get("width")) <= 1100, "wider, and a browser would shrink the text to fit"
    assert int(graph.get("height")) <= 1800


def test_a_model_that_has_gone_costs_only_the_picture(tmp_path):
    one = entry("delegation")
    job = replace(one.result.job, model=replace(one.result.job.model, source=str(tmp_path / "gone.tflite")))
    assert pictures(replace(one.result, job=job)) == []


def test_timing_plots_show_the_medians():
    measured = LatencyMeasurement((2.0, 2.1, 90.0), 1, 1, cpu_samples_ms=(8.0, 8.0))
    plot = drawn(entry("latency"), measurement=measured)["latency"]
    assert {"median 2.1 ms, slowest 90 ms", "on the CPU: median 8 ms, slowest 8 ms"} <= set(texts(plot))
    rounds = tuple(ThreadRound(0, threads, ms) for threads, ms in ((1, 8.0), (2, 4.0), (4, 4.0)))
    plot = drawn(entry("thread_scaling"), measurement=ThreadScalingMeasurement(rounds, 4))["thread scaling"]
    line = next(one for one in plot.iter(f"{SVG}polyline") if one.get("stroke") == svg.BLUE)
    one, two, four = (float(point.split(",")[1]) for point in line.get("points").split())
    assert one < two == four


def test_the_parity_plot_shows_the_worst_sample():
    reference = ((floats([1, 2, 3]),),) * 3
    outputs = ((floats([1, 2, 3.1]),), (floats([1, 4, 3]),), (floats([1, 2, 3]),))
    plot = drawn(entry(reference=reference), outputs=outputs)["parity error"]
    assert {"Parity of y, sample 1", "largest 2; 1 of 3 elements differ"} <= set(texts(plot))


@given(st.lists(st.floats(width=32), min_size=1, max_size=400))
def test_any_output_can_be_plotted(values):
    one = entry(reference=((floats([0.5] * len(values)),),))
    plot = drawn(one, outputs=((floats(values),),))["parity error"]
    assert ("NaN or infinite" in texts(plot)) == (not np.isfinite(values).all())
    assert all(np.isfinite(float(bar.get("height"))) for bar in plot.findall(f"{SVG}rect")[1:])


def test_the_worst_sample_is_drawn_for_both_sides_from_the_record():
    of = made_up.post_process_model()
    scenes = [[(0.1, 0.1, 0.5, 0.5, 7, 0.9)], [(0.5, 0.5, 0.9, 0.9, 7, 0.8)]]
    moved = [scenes[0], [(0.0, 0.5, 0.4, 0.9, 7, 0.8)]]
    verdict = made_up.judge(of, listed(*scenes), listed(*moved), photos=True, input_shape=(1, 32, 32, 3))
    one = entry()
    picture = drawn(replace(one, result=replace(one.result, verdict=decode(Verdict, encode(verdict)))))["detections"]
    assert "sample 1 (1.jpg)" in verdict.summary
    assert {"sample 1 (1.jpg)", "reference", "board"} <= set(texts(picture))
    assert len({image.get("href") for image in picture.iter(f"{SVG}image")}) == 2


@given(st.floats(1e-12, 1e12), st.booleans())
def test_ticks_reach_the_highest_value(highest, whole):
    found = ticks(highest, whole)
    assert found[0] == 0
    assert 2 <= len(found) <= 7
    assert found[-1] >= highest or found[-1] == pytest.approx(highest)


@pytest.mark.parametrize("photos", [True, False])
def test_the_classes_of_a_pass_are_drawn_only_on_real_photos(photos):
    of = made_up.model("float32", last="SOFTMAX", shapes=[(1, 3)])
    scores = made_up.outputs(of, np.eye(3)[:, None])
    verdict = made_up.judge(of, scores, scores, photos=photos, input_shape=(1, 32, 32, 3))
    one = entry()
    assert verdict.outcome == "pass"
    assert ("answers" in drawn(replace(one, result=replace(one.result, verdict=verdict)))) == photos
