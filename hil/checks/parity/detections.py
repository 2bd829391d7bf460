"""Matches detections whatever their order."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from flatbuffers import flexbuffers

from hil.checks.parity.boxes import Boxes, head_format, ssd_boxes, yolo_boxes
from hil.checks.parity.defaults import is_one_sided
from hil.checks.parity.expectation import Detections
from hil.checks.parity.outputs import Output
from hil.checks.parity.reading import Reading, load, round_down

YOLO_MIN_SCORE = 0.25  # Ultralytics' default
_TIE = 0.02  # scores this close can change places through rounding
_MOST_OFFSET = 0.008
_FEWEST_FOR_OFFSET = 8
_SLACK = 1e-9

Scene = tuple[Boxes, Boxes]  # one sample: the reference's boxes and the board's


class _Tally(NamedTuple):
    score_changes: list[float]  # from each matched box to its partner
    judged: int

    @property
    def matched(self) -> int:
        return len(self.score_changes)

    @property
    def share(self) -> float:
        return self.matched / self.judged if self.judged else 1.0


def post_process_scenes(outputs: Sequence[Output]) -> list[Scene]:
    """Empty unless the model ends in one TFLite_Detection_PostProcess."""
    ports = sorted((each for each in outputs if each.is_box_list and each.origin.port < 3), key=lambda o: o.origin.port)
    if [each.origin.port for each in ports] != [0, 1, 2]:
        return []
    corners, classes, scores = ports
    sizes = zip(corners.expected, classes.expected, scores.expected, strict=True)
    if any(not a.size == 4 * b.size == 4 * c.size for a, b, c in sizes):
        return []
    expected = map(ssd_boxes, corners.expected, classes.expected, scores.expected)
    return list(zip(expected, map(ssd_boxes, corners.got, classes.got, scores.got), strict=True))


def post_process_min_score(output: Output) -> float:
    """A little above the op's own threshold, since a box just over it on one side may be just under on the other."""
    try:
        threshold = float(flexbuffers.GetRoot(output.origin.options).AsMap["nms_score_threshold"].AsFloat)
    except (LookupError, ValueError, TypeError, struct.error):
        threshold = 0.0
    return threshold + 2 * _TIE


def head_scenes(output: Output, limits: Detections) -> list[Scene]:
    """Empty unless the output has the shape of a YOLO head."""
    kinds = {head_format(each.shape, limits.format) for each in output.expected}
    kind = kinds.pop()
    if kind is None or kinds or output.is_box_list:
        return []
    return [(yolo_boxes(a, kind), yolo_boxes(b, kind)) for a, b in zip(output.expected, output.got, strict=True)]


def read_detections(scenes: Sequence[Scene], limits: Detections, default_min_score: float) -> Reading:
    min_score = default_min_score if limits.min_score is None else limits.min_score
    tallies = [_tally(scene, limits, min_score) for scene in scenes]
    loads = [load(1 - tally.share, 1 - limits.min_matched + _SLACK) for tally in tallies]
    sample = max(range(len(loads)), key=lambda each: (loads[each], tallies[each].judged))
    text = (
        f"{tallies[sample].matched} of {tallies[sample].judged} boxes have a partner in sample {sample} "
        f"(min_matched {limits.min_matched:g}, min_iou {limits.min_iou:g}, max_score_diff {limits.max_score_diff:g})"
    )
    fix = _loosened(scenes, limits, min_score) if loads[sample] > 1 else limits
    vacuous = not any(len(expected.found(min_score)) for expected, _ in scenes)
    return Reading(text, loads, {"detections": fix}, vacuous)


def default_detections(scenes: Sequence[Scene], min_score: float) -> Reading:
    """As for other outputs, the defaults also refuse an offset that nearly all scores share."""
    limits = Detections()
    reading = read_detections(scenes, limits, min_score)
    changes = np.array([change for scene in scenes for change in _one_way(*scene, limits, 0).score_changes])
    if not reading.passed or changes.size < _FEWEST_FOR_OFFSET or not is_one_sided(changes):
        return reading
    offset = float(changes.mean())
    text = f"scores are off by {offset:+.3f} on average (default limit {_MOST_OFFSET})"
    shifted = Reading(text, [load(abs(offset), _MOST_OFFSET)] * len(scenes), {"detections": limits})
    return reading if shifted.passed else shifted


def _tally(scene: Scene, limits: Detections, min_score: float) -> _Tally:
    expected, got = scene
    missed, invented = _one_way(expected, got, limits, min_score), _one_way(got, expected, limits, min_score)
    return min(missed, invented, key=lambda tally: (tally.share, -tally.judged))


def _one_way(side: Boxes, other: Boxes, limits: Detections, min_score: float) -> _Tally:
    """Partners come from all of the other side's boxes, since thresholds and suppression act on near ties."""
    found = side.found(min_score)
    free = other.scores > 0
    changes: list[float] = []
    judged = 0
    for corners, kind, score in zip(found.corners, found.classes, found.scores, strict=True):
        alike = free & (other.classes == kind) & (np.abs(other.scores - score) <= limits.max_score_diff + _SLACK)
        overlaps = np.where(alike, other.overlaps(corners), 0)
        if overlaps.max(initial=0) >= limits.min_iou:
            free[overlaps.argmax()] = False
            changes.append(float(other.scores[overlaps.argmax()] - score))
        elif score <= min(other.cut_off, side.cut_off + limits.max_score_diff) + _TIE:
            continue  # it lost a tie for the last places of a full list
        judged += 1
    return _Tally(changes, judged)


def _loosened(scenes: Sequence[Scene], limits: Detections, min_score: float) -> Detections:
    """The first of a few wider settings that passes, or else the share that did match."""
    for score_diff, iou in ((0.2, 1.0), (0.0, 0.5), (0.0, 0.3), (0.2, 0.3), (0.5, 0.3)):
        changes = {"max_score_diff": max(score_diff, limits.max_score_diff), "min_iou": min(iou, limits.min_iou)}
        wider = limits.model_copy(update=changes)
        if all(_tally(scene, wider, min_score).share >= limits.min_matched for scene in scenes):
            return wider
    share = round_down(min(_tally(scene, limits, min_score).share for scene in scenes))
    return limits.model_copy(update={"min_matched": share}) if share else limits
