"""Finds a YOLO head among a model's outputs: in one output, in several, in some for each scale, or end to end."""

from collections.abc import Iterator
from itertools import chain

from hil.answers.clues import Clues, OutputClues
from hil.answers.declared import RT_DETR
from hil.answers.layouts.request import LayoutRequest
from hil.answers.layouts.yolo_fused import end_to_end_head, fused_head
from hil.answers.layouts.yolo_head import Prototypes, YoloHead
from hil.answers.layouts.yolo_outputs import (
    blocks_by_scale,
    blocks_with_rows,
    grid_at,
    table_on_grid,
)
from hil.answers.layouts.yolo_split import split_head
from hil.answers.task import Layout

_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (4, 8, 16), (16, 32))
_YOLOV5_ANCHORS = 3  # YOLOv5 has this many anchors in each cell, and later versions have one.
_USUAL_LIST = 300  # Ultralytics exports an end-to-end head with this many rows.
_LONGEST_LIST = 1000
_LISTING_OPS = {"TOPK_V2", "NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5"}


def yolo(request: LayoutRequest) -> Layout | None:
    if request.box_format == "ssd" or (request.clues.image is None and request.task is None):
        return None
    if request.clues.declared.head == RT_DETR and not request.box_format:
        return None
    prototypes = _prototypes(request.clues)
    # A fourth scale has outputs of the same size as prototypes, so also try without any.
    heads = chain(_candidate_heads(request, prototypes), _candidate_heads(request, None) if prototypes else ())
    return next((head.layout() for head in heads if head), None)


def _prototypes(clues: Clues) -> Prototypes | None:
    """Find the prototype masks of a segmentation head: the one output whose sides are a quarter of the input's."""
    if clues.image is None:
        return None
    grid = grid_at(clues, 4)
    tables = [table for each in clues.outputs if (table := table_on_grid(each, grid)) and table.width > 1]
    return Prototypes(tables[0], grid.rows, grid.columns) if len(tables) == 1 else None


def _candidate_heads(request: LayoutRequest, prototypes: Prototypes | None) -> Iterator[YoloHead | None]:
    """Try each way to read the outputs, the likeliest first. A way that does not fit yields None."""
    clues = request.clues
    outputs = [each for each in clues.outputs if not prototypes or each.position != prototypes.table.position]
    for strides in _STRIDES if clues.image else ():
        grids = tuple(grid_at(clues, stride) for stride in strides)
        anchors = sum(grid.rows * grid.columns for grid in grids)
        yield split_head(request, blocks_by_scale(outputs, grids), prototypes, grids, "for each scale")
        yield split_head(request, blocks_with_rows(outputs, anchors), prototypes, grids, "in several outputs")
        for rows, has_objectness in ((anchors, False), (_YOLOV5_ANCHORS * anchors, True)):
            if len(blocks := blocks_with_rows(outputs, rows)) == 1:
                yield fused_head(request, blocks[0], prototypes, has_objectness)
    yield from _heads_without_grids(request, outputs, prototypes)


def _heads_without_grids(
    request: LayoutRequest, outputs: list[OutputClues], prototypes: Prototypes | None
) -> Iterator[YoloHead | None]:
    """Try a list of finished objects, and anchors whose number none of the usual strides explains."""
    for output in outputs:
        if len(output.sizes) == 2:
            rows = max(output.sizes)
            blocks = blocks_with_rows(outputs, rows)
            if _is_object_list(request, rows):
                yield end_to_end_head(request, blocks, prototypes)
            if request.task and len(blocks) > 1:
                yield split_head(request, blocks, prototypes, (), "in several outputs")
            if request.box_format or (request.task and len(blocks) == 1):
                has_objectness = output.sizes[0] == rows and not request.label_count
                yield fused_head(request, blocks_with_rows([output], rows)[0], prototypes, has_objectness)


def _is_object_list(request: LayoutRequest, rows: int) -> bool:
    """Whether the rows are finished objects, as an end-to-end head gives them, instead of anchors."""
    clues = request.clues
    if request.box_format:
        return request.box_format == "end2end"
    is_evident = request.task or rows == _USUAL_LIST or clues.graph.op_names & _LISTING_OPS
    return clues.declared.is_end_to_end or (rows <= _LONGEST_LIST and bool(is_evident))
