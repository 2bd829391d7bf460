"""What reports draw, from the outputs of one sample."""

from dataclasses import dataclass

import numpy as np

from hil.checks.parity.boxes import Boxes, head_format, ssd_boxes, yolo_boxes
from hil.checks.parity.detections import YOLO_MIN_SCORE
from hil.inputs.arrays import Array, real_values, to_array
from hil.inputs.tensor_specs import pair_by_name
from hil.protocol.files import Outputs, OutputTensor

_MOST_BOXES = 20


@dataclass(frozen=True)
class Difference:
    name: str
    expected: Array  # real values
    got: Array
    errors: Array  # got - expected, in `unit`; NaN where either is
    unit: str  # "steps", or "" for real values


@dataclass(frozen=True)
class Detection:
    corners: tuple[float, ...]  # left, top, right, bottom, as parts of the input's width and height
    label: int
    score: float


def differences(reference: Outputs, got: Outputs) -> list[Difference]:
    """For each output that is numeric and has the same shape on both sides."""
    found = []
    partners = pair_by_name([each.name for each in reference], [each.name for each in got])
    for want, have in ((each, got[at]) for each, at in zip(reference, partners, strict=True) if at is not None):
        expected, values = _numbers(want), _numbers(have)
        if expected is not None and values is not None and expected.shape == values.shape:
            with np.errstate(all="ignore"):
                errors = (values - expected) / (have.scale or 1)
            found.append(Difference(want.name, expected, values, errors, "steps" if have.scale else ""))
    return found


def detections(outputs: Outputs, width: int, height: int) -> list[Detection]:
    """The best boxes, if the outputs look like a detector's. `width` and `height` are the input's."""
    boxes = _boxes([values for tensor in outputs if (values := _numbers(tensor)) is not None])
    if boxes is None:
        return []
    in_pixels = len(boxes) and np.median(boxes.corners[:, 2:]) > 2
    corners = boxes.corners / ([width, height] * 2 if in_pixels else 1)
    return [
        Detection(tuple(corners[at].tolist()), int(boxes.classes[at]), float(boxes.scores[at]))
        for at in range(min(len(boxes), _MOST_BOXES))
    ]


def _boxes(arrays: list[Array]) -> Boxes | None:
    arrays = [np.nan_to_num(each, posinf=0, neginf=0) for each in arrays]
    lists = [each for each in arrays if each.ndim == 2]
    corners = [each for each in arrays if each.ndim == 3 and [(*part.shape, 4) for part in lists] == [each.shape] * 2]
    if len(arrays) == 4 and corners:
        classes, scores = sorted(lists, key=lambda each: bool((each % 1).any()))  # exporters differ on their order
        return ssd_boxes(corners[0], classes, scores).found(0)
    kind = head_format(arrays[0].shape) if len(arrays) == 1 else None
    boxes = yolo_boxes(arrays[0], kind) if kind else None
    plausible = boxes and boxes.scores.min() >= 0 and boxes.scores.max() <= 1.01 and len(boxes) >= 100
    return boxes.found(YOLO_MIN_SCORE) if boxes and plausible else None


def _numbers(tensor: OutputTensor) -> Array | None:
    try:
        return None if tensor.dtype == "string" else real_values(to_array(tensor), tensor.scale, tensor.zero_point)
    except ValueError:
        return None
