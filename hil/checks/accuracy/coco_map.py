"""Computes COCO's mAP for boxes, masks and keypoints. pycocotools matches each picture's objects as it arrives."""

import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, Literal

import numpy as np
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from hil.answers.kinds import Objects
from hil.checks.accuracy.expectation import ScoreName
from hil.checks.accuracy.marks import CONFIDENT, Mark, Scores, View, mean_of_classes
from hil.checks.accuracy.outlines import found_runs, grid_for, labelled_runs
from hil.checks.accuracy.poses import drawn_poses, found_poses, labelled_pose, tolerances
from hil.errors import UsageError
from hil.inputs.arrays import Array
from hil.inputs.labelled.classes import ClassMatch
from hil.inputs.labelled.sets import Annotation, Annotations, Example

_ANY_AREA = [0, 1e10]
_MOST_OF_A_CLASS = 100  # detections of one class that count in one picture, as in COCO's own evaluation
_MOST_POSES = 20  # COCO's limit for poses
_BITS = 1 << np.arange(10)[:, None]  # One bit for each IoU threshold from 0.5 to 0.95.
_BOXES, _SHAPES = 0, 1  # Columns of `matched` and `ignored`. Shapes are either masks or poses.
_SAME_SHAPE = 0.05
_STDOUT_LOCK = threading.Lock()


