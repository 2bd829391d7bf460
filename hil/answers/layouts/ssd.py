"""The lists that TFLite's detection post-process gives: boxes, classes, scores and their count."""

import struct
from collections.abc import Sequence

import numpy as np
from flatbuffers import flexbuffers

from hil.answers.arithmetic import class_ids, finite
from hil.answers.calibration import CALIBRATED
from hil.answers.clues import Clues
from hil.answers.kinds import Objects
from hil.answers.layouts.objects import listed
from hil.answers.layouts.request import LayoutRequest
from hil.answers.task import DecodeOptions, Layout
from hil.inputs.arrays import Array
from hil.inputs.domains import POST_PROCESS
from hil.model import Operator

_BOXES, _CLASSES, _SCORES, _COUNT = range(4)
_METADATA_NAMES = {"location": _BOXES, "category": _CLASSES, "score": _SCORES, "number of detections": _COUNT}


def post_process(request: LayoutRequest) -> Layout | None:
    if request.box_format not in (None, "ssd"):
        return None
    clues = request.clues
    ports: dict[Operator, dict[int, int]] = {}
    for output in clues.all_outputs:
        op, tensor = clues.graph.source(output.tensor.index)
        if op and op.name == POST_PROCESS:
            ports.setdefault(op, {})[op.outputs.index(tensor)] = output.position
    if ports:
        op, positions = next(iter(ports.items()))
        return _lists(clues, "the detection post-process op", positions, _class_count(op))
    # A compiler may have swallowed the op, and left the metadata.
    named = {_METADATA_NAMES[each.role]: each.position for each in clues.all_outputs if each.role in _METADATA_NAMES}
    return _lists(clues, "the lists of boxes that the TFLite metadata names", named, None)


def _class_count(op: Operator) -> int | None:
    try:
        return max(int(flexbuffers.GetRoot(op.custom_options).AsMap["num_classes"].AsInt), 0) or None
    except (LookupError, ValueError, TypeError, struct.error):
        return None


def _lists(clues: Clues, description: str, positions: dict[int, int], class_count: int | None) -> Layout | None:
    if not positions.keys() >= {_BOXES, _CLASSES, _SCORES}:
        return None
    calibration = clues.declared.calibrations.get(positions[_SCORES])
    description += CALIBRATED if calibration else ""

    def decode(real: Sequence[Array], wanted: DecodeOptions) -> Objects:
        boxes, classes, scores = (real[positions[port]].ravel() for port in (_BOXES, _CLASSES, _SCORES))
        places = min(boxes.size // 4, classes.size, scores.size)
        scores, classes = finite(scores[:places]), class_ids(classes[:places], class_count)
        if calibration:
            scores = np.where(scores > 0, calibration.apply(scores, classes), 0)  # An empty place stays empty.
        if _COUNT in positions:
            # The places past the count hold stale values. No application could use a list with an impossible count.
            count = real[positions[_COUNT]].ravel()[:1].sum()
            scores = np.where((np.arange(places) < count) & (count <= places), scores, 0)
        corners = finite(boxes[: 4 * places]).reshape(-1, 4)[:, [1, 0, 3, 2]]
        return listed(Objects(corners, classes, scores), wanted.min_score)

    return Layout("detect", description, tuple(sorted(positions.values())), decode, class_count)
