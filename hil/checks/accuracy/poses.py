"""Converts labelled and detected keypoints to the picture's pixels, in the form that pycocotools compares."""

from typing import Any

import numpy as np
from pycocotools.cocoeval import Params

from hil.answers.kinds import Keypoints, Objects
from hil.checks.accuracy.marks import View
from hil.errors import UsageError
from hil.inputs.arrays import Array
from hil.inputs.labelled.sets import Annotation

_SHARE_OF_THE_BOX = 0.53  # The fraction of its box that a person fills in COCO. Ultralytics assumes the same.


def as_object(pose: Keypoints) -> Objects:
    """Turn a lone pose into a detection, with the box around its points and the mean of their scores."""
    places = pose.points[:, :2]
    box = np.concatenate([places.min(axis=0), places.max(axis=0)])
    return Objects(box[None], np.zeros(1, int), pose.points[None, :, 2].mean(axis=1), keypoints=pose.points[None])


def tolerances(points: int) -> Array:
    """Return the OKS sigmas: COCO's for its own skeleton, and equal ones for any other, as in Ultralytics."""
    of_people = np.asarray(Params("keypoints").kpt_oks_sigmas)
    return of_people if points == len(of_people) else np.full(points, 1 / points)


def labelled_pose(labelled: Annotation, units: tuple[float, float], view: View, points: int) -> dict[str, Any]:
    """Return the keys of a COCO annotation whose values differ between scoring keypoints and scoring boxes."""
    scale = np.divide(view.size, units)
    keypoints, box = _points(labelled, points) * [*scale, 1], np.multiply(labelled.box, np.tile(scale, 2))
    area = labelled.area * scale.prod() if labelled.area else box[2] * box[3] * _SHARE_OF_THE_BOX
    return {"keypoints": keypoints.ravel(), "bbox": box, "area": area, "num_keypoints": int(labelled.has_pose)}


def found_poses(answer: Objects, view: View, points: int) -> Array:
    """Return one flat row of keypoints for each object. Unlike boxes, points are not clipped to the picture."""
    if not len(answer):
        return np.zeros((0, 3 * points))
    if answer.keypoints is None or answer.keypoints.shape[1] != points:
        given = "none" if answer.keypoints is None else answer.keypoints.shape[1]
        raise UsageError(
            f"the set has {points} keypoints for each object, and the model gives {given}. "
            "Give a set with the model's skeleton, or use map."
        )
    poses = answer.keypoints.astype(np.float64)
    poses[..., :2] = (poses[..., :2] - view.region[:2]) / view.region[2:] * view.size
    return poses.reshape(len(answer), -1)


def drawn_poses(objects: list[Annotation], units: tuple[float, float], view: View, points: int) -> Array:
    """Return the labelled keypoints in the form of a model's answer, for drawing."""
    poses = np.array([_points(each, points) for each in objects]).reshape(-1, points, 3)
    poses[..., :2] = poses[..., :2] / units * view.region[2:] + view.region[:2]
    poses[..., 2] = poses[..., 2] > 0
    return poses


def _points(labelled: Annotation, points: int) -> Array:
    return np.array(labelled.keypoints, float).reshape(-1, 3) if labelled.has_pose else np.zeros((points, 3))
