"""How far two answers to the same sample lie apart.

Every measure is continuous: an object that fades past a threshold, or two classes that swap a near tie, move it little.
"""

from typing import NamedTuple

import numpy as np

from hil.answers.kinds import Answer, Classes, ClassMap, Embedding, Keypoints, Objects
from hil.inputs.arrays import Array

FAINTEST_OBJECT = 0.2  # An object counts by how far its score is above this.
_FAINTEST_POINT = 0.2
_FAINTEST_CLASS = 0.001  # Float16 flushes smaller probabilities to zero, and a thousand of those add up.
_APART, _TOGETHER = 0.2, 0.5  # From the first overlap to the second, two boxes become the same object.
_SAME_BOX = 0.9
_LOST_POINT = 0.2  # A keypoint that is off by this part of the object's size is simply wrong.


class Gap(NamedTuple):
    """Over a set of samples, the distance is the sum of the errors divided by the sum of the weights."""

    error: float
    weight: float = 1.0


def gaps(reference: Answer, other: Answer, faintest: float = FAINTEST_OBJECT) -> dict[str, Gap]:
    """By the name of the measure. The names depend only on the model, never on what it found."""
    match reference, other:
        case Classes(ours), Classes(theirs):
            # This is the Hellinger distance, which sees a change near 0 or 1 as well as one near a half.
            roots = np.sqrt(np.clip([ours, theirs], 0, 1) + _FAINTEST_CLASS)
            return {"classes": Gap(float(np.linalg.norm(roots[0] - roots[1]) / np.sqrt(2)))}
        case Objects(), Objects():
            return _object_gaps(reference, other, max(faintest, reference.cut_off))
        case Keypoints(ours), Keypoints(theirs):
            return _point_gaps(ours, theirs, 1.0)
        case ClassMap(ours), ClassMap(theirs):
            return {"pixels": Gap(float(np.mean(ours != theirs)), float(np.mean((ours != 0) | (theirs != 0))))}
        case Embedding(ours), Embedding(theirs):
            return {"embedding": Gap(float(np.linalg.norm(ours - theirs) / (np.linalg.norm(ours) or 1)))}
    raise TypeError("the answers are of different kinds")


def presence(answer: Answer, faintest: float = FAINTEST_OBJECT) -> dict[int, float]:
    """How much of each class is there: its probability, its objects' scores over `faintest`, or its pixels."""
    match answer:
        case Classes(scores):
            amounts = np.where(scores >= 0.01, scores, 0)
            return {int(index): float(amounts[index]) for index in np.flatnonzero(amounts)}
        case Objects():
            weights = np.maximum(answer.scores - max(faintest, answer.cut_off), 0)
            return {int(kind): float(weights[answer.classes == kind].sum()) for kind in np.unique(answer.classes)}
        case ClassMap(classes):
            kinds, counts = np.unique(classes, return_counts=True)
            return {int(kind): count / classes.size for kind, count in zip(kinds, counts.tolist(), strict=True) if kind}
    return {}


def nothing_found(answer: Answer) -> Answer:
    """What the same model would answer if it saw nothing."""
    match answer:
        case Classes(scores):
            return Classes(np.full_like(scores, scores.mean()))
        case Objects():
            return answer.take(np.arange(0))
        case Keypoints(points):
            return Keypoints(points * [1, 1, 0])
        case ClassMap(classes):
            return ClassMap(np.zeros_like(classes))
    return Embedding(np.zeros_like(answer.vector))


def overlaps(boxes: Array, others: Array) -> Array:
    """Intersection over union, as [boxes, others]. Boxes without area overlap only when they are equal."""
    ours, theirs = boxes[:, None], others[None]
    sides = np.minimum(ours[..., 2:], theirs[..., 2:]) - np.maximum(ours[..., :2], theirs[..., :2])
    shared = np.maximum(sides, 0).prod(axis=-1)
    union = _area(ours) + _area(theirs) - shared
    ratio = np.divide(shared, union, out=np.zeros_like(shared), where=union > 0)
    return np.where((ours == theirs).all(axis=-1), 1.0, ratio)


