"""MoveNet, whose keypoints are y, x and a score."""

from collections.abc import Sequence

import numpy as np

from hil.answers.arithmetic import as_fractions, finite
from hil.answers.clues import Clues, OutputClues
from hil.answers.kinds import Keypoints, Objects
from hil.answers.layouts.objects import listed
from hil.answers.layouts.request import LayoutRequest
from hil.answers.task import DecodeOptions, Layout
from hil.inputs.arrays import Array

_POINTS = 17
_MULTI_POSE = (1, 6, 3 * _POINTS + 5)  # Each person's keypoints are followed by a box and its score.


def movenet(request: LayoutRequest) -> Layout | None:
    clues, is_named = request.clues, request.task == "pose"
    for output in clues.outputs:
        if output.shape == _MULTI_POSE and (is_named or len(clues.all_outputs) == 1):
            return _several_people(output)
        is_usual = output.shape == (1, 1, _POINTS, 3) and clues.image is not None
        if is_usual or (is_named and len(output.sizes) == 2 and output.sizes[1] == 3):
            return _one_person(output, clues)
    return None


def _one_person(output: OutputClues, clues: Clues) -> Layout:
    def decode(real: Sequence[Array], _wanted: DecodeOptions) -> Keypoints:
        points = finite(real[output.position]).reshape(-1, 3)[:, [1, 0, 2]]
        points[:, :2] = as_fractions(points[:, None, :2], clues.image)[:, 0]
        return Keypoints(points)

    return Layout("pose", f"{output.sizes[0]} keypoints as MoveNet gives them", (output.position,), decode)


def _several_people(output: OutputClues) -> Layout:
    def decode(real: Sequence[Array], wanted: DecodeOptions) -> Objects:
        rows = finite(real[output.position][0])
        points = rows[:, :-5].reshape(-1, _POINTS, 3)[..., [1, 0, 2]]
        people = Objects(rows[:, [-4, -5, -2, -3]], np.zeros(len(rows), np.int64), rows[:, -1], keypoints=points)
        return listed(people, wanted.min_score)

    return Layout("pose", "the poses of MoveNet MultiPose", (output.position,), decode, 1)
