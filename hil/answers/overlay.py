"""Draws an answer on the picture that it is about."""

import colorsys

import numpy as np
from PIL import Image, ImageDraw

from hil.answers.kinds import Answer, Classes, ClassMap, Keypoints, Objects
from hil.answers.task import Task
from hil.drawing.photos import Label, LabelledPhoto
from hil.inputs.arrays import Array

Colour = tuple[int, int, int]

_LEGEND_LINE = 0.07  # as a fraction of the picture's longer side
_MOST_OBJECTS = 50
_MOST_NAMES = 5
_LONGEST_NAME = 40
_MASK_OPACITY = 120
_MIN_KEYPOINT_SCORE = 0.3
_GOLDEN_RATIO = 0.618034
_COCO_POINTS = 17
_COCO_SKELETON = (
    *((0, 1), (0, 2), (1, 3), (2, 4)),  # head
    *((5, 6), (5, 11), (6, 12), (11, 12)),  # trunk
    *((5, 7), (7, 9), (6, 8), (8, 10)),  # arms
    *((11, 13), (13, 15), (12, 14), (14, 16)),  # legs
)


def draw(image: Image.Image, answer: Answer, task: Task) -> LabelledPhoto:
    """`image` is the picture as the model got it, at any scale. The result is a copy."""
    canvas = _Canvas(image)
    if isinstance(answer, Objects):
        _draw_objects(canvas, answer, task)
    elif isinstance(answer, Keypoints):
        canvas.skeleton(answer.points, _colour(0))
    elif isinstance(answer, ClassMap):
        ids, pixels = np.unique(answer.classes, return_counts=True)
        largest = [int(each) for each in ids[np.argsort(-pixels)] if each][:_MOST_OBJECTS]
        for index in largest:
            canvas.mask(answer.classes == index, _colour(index))
        canvas.legend([(task.label(index), _colour(index)) for index in largest[:_MOST_NAMES]])
    elif isinstance(answer, Classes):
        best = np.argsort(-answer.scores, kind="stable")[:3].tolist()
        canvas.legend(
            [(f"{task.label(index)[:_LONGEST_NAME]} {answer.scores[index]:.2f}", _colour(index)) for index in best]
        )
    return LabelledPhoto(canvas.image, canvas.labels)


def _draw_objects(canvas: "_Canvas", objects: Objects, task: Task) -> None:
    shown = range(min(len(objects), _MOST_OBJECTS))[::-1]  # The best is drawn last, on top.
    colours = [_colour(index) for index in objects.classes.tolist()]
    for number in shown:
        if objects.masks is not None:
            canvas.mask(objects.masks[number], colours[number])
    for number in shown:
        name = task.label(int(objects.classes[number]))[:_LONGEST_NAME]
        canvas.box(objects.boxes[number], f"{name} {objects.scores[number]:.2f}", colours[number])
        if objects.keypoints is not None:
            canvas.skeleton(objects.keypoints[number], colours[number])


def _colour(index: int) -> Colour:
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb((0.3 + index * _GOLDEN_RATIO) % 1, 0.7, 1))
    return red, green, blue


class _Canvas:
    def __init__(self, image: Image.Image) -> None:
        self.image = image.convert("RGB")
        self.labels: list[Label] = []  # The most important comes first.
        self._pen = ImageDraw.Draw(self.image)
        self._line = max(2, max(self.image.size) // 300)

    def mask(self, mask: Array, colour: Colour) -> None:
        opacity = Image.fromarray(mask.astype(np.uint8) * _MASK_OPACITY)
        self.image.paste(colour, mask=opacity.resize(self.image.size, Image.Resampling.BILINEAR))

    def box(self, corners: Array, text: str, colour: Colour) -> None:
        (left, top), (right, bottom) = np.sort(self._pixels(corners.reshape(2, 2)), axis=0).tolist()
        self._pen.rectangle((left, top, right, bottom), outline=colour, width=self._line)
        self.labels.insert(0, self._label(left, top, text, colour))

    def skeleton(self, points: Array, colour: Colour) -> None:
        places, is_seen = self._pixels(points[:, :2]).tolist(), points[:, 2] >= _MIN_KEYPOINT_SCORE
        for start, end in _COCO_SKELETON if len(points) == _COCO_POINTS else ():
            if is_seen[start] and is_seen[end]:
                self._pen.line((*places[start], *places[end]), fill=colour, width=self._line)
        radius = self._line + 1
        for x, y in (place for place, seen in zip(places, is_seen, strict=True) if seen):
            self._pen.ellipse((x - radius, y - radius, x + radius, y + radius), fill="white", outline="black")

    def legend(self, lines: list[tuple[str, Colour]]) -> None:
        for number, (text, colour) in enumerate(lines):
            self.labels.append(self._label(0, (number + 1) * _LEGEND_LINE * max(self.image.size), text, colour))

    def _pixels(self, points: Array) -> Array:
        return np.asarray(np.clip(points, 0, 1) * (self.image.width - 1, self.image.height - 1))

    def _label(self, left: float, bottom: float, text: str, colour: Colour) -> Label:
        side = max(self.image.size)
        return round(left / side, 3), round(bottom / side, 3), " ".join(text.split()), f"#{bytes(colour).hex()}"
