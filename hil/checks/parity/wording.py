"""Differences in the user's terms: classes by name, boxes by count, masks by overlap."""

from collections import Counter

import numpy as np

from hil.answers import Task
from hil.answers.distance import overlaps
from hil.answers.kinds import Answer, Classes, ClassMap, Keypoints, Objects
from hil.checks.parity.band import Deviation
from hil.checks.parity.distances import Measure
from hil.checks.parity.outputs import OutputPair
from hil.inputs.arrays import Array
from hil.text import count, printable

Tallies = tuple[Counter[int], Counter[int]]  # the reference's and the board's

SHOWN_SCORE = 0.25  # An application would show objects from this score on.
_SEEN_POINT = 0.3
_MOST_CLASSES = 3
_DIFFERS = {
    "classes": "class scores differ",
    "objects": "objects differ",
    "boxes": "boxes differ",
    "masks": "masks differ",
    "keypoints": "keypoints differ",
    "keypoint scores": "keypoint scores differ",
    "pixels": "masks differ",
    "embedding": "embeddings differ",
}


def tally(answer: Answer) -> Counter[int]:
    """For each class: whether it is the best one, its number of boxes or poses, or its pixels in every 10,000."""
    match answer:
        case Classes(scores):
            return Counter([int(scores.argmax())])
        case Objects():
            return Counter(answer.classes[answer.scores >= SHOWN_SCORE].tolist())
        case Keypoints(points):
            return Counter({0: int(np.median(points[:, 2]) >= _SEEN_POINT)})
        case ClassMap(classes):
            kinds, pixels = np.unique(classes, return_counts=True)
            return Counter(dict(zip(kinds.tolist(), (pixels * 10_000 // classes.size).tolist(), strict=True)))
    return Counter()


def of_class(task: Task, kind: int, tallies: Tallies, samples: int) -> str:
    expected, got = tallies[0][kind], tallies[1][kind]
    name = printable(task.label(kind))
    if task.name == "classify":
        return f"{name}: the best class of {count(expected, 'sample')} in the reference, {got} on the board"
    if task.name == "segment":
        ours, theirs = expected / samples / 10_000, got / samples / 10_000
        return f"{name}: {ours:.1%} of the pixels in the reference, {theirs:.1%} on the board"
    return f"{name}: {expected} box{'es' * (expected != 1)} in the reference, {got} on the board"


def of_counts(task: Task, tallies: Tallies, samples: int) -> str:
    """The classes whose count changed most. It is empty when the counts hardly changed, and so explain nothing."""
    changes = (tallies[0] - tallies[1]) + (tallies[1] - tallies[0])
    if task.name == "segment":
        del changes[0]
    elif changes.total() * 3 < max(tallies[0].total(), 1):
        return ""
    kinds = [kind for kind, change in changes.most_common(_MOST_CLASSES) if change * 4 >= max(changes.values())]
    return "; ".join(of_class(task, kind, tallies, samples) for kind in kinds)


def of_sample(measure: str, task: Task, expected: Answer, got: Answer) -> str:
    """What went wrong with one sample, by the measure that failed."""
    match expected, got:
        case Classes(ours), Classes(theirs):
            best, rival = int(ours.argmax()), int(theirs.argmax())
            kind = best if best != rival else int(np.abs(ours - theirs).argmax())
            text = f"{task.label(kind)}: {ours[kind]:.2f} in the reference, {theirs[kind]:.2f} on the board"
            return printable(
                text + (f", which says {task.label(rival)} ({theirs[rival]:.2f})" if best != rival else "")
            )
        case Keypoints(ours), Keypoints(theirs) if measure == "keypoint scores":
            seen = [int((side[:, 2] >= _SEEN_POINT).sum()) for side in (ours, theirs)]
            return f"{count(seen[0], 'keypoint')} seen in the reference, {seen[1]} on the board"
        case Keypoints(ours), Keypoints(theirs):
            return _of_moved_points(ours, theirs)
        case Objects(keypoints=np.ndarray() as ours), Objects(keypoints=np.ndarray() as theirs):
            if measure == "keypoints" and len(theirs):
                return _of_moved_points(ours, theirs[overlaps(expected.boxes, got.boxes).argmax(axis=1)])
        case Objects(masks=np.ndarray() as ours), Objects(masks=np.ndarray() as theirs) if measure == "masks":
            covered = [side.any(axis=0).mean() for side in (ours, theirs)]
            return f"masks cover {covered[0]:.1%} of the picture in the reference, {covered[1]:.1%} on the board"
    counts = of_counts(task, (tally(expected), tally(got)), 1) if measure in ("objects", "pixels") else ""
    if isinstance(expected, Objects) and isinstance(got, Objects) and len(expected) and measure in ("objects", "boxes"):
        return "; ".join(filter(None, (counts, _of_best_box(task, expected, got))))
    return counts


def _of_moved_points(ours: Array, theirs: Array) -> str:
    moved = np.linalg.norm(ours[..., :2] - theirs[..., :2], axis=-1)[ours[..., 2] >= _SEEN_POINT]
    return (
        f"{count(moved.size, 'keypoint')} moved by {moved.mean():.0%} of the picture on average" if moved.size else ""
    )


def _of_best_box(task: Task, expected: Objects, got: Objects) -> str:
    """Shows whether the boxes have moved or their scores have changed."""

    def described(objects: Objects, index: int) -> str:
        left, top, right, bottom = (f"{each:.2f}" for each in objects.boxes[index])
        return f"{objects.scores[index]:.2f} from ({left}, {top}) to ({right}, {bottom})"

    kind = int(expected.classes[0])
    rivals = np.flatnonzero(got.classes == kind).tolist()
    nearest = min(rivals, key=lambda each: np.abs(got.boxes[each] - expected.boxes[0]).sum(), default=None)
    theirs = "none" if nearest is None else described(got, nearest)
    return f"the best {printable(task.label(kind))}: {described(expected, 0)} in the reference, {theirs} on the board"


def of_distance(measure: str, deviation: Deviation) -> str:
    if deviation.over_limit <= 1 < deviation.limit:
        return f"{measure}: both sides found too little that is steady to set a limit"
    if deviation.set_over_limit <= 1 < deviation.over_limit:
        return f"{_DIFFERS[measure]} there by {deviation.over_limit:.1f} times the limit for one sample"
    if deviation.distance > 1:  # What the board invents counts too, and can exceed all that the reference has.
        return f"{_DIFFERS[measure]} completely"
    limits = f"the model's own noise {deviation.noise:.1%}, limit {deviation.limit:.1%}"
    return f"{_DIFFERS[measure]} by {deviation.distance:.1%} ({limits})"


def of_tensor(measure: Measure, deviation: Deviation, worst: OutputPair) -> str:
    size = worst.output.size
    if measure.name == "labels":
        return f"{np.count_nonzero(worst.errors)} of {worst.errors.size} values differ in sample {worst.sample}"
    if measure.name == "largest":
        return f"{worst.place(int(worst.errors.argmax()))} (the model's own noise {size(deviation.noise)})"
    where = f" at index {deviation.slice} of axis {measure.axis}" if measure.name == "slices" else ""
    if deviation.set_over_limit <= 1 < deviation.over_limit:
        return f"off by {deviation.over_limit:.1f} times the limit for one sample{where}, in sample {worst.sample}"
    return (
        f"off by {size(deviation.distance)} on average{where} (the model's own noise {size(deviation.noise)}, "
        f"limit {size(deviation.limit)}), most in sample {worst.sample}"
    )
