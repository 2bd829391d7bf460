"""What a fault costs on the labels. None of this uses parity's own distances."""

from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from ruamel.yaml import YAML

from benchmarks.parity_calibration.subjects import Subject, public_folder
from hil.answers import Task, real_outputs, recognise
from hil.inputs.arrays import Array
from hil.protocol.files import Outputs

_FEWEST_EXAMPLES = 3
_FOUND_CLASS, _LOST_CLASS = 0.3, 0.2
_PERSON = 0  # in the box labels
_WAKING_AREA = 0.005  # Visual Wake Words counts a person from this part of the picture on.
# COCO's id for each class of Pascal VOC.
_VOC_IN_COCO = (0, 5, 2, 16, 9, 44, 6, 3, 17, 62, 21, 67, 18, 19, 4, 1, 64, 20, 63, 7, 72)


class Score(NamedTuple):
    whole: float
    by_class: dict[int, float]  # for classes with enough examples


def is_harmful(healthy: Score, faulty: Score) -> bool:
    """The fault costs a tenth of the score, or a whole class."""
    found = {kind: score for kind, score in healthy.by_class.items() if score >= _FOUND_CLASS}
    lost = any(faulty.by_class[kind] < _LOST_CLASS * score for kind, score in found.items())
    return lost or faulty.whole <= 0.9 * healthy.whole


def score(subject: Subject, task: Task, outputs: Sequence[Outputs]) -> Score:
    if task.name == "tensor":  # Parity cannot know that two bare logits are classes, but the labels do.
        task = recognise(subject.model, task="classify")
    answers = [task.decode(real_outputs(each), 0.01, iou=0.7, masks=False) for each in outputs]
    return _SCORES[subject.labels or ""](subject.files[: len(answers)], answers, task)


def _top_1(truth: list[int], answers: list[Any]) -> Score:
    labels, right = np.array(truth), np.array([each.scores.argmax() for each in answers]) == truth
    common = [kind for kind in set(truth) if truth.count(kind) >= _FEWEST_EXAMPLES]
    return Score(float(right.mean()), {kind: float(right[labels == kind].mean()) for kind in common})


def _keywords(files: list[Path], answers: list[Any], _task: Task) -> Score:
    return _top_1([int(file.stem.rpartition("_")[2]) for file in files], answers)


def _person_present(files: list[Path], answers: list[Any], _task: Task) -> Score:
    def has_person(file: Path) -> bool:
        return any(kind == _PERSON and width * height > _WAKING_AREA for kind, _, _, width, height in _boxes_of(file))

    return _top_1([int(has_person(file)) for file in files], answers)


def _boxes_of(photo: Path) -> list[list[float]]:
    """Each is a class, a centre and a size."""
    labels = photo.parents[2] / "labels" / photo.parent.name / f"{photo.stem}.txt"
    return [[*map(float, line.split())] for line in labels.read_text().splitlines()] if labels.exists() else []


def _boxes(files: list[Path], answers: list[Any], task: Task) -> Score:
    names = YAML(typ="safe").load(public_folder() / "data/coco/data.yaml")["names"]
    ids = {name: index for index, name in names.items()}
    truth = [
        {"image_id": at, "category_id": int(kind), "bbox": [x - w / 2, y - h / 2, w, h], "area": w * h, "iscrowd": 0}
        for at, file in enumerate(files)
        for kind, x, y, w, h in _boxes_of(file)
    ]
    found = [
        {"image_id": at, "category_id": ids[name], "bbox": [*box[:2], *(box[2:] - box[:2])], "score": float(sure)}
        for at, answer in enumerate(answers)
        for box, kind, sure in zip(answer.boxes.astype(float), answer.classes, answer.scores, strict=True)
        if (name := task.label(int(kind)) if task.class_count != 1 else "person") in ids
    ]
    kinds = [each["category_id"] for each in truth]
    common = [kind for kind in names if kinds.count(kind) >= _FEWEST_EXAMPLES]
    if not found:
        return Score(0.0, dict.fromkeys(common, 0.0))
    with redirect_stdout(None):
        labelled = COCO()
        labelled.dataset = {
            "info": {},
            "images": [{"id": at} for at in range(len(files))],
            "categories": [{"id": index} for index in names],
            "annotations": [each | {"id": number + 1} for number, each in enumerate(truth)],
        }
        labelled.createIndex()
        evaluation = COCOeval(labelled, labelled.loadRes(found), "bbox")
        evaluation.params.areaRng, evaluation.params.maxDets = evaluation.params.areaRng[:1], [100]
        evaluation.evaluate()
        evaluation.accumulate()
    precision = evaluation.eval["precision"][..., 0, -1]  # by overlap, recall and class
    return Score(float(precision[precision >= 0].mean()), {kind: float(precision[..., kind].mean()) for kind in common})


def _mean_overlap(files: list[Path], answers: list[Any], in_coco: Sequence[int]) -> Score:
    def labelled(photo: Path, like: Array) -> Array:
        mask = Image.open(photo.parents[2] / "masks" / photo.parent.name / f"{photo.stem}.png")
        return np.asarray(mask.resize(like.shape[::-1], Image.Resampling.NEAREST))

    got = np.stack([answer.classes for answer in answers])
    truth = np.stack([labelled(file, got[0]) for file in files])
    overlaps, common = {}, []
    for kind, coco_id in enumerate(in_coco):
        if kind and (there := truth == coco_id).any():
            overlaps[kind] = float((there & (got == kind)).sum() / (there | (got == kind)).sum())
            common += [kind] * int(there.any(axis=(1, 2)).sum() >= _FEWEST_EXAMPLES)
    return Score(float(np.mean(list(overlaps.values()))), {kind: overlaps[kind] for kind in common})


_SCORES: dict[str, Callable[[list[Path], list[Any], Task], Score]] = {
    "keywords": _keywords,
    "person_present": _person_present,
    "boxes": _boxes,
    "person_masks": lambda files, answers, _task: _mean_overlap(files, answers, (0, 1)),
    "class_maps": lambda files, answers, _task: _mean_overlap(files, answers, _VOC_IN_COCO),
}