class CocoMap:
    # A row with `examples` of zero is a detection. Any other row counts the labelled objects of one class in one
    # picture, and its `matched[_SHAPES]` counts those that have keypoints.
    row = np.dtype([("class", "u2"), ("examples", "u2"), ("score", "f4"), ("matched", "u2", 2), ("ignored", "u2", 2)])

    def __init__(self, match: ClassMatch, with_masks: bool, points: int = 0) -> None:
        """`points` is the number of each object's keypoints, if they are scored."""
        self._match, self._with_masks, self._points = match, with_masks, points
        self.metrics: tuple[ScoreName, ...] = ("map", "map50", "mask_map") if with_masks else ("map", "map50")
        if points:
            self.metrics = ("keypoint_map", *self.metrics)

    def mark(self, answer: Objects, example: Example, view: View) -> Mark:
        labels, units = self._labels(example, view)
        truths: list[dict[str, Any]] = [
            {"id": number, "category_id": self._match.index_of[each.class_id], "bbox": _box(each, units), "area": 1}
            | {"iscrowd": each.is_crowd}
            for number, each in enumerate(labels.objects, 1)
        ]
        boxes = view.region.in_picture(answer.boxes.astype(np.float64))
        boxes[:, 2:] = np.maximum(boxes[:, 2:] - boxes[:, :2], 0)
        found = np.zeros(len(answer), self.row)
        found["class"] = [self._match.namesakes.get(each, each) for each in answer.classes.tolist()]
        found["score"] = answer.scores
        places = np.tril(found["class"] == found["class"][:, None]).sum(axis=1)
        is_counted = (places <= _MOST_OF_A_CLASS) & np.isin(found["class"], list(self._match.names))
        # A detection of a class that the picture lacks is wrong wherever it lies, and needs no matching.
        contested = np.flatnonzero(is_counted & np.isin(found["class"], [each["category_id"] for each in truths]))
        _match_up(found, "bbox", truths, {number: boxes[number].tolist() for number in contested})
        if self._with_masks and answer.masks is not None:
            grid = grid_for(labels, view.size)
            for truth, each in zip(truths, labels.objects, strict=True):
                truth["segmentation"] = _outline(each, units, grid, example)
            masks = {number: found_runs(answer.masks[number], view.region, grid) for number in contested}
            _match_up(found, "segm", truths, masks)
        posed = []
        if self._points:
            for truth, each in zip(truths, labels.objects, strict=True):
                posed.append(truth | labelled_pose(each, units, view, self._points))
            poses = found_poses(answer, view, self._points)
            _match_up(found, "keypoints", posed, {number: poses[number] for number in contested})
            found["ignored"][places > _MOST_POSES, _SHAPES] = _BITS.sum()
        with_pose = [each["category_id"] for each in posed if each["num_keypoints"]]
        single = [each for each in truths if not each["iscrowd"]]
        classes, counts = np.unique([each["category_id"] for each in single], return_counts=True)
        counted = np.zeros(len(classes), self.row)
        counted["class"], counted["examples"] = classes, counts
        counted["matched"][:, _SHAPES] = [with_pose.count(each) for each in classes]
        is_confident = answer.scores >= CONFIDENT
        offsets = _offsets(boxes[is_confident], found["class"][is_confident], single)
        labelled = [len(single), len(with_pose)] if self._points else [len(single)] * (1 + self._with_masks)
        quality = _quality(found[is_counted & is_confident], labelled)
        return Mark(counted.tobytes() + found[is_counted].tobytes(), quality, offsets)

    def scores(self, rows: Array) -> Scores:
        totals = np.bincount(rows["class"], rows["examples"])
        examples = {int(index): int(totals[index]) for index in np.flatnonzero(totals)}
        found = rows[rows["examples"] == 0]
        boxes = _precision(found, _BOXES, examples)
        precisions: dict[ScoreName, Array] = {"map": boxes, "map50": boxes[:1]}
        if self._with_masks:
            precisions["mask_map"] = _precision(found, _SHAPES, examples)
        by_class = {
            metric: dict(zip(examples, precision.mean(axis=(0, 1)).tolist(), strict=True))
            for metric, precision in precisions.items()
        }
        if self._points:
            totals = np.bincount(rows["class"], rows["matched"][:, _SHAPES] * (rows["examples"] > 0))
            posed = {index: int(totals[index]) for index in examples if totals[index]}
            precision = _precision(found, _SHAPES, posed).mean(axis=(0, 1))
            by_class["keypoint_map"] = dict(zip(posed, precision.tolist(), strict=True))
        return Scores(mean_of_classes(by_class), by_class, examples)

    def truth(self, example: Example, view: View) -> Objects:
        labels, units = self._labels(example, view)
        single = [each for each in labels.objects if not each.is_crowd]
        boxes = np.array([_box(each, units) for each in single]).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        classes = np.array([self._match.index_of[each.class_id] for each in single], int)
        poses = drawn_poses(single, units, view, self._points) if self._points else None
        return Objects(view.region.in_input(boxes), classes, np.ones(len(single)), keypoints=poses)

    def _labels(self, example: Example, view: View) -> tuple[Annotations, tuple[float, float]]:
        """Return the labelled objects of the scored classes, and the picture's size in the labels' units."""
        assert isinstance(example.label, Annotations)
        width, height = units = example.label.size or view.size
        if units != (1, 1) and abs(np.log(width / height * view.size[1] / view.size[0])) > _SAME_SHAPE:
            raise UsageError(
                f"{example.file}: it is {view.size[0]}x{view.size[1]} once upright, but was labelled at "
                f"{width:g}x{height:g}. Remove its EXIF rotation, or use the picture that was labelled."
            )
        scored = tuple(each for each in example.label.objects if each.class_id in self._match.index_of)
        return Annotations(scored, units), units


def _box(labelled: Annotation, units: tuple[float, float]) -> list[float]:
    """Return the box in fractions of the picture. Scaling does not change an IoU."""
    return [value / whole for value, whole in zip(labelled.box, units * 2, strict=True)]


def _outline(labelled: Annotation, units: tuple[float, float], grid: tuple[int, int], example: Example) -> Any:
    try:
        return labelled_runs(labelled.outline, units, grid)
    except (ValueError, TypeError) as error:
        raise UsageError(
            f"{example.file}: one of its outlines is damaged ({error}). Export the labels again."
        ) from None


