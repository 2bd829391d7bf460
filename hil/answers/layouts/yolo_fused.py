"""Recognises a YOLO head that has all its columns in one output, or that lists finished objects (end to end)."""

from dataclasses import replace
from itertools import accumulate

from hil.answers.clues import Clues
from hil.answers.layouts.request import LayoutRequest
from hil.answers.layouts.yolo_head import Prototypes, YoloHead
from hil.answers.layouts.yolo_outputs import (
    COCO_CLASSES,
    OutputBlock,
    keypoint_columns,
)
from hil.answers.layouts.yolo_split import split_head


def fused_head(
    request: LayoutRequest, block: OutputBlock, prototypes: Prototypes | None, usually_has_objectness: bool
) -> YoloHead | None:
    """The columns are a box, YOLOv5's objectness, the classes, and then mask coefficients or keypoints."""
    clues, columns = request.clues, block.columns
    if request.box_format == "end2end":
        return None
    pieces = _pieces_after_box(clues, block)
    keypoint_width, keypoint_values = (0, 3) if prototypes else _fused_keypoints(request, block, pieces)
    extra = prototypes.table.width if prototypes else keypoint_width
    scores = block.width - 4 - extra
    has_objectness = _has_objectness(request, scores, pieces, extra, usually_has_objectness)
    if has_objectness is None or scores - has_objectness < 1:
        return None
    last = columns.part(block.width - extra, extra)
    return YoloHead(
        "a YOLOv5 head" if has_objectness else "a YOLO head",
        clues.image,
        columns.part(0, 4),
        "centres",
        columns.part(4 + has_objectness, scores - has_objectness),
        objectness=columns.part(4, 1) if has_objectness else None,
        has_logits=not has_objectness and bool(pieces) and pieces[0][1] == "CONV_2D",
        coefficients=last if prototypes else None,
        prototypes=prototypes,
        keypoints=last if keypoint_width else None,
        keypoint_values=keypoint_values,
    )


def _has_objectness(
    request: LayoutRequest, scores: int, pieces: list[tuple[int, str]], extra: int, usually_has_it: bool
) -> bool | None:
    """Whether the first score column is YOLOv5's objectness. Return None if the columns fit no known head."""
    if request.box_format:
        return request.box_format == "yolov5"
    if request.task and request.label_count in (scores, scores - 1):
        return request.label_count < scores
    if usually_has_it:
        return True
    return False if _only_classes(request, scores, pieces, extra) else None


def _pieces_after_box(clues: Clues, block: OutputBlock) -> list[tuple[int, str]]:
    """Return the width and last op of each tensor that is concatenated after the box, if the graph shows them."""
    pieces = clues.graph.columns(block.output.tensor.index, block.width)
    ends = list(accumulate(width for width, _ in pieces))
    return pieces[ends.index(4) + 1 :] if 4 in ends else []


def _fused_keypoints(request: LayoutRequest, block: OutputBlock, pieces: list[tuple[int, str]]) -> tuple[int, int]:
    width, values = keypoint_columns(request)
    if request.clues.declared.keypoint_shape:
        return width, values
    if len(pieces) == 2 and pieces[0][1] == "LOGISTIC" and pieces[1][1] != "LOGISTIC" and pieces[1][0] % 3 == 0:
        return pieces[1][0], 3
    is_usual = block.width == 5 + width and len(pieces) != 1 and request.label_count <= 1 and request.task != "detect"
    return (width if is_usual or request.task == "pose" else 0), values


def _only_classes(request: LayoutRequest, scores: int, pieces: list[tuple[int, str]], extra: int) -> bool:
    """Whether every score column is a class. YOLOX and YOLOv6 add an objectness, and rotated boxes an angle."""
    if pieces:
        return pieces[0][0] == scores and len(pieces) == 1 + bool(extra)
    return scores != (request.label_count or COCO_CLASSES) + 1


def end_to_end_head(
    request: LayoutRequest, blocks: list[OutputBlock], prototypes: Prototypes | None
) -> YoloHead | None:
    """The columns are a box's corners, its score, its class, and then mask coefficients or keypoints."""
    if len(blocks) > 1:
        split = split_head(replace(request, box_format=None), blocks, prototypes, (), "that lists its objects")
        return replace(split, box_form="corners", is_suppressed=True) if split and split.classes else None
    columns = blocks[0].columns
    keypoint_width, keypoint_values = keypoint_columns(request)
    extra = columns.part(6, columns.width - 6)
    is_pose = not prototypes and extra.width == keypoint_width
    is_explained = extra.width == (prototypes.table.width if prototypes else keypoint_width if is_pose else 0)
    if extra.width < 0 or not (is_explained or (request.box_format and not prototypes)):
        return None
    return YoloHead(
        "an end-to-end YOLO head",
        request.clues.image,
        columns.part(0, 4),
        "corners",
        columns.part(4, 1),
        classes=columns.part(5, 1),
        is_suppressed=True,
        coefficients=extra if prototypes else None,
        prototypes=prototypes,
        keypoints=extra if is_pose else None,
        keypoint_values=keypoint_values,
    )
