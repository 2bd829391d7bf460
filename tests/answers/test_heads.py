"""Heads that look like another one."""

from dataclasses import replace

import numpy as np
import pytest

from hil.answers import recognise
from hil.answers.calibration import parse_calibration
from hil.answers.clues import read_clues
from hil.answers.layouts.request import LayoutRequest
from hil.answers.layouts.ssd import post_process
from hil.answers.task import DecodeOptions
from hil.errors import UsageError
from tests.answers.built import ANCHORS, HEIGHT, WIDTH, model, output

GRID = (1, HEIGHT // 8, WIDTH // 8, 3)


def exported(built, names=("cat", "dog"), **metadata):
    return model(built, files={"metadata.json": {"task": "detect", "names": names, **metadata}})


@pytest.mark.parametrize(
    ("built", "row", "metadata"),
    [
        (output((1, 300, 6)), [0.9, 1], {"head": "RTDETRDecoder"}),
        (output((1, 300, 6), joined=(2, (4, "LOGISTIC"), (2, "LOGISTIC"))), [0.1, 0.9], {"head": "RTDETRDecoder"}),
        (output((1, 300, 7)), [0, 0.9, 0], {"description": "Ultralytics rtdetr-l model", "names": list("abc")}),
    ],
)
@pytest.mark.parametrize("named", [None, "detect"])
def test_rt_detr_gives_centres_and_sizes_of_a_stretched_picture(built, row, metadata, named):
    task, rows = recognise(exported(built, **metadata), task=named), np.zeros(built["shape"])
    rows[0, :2] = [0.5, 0.6, 0.2, 0.4, *row]
    found = task.decode([rows])
    assert (found.classes.tolist(), task.preprocessing.resize) == ([1, 1], "stretch")
    assert np.allclose(found.boxes, [0.4, 0.4, 0.6, 0.8])
    assert np.allclose(found.scores, 0.9)


def test_rt_detr_in_another_form_is_not_read_as_a_yolo():
    assert recognise(exported((1, 84, ANCHORS), head="RTDETRDecoder")).name == "tensor"


def test_an_unknown_head_is_never_guessed_from_its_shape():
    assert recognise(exported((1, 300, 6), head="v10Detect")).name == "detect"
    unknown = exported((1, 300, 6), head="NewDecoder")
    assert (recognise(unknown).name, "NewDecoder" in recognise(unknown).recognised_by) == ("tensor", True)
    with pytest.raises(UsageError, match=r"NewDecoder.*`decoder`"):
        recognise(unknown, task="detect")


@pytest.mark.parametrize(("names", "labels"), [(["a", "b", "c"], ("a", "b", "c")), (["a"], ("background", "a"))])
def test_ultralytics_semantic_is_segment(names, labels):
    logits = np.full((1, len(names), HEIGHT, WIDTH), -1.0)
    logits[0, -1, :10] = 0.3
    task = recognise(exported(output(logits.shape, "RESIZE_BILINEAR"), names, task="semantic", head="SemanticSegment"))
    assert (task.name, task.labels) == ("segment", labels)
    assert task.decode([logits]).classes[9:11, 0].tolist() == [len(labels) - 1, 0]


def test_cells_that_touch_are_one_object():
    task, scores = recognise(model(output(GRID, "SOFTMAX")), labels=["face", "hand"]), np.zeros(GRID)
    scores[0, 2, 3, 1] = 1
    scores[0, 6, 4:6, 2] = 0.9
    scores[0, 10, 0:3, 1] = 0.8, 0.3, 0.7  # A faint cell does not join two objects.
    scores[0, 0, 9:12, 2] = 0.6, 0.5, 0.6
    found = task.decode([scores])
    assert [task.label(each) for each in found.classes] == ["face", "hand", "face", "face", "hand"]
    assert np.allclose(found.boxes[:2] * ([16, 12] * 2), [[3, 2, 4, 3], [4, 6, 6, 7]])
    assert (len(task.decode([scores], 0.95)), len(task.decode([scores * np.nan]))) == (1, 0)


def test_listed_objects_are_calibrated_by_their_class():
    clues = read_clues(model((1, 4, 4), (1, 4), (1, 4)), None)
    named = (
        replace(each, role=role) for each, role in zip(clues.outputs, ("location", "category", "score"), strict=True)
    )
    declared = replace(clues.declared, calibrations={2: parse_calibration("1,0,0\n1.6,0,0", 0, 0.3)})
    layout = post_process(LayoutRequest(replace(clues, all_outputs=tuple(named), declared=declared), None, 0, None))
    real = [np.ones((1, 4, 4)), np.array([[0, 1, 9, 1]]), np.array([[0.9, 0.1, 0.1, 0]])]
    found = layout.decode(real, DecodeOptions(0.25, 0.45, masks=False))
    assert (found.classes.tolist(), found.scores.tolist()) == ([1, 0, 9], pytest.approx([0.8, 0.5, 0.3]))


def test_a_coarse_segmenter_stays_one():
    assert recognise(model(output(GRID, "SOFTMAX")), task="segment").name == "segment"
    assert recognise(model(output(GRID, "SOFTMAX", "mask"))).name == "segment"
    assert recognise(model(output((*GRID[:3], 21), "SOFTMAX"))).name == "segment"
