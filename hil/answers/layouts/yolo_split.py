"""Recognises a YOLO head whose boxes, scores and other parts are in separate outputs."""

from collections.abc import Sequence
from dataclasses import replace

from hil.answers.clues import Clues
from hil.answers.layouts.request import LayoutRequest
from hil.answers.layouts.yolo_head import DISTANCE_BINS, AnchorGrid, Columns, Prototypes, YoloHead
from hil.answers.layouts.yolo_outputs import (
    COCO_CLASSES,
    OutputBlock,
    keypoint_columns,
)

_DISTANCE_COLUMNS = 4 * DISTANCE_BINS
_LINEAR_OPS = ("CONV_2D", "ADD", "FULLY_CONNECTED")


def split_head(
    request: LayoutRequest,
    blocks: list[OutputBlock],
    prototypes: Prototypes | None,
    grids: tuple[AnchorGrid, ...],
    where: str,
) -> YoloHead | None:
    """Identify each part of the head by its width. Exactly one block must remain, which holds the scores."""
    if request.box_format == "end2end" or not blocks:
        return None
    is_by_scale = len(blocks[0].columns.tables) > 1
    left = _unfused_distances(request, blocks) if is_by_scale else list(blocks)
    boxes = _take(left, "box", _box_widths(request, is_by_scale, has_grids=bool(grids)))
    coefficients = _take(left, "coef", [prototypes.table.width]) if prototypes else None
    keypoint_width, keypoint_values = keypoint_columns(request)
    keypoints = _take(left, "point", [keypoint_width]) if len(left) > 1 else None
    classes = _take_class_ids(left)
    if boxes is None or len(left) != 1 or (prototypes and not coefficients):
        return None
    scores = left[0]
    has_distances = is_by_scale or boxes.width == _DISTANCE_COLUMNS
    return YoloHead(
        f"a YOLO head {where}",
        request.clues.image,
        boxes.columns,
        "distances" if has_distances else "either",
        scores.columns,
        classes=_columns_of(classes),
        has_logits=_are_logits(request.clues, scores, has_distances),
        grids=grids,
        coefficients=_columns_of(coefficients),
        prototypes=prototypes,
        keypoints=_columns_of(keypoints),
        keypoint_values=keypoint_values,
    )


def _box_widths(request: LayoutRequest, is_by_scale: bool, has_grids: bool) -> list[int]:
    """Return the widths that the block of boxes may have, the likelier first. Distances need grids to be decoded."""
    distances = [_DISTANCE_COLUMNS] if has_grids else []
    if not is_by_scale:
        return [4, *distances]
    # Four columns for each scale are distances in YOLO26, but mean other things in other detectors. So they are
    # accepted only if the user has named the task.
    return [*distances, 4] if request.task else distances


def _are_logits(clues: Clues, scores: OutputBlock, has_distances: bool) -> bool:
    """Whether the scores still need a sigmoid. A head that leaves its boxes undecoded usually leaves that out too."""
    _, last_op = clues.graph.columns(scores.output.tensor.index, scores.columns.tables[0].width)[-1]
    if last_op == "LOGISTIC" or scores.output.holds_probabilities:
        return False
    return has_distances or last_op in _LINEAR_OPS


def _columns_of(block: OutputBlock | None) -> Columns | None:
    return block.columns if block else None


def _unfused_distances(request: LayoutRequest, blocks: list[OutputBlock]) -> list[OutputBlock]:
    """If each scale holds its box distances and its class logits in one tensor, split that block in two."""
    if any(block.width in (4, _DISTANCE_COLUMNS) for block in blocks):
        return list(blocks)
    widest = max(blocks, key=lambda block: block.width)
    classes = widest.width - _DISTANCE_COLUMNS
    joined = [width for width, _ in request.clues.graph.columns(widest.output.tensor.index, widest.width)]
    if classes < 1 or not (joined == [_DISTANCE_COLUMNS, classes] or classes == (request.label_count or COCO_CLASSES)):
        return []
    parts = (widest.columns.part(0, _DISTANCE_COLUMNS), widest.columns.part(_DISTANCE_COLUMNS, classes))
    return [*(replace(widest, columns=part) for part in parts), *(block for block in blocks if block is not widest)]


def _take(blocks: list[OutputBlock], name: str, widths: Sequence[int]) -> OutputBlock | None:
    """Remove and return the block that has one of these widths, trying them in order.

    If several have the width, take the one with `name` in its name, or else the one that does not hold probabilities.
    """
    for width in widths:
        fitting = [each for each in blocks if each.width == width]
        named = [each for each in fitting if each.output.is_named(name)]
        for found in (fitting, named, [each for each in fitting if not each.output.holds_probabilities]):
            if len(found) == 1:
                blocks.remove(found[0])
                return found[0]
    return None


def _take_class_ids(blocks: list[OutputBlock]) -> OutputBlock | None:
    """Some exporters, such as Qualcomm's, give only the best class and its score."""
    if [each.width for each in blocks] == [1, 1]:
        found = [each for each in blocks if each.output.holds_ids]
        found = found or [each for each in blocks if each.output.is_named("class", "label", "categor")]
        if len(found) == 1:
            blocks.remove(found[0])
            return found[0]
    return None