def _area(boxes: Array) -> Array:
    return np.asarray(np.abs((boxes[..., 2:] - boxes[..., :2]).prod(axis=-1)))


def _same_class_overlaps(ours: Objects, theirs: Objects) -> Array:
    return np.asarray(overlaps(ours.boxes, theirs.boxes) * (ours.classes[:, None] == theirs.classes))


def _object_gaps(reference: Objects, other: Objects, faintest: float) -> dict[str, Gap]:
    """Both sides are searched for partners, so an invented object counts like a missed one."""
    ours, theirs = (side.take(np.flatnonzero(side.scores > faintest)) for side in (reference, other))
    overlap = _same_class_overlaps(ours, theirs)
    sameness = np.clip((overlap - _APART) / (_TOGETHER - _APART), 0, 1)
    our_weights, their_weights = ours.scores - faintest, theirs.scores - faintest
    missed = np.maximum(our_weights - (sameness * their_weights).max(axis=1, initial=0), 0).sum()
    invented = np.maximum(their_weights - (sameness.T * our_weights).max(axis=1, initial=0), 0).sum()
    repeated = abs(_repeated(ours, our_weights) - _repeated(theirs, their_weights))
    found = {"objects": Gap(float(missed + invented + repeated), float(our_weights.sum())), "boxes": Gap(0, 0)}
    if reference.masks is not None:
        found["masks"] = Gap(0, 0)
    if reference.keypoints is not None:
        found["keypoints"] = found["keypoint scores"] = Gap(0, 0)
    our_fit, their_fit = _best_overlaps(ours, theirs), _best_overlaps(theirs, ours)
    for one in np.flatnonzero(sameness.any(axis=1)).tolist():
        partner = int(overlap[one].argmax())
        weight = float(min(our_weights[one], their_weights[partner]) * sameness[one, partner])
        pair = {"boxes": Gap(1 - float(our_fit[one] + their_fit[partner]) / 2)}
        pair |= _shape_gaps(ours, one, theirs, partner)
        for name, gap in pair.items():
            found[name] = Gap(found[name].error + weight * gap.error, found[name].weight + weight * gap.weight)
    return found


def _best_overlaps(objects: Objects, others: Objects) -> Array:
    """Which of an object's candidates survives suppression is chance, and would hide boxes that have really moved."""
    return np.asarray(_same_class_overlaps(objects, others.candidates or others).max(axis=1, initial=0))


def _repeated(objects: Objects, weights: Array) -> float:
    """The weight of the boxes that only repeat a better one, as when a model's own suppression fails."""
    return float(weights[(np.tril(_same_class_overlaps(objects, objects), -1) > _SAME_BOX).any(axis=1)].sum())


def _shape_gaps(ours: Objects, one: int, theirs: Objects, partner: int) -> dict[str, Gap]:
    found = {}
    if ours.masks is not None and theirs.masks is not None:
        first, second = ours.masks[one], theirs.masks[partner]
        found["masks"] = Gap(int((first ^ second).sum()) / max(int((first | second).sum()), 1))
    if ours.keypoints is not None and theirs.keypoints is not None:
        size = float(np.linalg.norm(ours.boxes[one, 2:] - ours.boxes[one, :2]))
        found |= _point_gaps(ours.keypoints[one], theirs.keypoints[partner], size or 1.0)
    return found


def _point_gaps(ours: Array, theirs: Array, size: float) -> dict[str, Gap]:
    """Where a faint point lies means nothing, so a place counts only as far as both sides are sure of it."""
    our_weights, their_weights = _point_weights(ours), _point_weights(theirs)
    weights = np.minimum(our_weights, their_weights)
    moved = np.minimum(np.linalg.norm(ours[:, :2] - theirs[:, :2], axis=1) / (_LOST_POINT * size), 1)
    return {
        "keypoints": Gap(float(weights @ moved), float(weights.sum())),
        # The score of one point is far noisier than that of the whole pose.
        "keypoint scores": Gap(float(abs(our_weights.sum() - their_weights.sum())), float(our_weights.sum())),
    }


def _point_weights(points: Array) -> Array:
    return np.asarray(np.clip(points[:, 2] - _FAINTEST_POINT, 0, 1) / len(points))
