"""The scores, against pycocotools' own way of using it and against values worked out by hand."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from hil.answers.kinds import Classes, ClassMap, Objects
from hil.checks import Snapshot
from hil.checks.accuracy import CHECK
from hil.checks.accuracy.coco_map import CocoMap
from hil.checks.accuracy.drop import drops, lost_classes
from hil.checks.accuracy.marks import Scores, View, add_up, likely_offset
from hil.checks.accuracy.outlines import labelled_runs
from hil.checks.accuracy.pixel_iou import PixelIou
from hil.checks.accuracy.top_k import TopK
from hil.errors import UsageError
from hil.inputs.images import PictureRegion
from hil.inputs.labelled import read_set
from hil.inputs.labelled.classes import ClassMatch, ModelClasses, match_classes
from hil.inputs.labelled.sets import Annotation, Annotations, Example

WIDTH, HEIGHT, IDS = 64, 32, (1, 7, 90)
LETTERBOXED = View((WIDTH, HEIGHT), PictureRegion(0, 0.25, 1, 0.5))


def plain_match(classes):
    return ClassMatch({each: each for each in range(classes)}, {each: str(each) for each in range(classes)}, False)


def filled(left, top, width, height):
    mask = np.zeros((HEIGHT, WIDTH), np.uint8, order="F")
    mask[top : top + height, left : left + width] = 1
    return mask


def made_up_coco(random):
    """Labels with crowds and every form of outline, and detections near them with many equal scores."""
    labels, found = [], []
    for image in range(1, 7):
        for _ in range(random.integers(image == 1, 6)):
            left, top, width, height = box = [
                *random.integers(0, [40, 12]).tolist(),
                *random.integers(7, 18, 2).tolist(),
            ]
            is_crowd, ids = (
                bool(labels) and random.random() < 0.2,
                {"image_id": image, "category_id": int(random.choice(IDS))},
            )
            runs = coco_mask.encode(filled(*box))
            polygon = [[left, top, left + width, top, left + width, top + height, left, top + height]]
            outline = {"size": runs["size"], "counts": runs["counts"].decode()} if random.random() < 0.5 else polygon
            labels.append(
                {
                    "id": len(labels) + 1,
                    "bbox": box,
                    "area": 1,
                    "iscrowd": int(is_crowd),
                    "segmentation": outline,
                    **ids,
                }
            )
            for _ in range(random.integers(4)):
                near = (np.array(box) + random.integers(0, 2, 4)).tolist()
                wrong = {"category_id": int(random.choice(IDS))} if random.random() < 0.2 else {}
                found.append({"bbox": near, "score": float(random.integers(1, 9) / 8), **ids, **wrong})
    images = [{"id": image, "file_name": "a.jpg", "width": WIDTH, "height": HEIGHT} for image in range(6, 0, -1)]
    found.append({"bbox": [0, 0, 9, 9], "score": 0.5, "image_id": 1, "category_id": 1})
    return {"images": images, "annotations": labels, "categories": [{"id": id, "name": f"c{id}"} for id in IDS]}, found


def as_answer(found):
    """What a model that saw the picture letterboxed into a square would have said."""
    found = sorted(found, key=lambda each: -each["score"])
    boxes = np.array([each["bbox"] for each in found], float).reshape(-1, 4)
    boxes = (np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]) + np.array([0, 16, 0, 16])) / WIDTH
    masks = np.array([np.pad(filled(*each["bbox"]), ((16, 16), (0, 0))) for each in found], bool)
    classes = np.array([IDS.index(each["category_id"]) for each in found], int)
    return Objects(boxes, classes, np.array([each["score"] for each in found]), masks)


@settings(max_examples=12)
@given(st.integers(0, 2**32))
def test_map_is_what_pycocotools_gives_for_the_whole_set(tmp_path_factory, seed):
    labels, found = made_up_coco(np.random.default_rng(seed))
    (file := tmp_path_factory.mktemp("coco") / "val.json").write_text(json.dumps(labels))
    (file.parent / "a.jpg").touch()
    labelled = read_set(file)
    scorer = CocoMap(match_classes(labelled, ModelClasses([], len(IDS))), with_masks=True)
    answers = (as_answer([each for each in found if each["image_id"] == image]) for image in range(1, 7))
    ours = add_up(scorer, map(scorer.mark, answers, labelled.examples, [LETTERBOXED] * 6)).overall
    theirs = {}
    for kind in ("bbox", "segm"):
        truth = COCO(file)
        truth.dataset["info"] = {}
        results = [{**each, "segmentation": coco_mask.encode(filled(*each["bbox"]))} for each in found]
        theirs[kind] = COCOeval(truth, truth.loadRes(results), kind)
        for step in ("evaluate", "accumulate", "summarize"):
            getattr(theirs[kind], step)()
    wanted = {"map": theirs["bbox"].stats[0], "map50": theirs["bbox"].stats[1], "mask_map": theirs["segm"].stats[0]}
    assert ours == pytest.approx(wanted, abs=1e-9)


def test_run_lengths_are_read_as_a_list_and_refused_when_they_do_not_fit():
    runs = labelled_runs({"size": (2, 2), "counts": [1, 2, 1]}, (2, 2), (2, 2))
    assert runs == coco_mask.encode(np.array([[0, 1], [1, 0]], np.uint8, order="F"))
    for counts in ([1, 200, 1], [1, 1], "11"):
        with pytest.raises(ValueError, match="do not add up"):
            labelled_runs({"size": (2, 2), "counts": counts}, (2, 2), (2, 2))


def test_a_picture_that_was_labelled_on_its_side_is_refused():
    example = Example(Path("a.jpg"), Annotations((Annotation(0, (0, 0, 5, 5)),), (HEIGHT, WIDTH)))
    with pytest.raises(UsageError, match=r"a\.jpg: it is 64x32 once upright, but was labelled at 32x64"):
        CocoMap(plain_match(1), with_masks=False).mark(as_answer([]), example, LETTERBOXED)


def test_miou_counts_only_labelled_pixels_inside_the_letterbox(tmp_path):
    Image.fromarray(np.array([[0, 0, 1, 1], [0, 255, 1, 1]], np.uint8)).save(mask := tmp_path / "a.png")
    answer = ClassMap(np.array([[1, 1, 1, 1], [0, 1, 1, 1], [0, 1, 2, 1], [0, 0, 0, 0]]))
    scorer = PixelIou(plain_match(3), 3)
    scores = add_up(scorer, [scorer.mark(answer, Example(tmp_path, mask), LETTERBOXED)])
    assert scores.by_class["miou"] == pytest.approx({0: 2 / 3, 1: 3 / 5})
    assert scores.overall["miou"] == pytest.approx((2 / 3 + 3 / 5) / 2)
    with pytest.raises(UsageError, match=r"a\.png: it has the class 1"):
        PixelIou(plain_match(1), 1).mark(answer, Example(tmp_path, mask), LETTERBOXED)


def classified(labels, answers, classes=10):
    scorer = TopK(plain_match(classes))
    pairs = zip(labels, answers, strict=True)
    return scorer, [
        scorer.mark(Classes(np.eye(classes)[got]), Example(Path(), int(label)), View()) for label, got in pairs
    ]


def test_equal_scores_rank_by_index():
    assert add_up(*classified([9, 3, 4, 0], [9, 9, 9, 9])).overall == {"top1": 0.25, "top5": 0.75}


def test_the_interval_of_a_drop_holds_the_true_one():
    random, held = np.random.default_rng(0), 0
    scorer, (right, wrong) = classified([0, 0], [0, 1])
    for _ in range(200):
        kinds = random.choice(4, 200, p=[0.8, 0.04, 0.01, 0.15])
        reference, board = ([right if kind in hits else wrong for kind in kinds] for hits in ((0, 1), (0, 2)))
        drop = drops(scorer, reference, board)["top1"]
        held += drop.low <= 0.03 <= drop.high
        assert drop.high - drop.low < 0.1
    assert held >= 184


def test_only_a_class_with_enough_examples_is_lost():
    examples = {0: 40, 1: 3, 2: 40, 3: 400, 4: 10}
    before, after = {0: 0.6, 1: 1.0, 2: 0.6, 3: 0.05, 4: 0.3}, {0: 0.2, 1: 0.0, 2: 0.35, 3: 0.0, 4: 0.1}
    assert lost_classes(*(Scores({}, {"map": each}, examples) for each in (before, after)), "map") == [0]


def test_an_offset_is_told_from_a_model_that_is_merely_bad():
    labels = list(range(8))
    assert likely_offset(classified(labels, [1, 2, 3, 4, 5, 0, 0, 0])[1]) == (1, 5, 8)
    assert likely_offset(classified(labels, [4] * 8)[1]) is None
    assert likely_offset(classified([0, 1] * 4, [1] * 8)[1]) is None


@pytest.mark.parametrize(
    ("score", "samples", "trend"),
    [(0.89, 1000, "same"), (0.88, 1000, "regressed"), (0.88, 50, "inconclusive"), (0.95, 1000, "improved")],
)
def test_a_score_is_compared_with_its_baseline(score, samples, trend):
    assert CHECK.compare(Snapshot({"top1": 0.9}), Snapshot({"top1": score, "samples": samples})).trend == trend
