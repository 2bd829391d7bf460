"""Keypoint mAP, against pycocotools' own way of using it."""

import json

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from hil.answers.kinds import Objects
from hil.checks.accuracy.coco_map import CocoMap
from hil.checks.accuracy.marks import add_up
from hil.checks.accuracy.sketch import sketch, sketched
from hil.errors import UsageError
from hil.inputs.labelled import read_set
from hil.inputs.labelled.classes import ModelClasses, match_classes
from hil.surgery.graph import DraftGraph, serialize
from tests.accuracy.test_scores import HEIGHT, LETTERBOXED, WIDTH
from tests.accuracy.test_sets import write
from tests.accuracy.test_suites import figures
from tests.support.project import on_host

POSES = "val: images\nnames: [person]\nkpt_shape: "


def made_up_people(random):
    """Some are crowds or have no labelled point, and the first picture has more poses than count."""
    labels, found = [], []
    for number in range(24):
        box = [*random.uniform(0, [40, 10]), *random.uniform(10, 20, 2)]
        seen = random.integers(0, 3, 17) * (number % 5 != 4)
        points = np.column_stack([random.uniform(box[:2], np.add(box[:2], box[2:]), (17, 2)), seen])
        ids = {"image_id": max(number % 6 - 1, 0), "category_id": 1}
        labels.append(
            {"id": number + 1, "bbox": box, "area": random.uniform(50, 300), "iscrowd": int(number == 9), **ids}
            | {"keypoints": points.ravel().tolist(), "num_keypoints": int(np.count_nonzero(seen))}
        )
        for _ in range(4):
            near = points + random.normal(0, random.uniform(0.1, 2), (17, 3))
            found.append({"keypoints": near.ravel().tolist(), "score": random.integers(1, 64) / 64, **ids})
    images = [{"id": image, "file_name": "a.jpg", "width": WIDTH, "height": HEIGHT} for image in range(5)]
    return {"images": images, "annotations": labels, "categories": [{"id": 1, "name": "person"}]}, found


def as_answer(poses, scores):
    """What a model that saw the picture letterboxed into a square would have said."""
    order = np.argsort(np.negative(scores), kind="stable")
    points = (np.reshape(poses, (len(scores), -1, 3)) + np.array([0, 16, 0])) / [WIDTH, WIDTH, 1]
    boxes = np.hstack([points[..., :2].min(axis=1), points[..., :2].max(axis=1)])
    return Objects(boxes, np.zeros(len(scores), int), np.array(scores), keypoints=points).take(order)


def scorer_for(found, points):
    return CocoMap(match_classes(found, ModelClasses([], 1)), False, points)


@pytest.mark.parametrize("seed", range(3))
def test_keypoint_map_is_pycocotools_own(tmp_path, seed):
    labels, poses = made_up_people(np.random.default_rng(seed))
    found = read_set(file := write(tmp_path, {"people.json": json.dumps({"info": {}, **labels}), "a.jpg": ""}))
    scorer, marks = scorer_for(found, 17), []
    for image, example in enumerate(found.examples):
        own = [each for each in poses if each["image_id"] == image]
        answer = as_answer([each["keypoints"] for each in own], [each["score"] for each in own])
        marks.append(scorer.mark(answer, example, LETTERBOXED))
    truth = COCO(file)
    coco = COCOeval(truth, truth.loadRes(poses), "keypoints")
    coco.evaluate()
    coco.accumulate()
    coco.summarize()
    assert 0.05 < coco.stats[0] < 0.95
    assert add_up(scorer, marks).overall["keypoint_map"] == pytest.approx(coco.stats[0])


@pytest.mark.parametrize(("shape", "points"), [("[2, 3]", ".25 .5 2 0 0 0"), ("[2, 2]", ".25 .5 -1 -1")])
def test_ultralytics_poses_are_scored_in_pixels_and_drawn(tmp_path, shape, points):
    files = {"data.yaml": POSES + shape, "images/a.jpg": "", "labels/a.txt": f"0 .5 .5 .5 .5 {points}"}
    found = read_set(write(tmp_path, files))
    scorer, (example,) = scorer_for(found, 2), found.examples
    # 12 pixels off, the similarity is exp(-144 / (2 * 0.53 * 32 * 16)) = 0.77, which meets six of the ten limits.
    mark = scorer.mark(as_answer([[16, 28, 1, 50, 3, 1]], [0.9]), example, LETTERBOXED)
    assert add_up(scorer, [mark]).overall["keypoint_map"] == pytest.approx(0.6)
    drawn = sketched(sketch(scorer.truth(example, LETTERBOXED)), "objects")
    assert drawn.keypoints.tolist() == [[[0.25, 0.5, 1], [0, 0.25, 0]]]
    with pytest.raises(UsageError, match="the set has 2 keypoints for each object, and the model gives 1"):
        scorer.mark(as_answer([[1, 1, 1]], [0.9]), example, LETTERBOXED)


@pytest.mark.parametrize(
    ("shape", "message"), [("17", "`kpt_shape` must be"), ("[1, 3]", r"a\.txt:1: the keypoint at 320, 240 is far")]
)
def test_bad_pose_labels_are_named(tmp_path, shape, message):
    files = {"data.yaml": POSES + shape, "images/a.jpg": "", "labels/a.txt": "0 .5 .5 .5 .5 320 240 2"}
    with pytest.raises(UsageError, match=message):
        read_set(write(tmp_path, files))


def test_a_lone_pose_is_scored_by_its_keypoints(project):
    """The model gives its picture's 17 pixels as y, x and a score."""
    graph = DraftGraph()
    graph.op(
        "ABS", [graph.input("picture", "float32", (1, 1, 17, 3))], [graph.output("pose", "float32", (1, 1, 17, 3))]
    )
    (project.folder / "net.tflite").write_bytes(serialize(graph))
    write(project.folder, {"set/data.yaml": POSES + "[17, 3]", "set/images/notes.txt": ""})
    for number, pixels in enumerate(np.random.default_rng(0).integers(1, 255, (2, 1, 17, 3), np.uint8)):
        Image.fromarray(pixels).save(project.folder / f"set/images/{number}.png")
        points = " ".join(f"{x:.4f} {y:.4f} 2" for y, x, _ in pixels[0] / 255)
        project.write(f"set/labels/{number}.txt", f"0 .5 .5 1 1 {points}")
    case = on_host(expect={"accuracy": "set", "parity": {"skip": "not here"}})
    project.suite(net={**case, "model": "net.tflite", "task": "pose"})
    assert (done := project.pytest("-m", "accuracy", "--junitxml=junit.xml")).status == 0, done
    assert figures(project, "net-host-accuracy")["keypoint_map"] == pytest.approx(1)
