"""A model's answer to one sample. Coordinates are fractions of the input's width and height."""

from dataclasses import dataclass
from typing import Literal

from hil.inputs.arrays import Array

TaskName = Literal["classify", "detect", "instances", "segment", "pose", "embed", "tensor"]
BoxFormat = Literal["ssd", "yolov5", "yolov8", "end2end"]

IMPOSSIBLE_CLASS = 65535  # Stands for a class id that is negative, not a number, or beyond the model's classes.


@dataclass(frozen=True)
class Classes:
    scores: Array  # [classes], as probabilities


@dataclass(frozen=True)
class Objects:
    """What a detector, an instance segmenter or a pose model found, best first."""

    boxes: Array  # [objects, 4]: left, top, right, bottom
    classes: Array  # [objects], indices into the labels
    scores: Array  # [objects]
    masks: Array | None = None  # [objects, height, width] of bool, over the whole input
    keypoints: Array | None = None  # [objects, points, 3]: x, y, score
    cut_off: float = 0.0  # The lowest score of a full list. Other objects with that score may have found no place.
    candidates: "Objects | None" = None  # These are the boxes before non-maximum suppression, where it is done here.

    def __len__(self) -> int:
        return len(self.scores)

    def take(self, chosen: Array) -> "Objects":
        masks, keypoints = (None if each is None else each[chosen] for each in (self.masks, self.keypoints))
        boxes, classes, scores = self.boxes[chosen], self.classes[chosen], self.scores[chosen]
        return Objects(boxes, classes, scores, masks, keypoints, self.cut_off, self.candidates)


@dataclass(frozen=True)
class Keypoints:
    """The one pose that a model such as MoveNet always gives, whether or not it saw a person."""

    points: Array  # [points, 3]: x, y, score


@dataclass(frozen=True)
class ClassMap:
    classes: Array  # [height, width], where 0 is the background


@dataclass(frozen=True)
class Embedding:
    vector: Array


Answer = Classes | Objects | Keypoints | ClassMap | Embedding