def _match_up(
    found: Array, by: Literal["bbox", "segm", "keypoints"], truths: list[dict[str, Any]], shapes: dict[Any, Any]
) -> None:
    """Fills in `matched` and `ignored` for the detections that `shapes` has."""
    if not shapes:
        return
    detections = [
        {"id": int(number) + 1, "category_id": int(found["class"][number]), "score": found["score"][number], "area": 1}
        | dict.fromkeys(("bbox", "segmentation", "keypoints"), shape)
        for number, shape in shapes.items()
    ]
    with _silenced():
        coco = COCOeval(_one_picture(truths), _one_picture(detections), by)
        coco.params.catIds, coco.params.areaRng = [each["category_id"] for each in detections], [_ANY_AREA]
        if by == "keypoints":
            coco.params.kpt_oks_sigmas = tolerances(len(truths[0]["keypoints"]) // 3)
        coco.evaluate()
    kind = _BOXES if by == "bbox" else _SHAPES
    for result in coco.evalImgs:
        numbers = np.array(result["dtIds"]) - 1
        found["matched"][numbers, kind] = ((result["dtMatches"] > 0) * _BITS).sum(axis=0)
        found["ignored"][numbers, kind] = (result["dtIgnore"] * _BITS).sum(axis=0)


def _one_picture(objects: list[dict[str, Any]]) -> COCO:
    coco = COCO()
    picture = {"id": 0, "width": 0, "height": 0}  # The size is only read for polygons, and masks come as run lengths.
    coco.dataset = {"images": [picture], "categories": [], "annotations": [each | {"image_id": 0} for each in objects]}
    coco.createIndex()
    return coco


def _precision(found: Array, kind: int, examples: dict[int, int]) -> Array:
    """By IoU, recall and class. The matches of all pictures are handed over as those of one."""
    with _silenced():
        coco = COCOeval(_one_picture([]), _one_picture([]), "bbox")
        coco.params.catIds, coco.params.areaRng, coco.params.maxDets = list(examples), [_ANY_AREA], [len(found)]
        coco.evaluate()  # There is nothing to match, but `accumulate` needs the parameters that this saves.
        coco.evalImgs = [_matches(found[found["class"] == index], kind, number) for index, number in examples.items()]
        coco.accumulate()
    return np.asarray(coco.eval["precision"][..., 0, 0])


def _matches(rows: Array, kind: int, labelled: int) -> dict[str, Array]:
    return {
        "dtScores": rows["score"],
        "dtMatches": rows["matched"][:, kind] & _BITS > 0,
        "dtIgnore": rows["ignored"][:, kind] & _BITS > 0,
        "gtIgnore": np.zeros(labelled),
    }


@contextmanager
def _silenced() -> Iterator[None]:
    """pycocotools prints its progress. Boards are scored on several threads, which share `sys.stdout`."""
    with _STDOUT_LOCK, redirect_stdout(io.StringIO()):
        yield


def _quality(confident: Array, labelled: list[int]) -> float:
    """Return the F1 score of the confident detections, averaged over the IoU thresholds.

    `labelled` holds the number of labelled boxes, followed by the number of labelled shapes if those are scored.
    """
    kinds = len(labelled)
    counted = confident["ignored"][:, :kinds].ravel() & _BITS == 0
    right = counted & (confident["matched"][:, :kinds].ravel() & _BITS > 0)
    total = counted.sum() + sum(labelled) * len(_BITS)
    return float(2 * right.sum() / total) if total else 1.0


def _offsets(boxes: Array, classes: Array, truths: list[dict[str, Any]]) -> tuple[int, ...]:
    if not (len(boxes) and truths):
        return ()
    overlaps = coco_mask.iou(boxes, [each["bbox"] for each in truths], [0] * len(truths))
    return tuple(
        int(classes[column.argmax()]) - each["category_id"]
        for each, column in zip(truths, overlaps.T, strict=True)
        if column.max() >= 0.5
    )
