"""Groups a model's outputs into blocks of columns with one row for each anchor, from which a YOLO head is made."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hil.answers.clues import Clues, OutputClues
from hil.answers.layouts.request import LayoutRequest
from hil.answers.layouts.yolo_head import AnchorGrid, AnchorTable, Columns

COCO_CLASSES = 80
_COCO_KEYPOINT_SHAPE = (17, 3)


@dataclass(frozen=True)
class OutputBlock:
    """Outputs that hold the same columns: either one output for all anchors, or one for each scale."""

    columns: Columns
    output: OutputClues  # The first of these outputs.

    @property
    def width(self) -> int:
        return self.columns.width


def grid_at(clues: Clues, stride: int) -> AnchorGrid:
    """Return the grid of anchors that a stride gives on the model's input picture."""
    assert clues.image is not None
    return AnchorGrid(math.ceil(clues.image[0] / stride), math.ceil(clues.image[1] / stride), stride)


def table_on_grid(output: OutputClues, grid: AnchorGrid, prefer_planar: bool = False) -> AnchorTable | None:
    """Read a 4-D output as one row for each cell of the grid. Return None if it has another height and width."""
    shape, plane = output.shape, (grid.rows, grid.columns)
    if len(shape) != 4 or plane not in (shape[1:3], shape[2:]):
        return None
    is_planar = shape[2:] == plane and (prefer_planar or shape[1:3] != plane)
    return AnchorTable(output.position, shape[1] if is_planar else shape[3], is_planar)


def blocks_with_rows(outputs: Sequence[OutputClues], rows: int) -> list[OutputBlock]:
    """Return a block for each output that has this many rows, along either axis."""
    return [
        OutputBlock(
            Columns.whole(AnchorTable(each.position, math.prod(each.shape) // rows, each.sizes[0] != rows)), each
        )
        for each in outputs
        if rows in each.sizes and len(each.sizes) <= 2
    ]


def blocks_by_scale(outputs: Sequence[OutputClues], grids: Sequence[AnchorGrid]) -> list[OutputBlock]:
    """Group outputs that come once for each scale.

    Return nothing unless every scale has the same kinds of output, each once, and no other 4-D output is left over.
    """
    number_of_maps = sum(len(each.shape) == 4 for each in outputs)
    # A shape such as [1, 80, 80, 80] does not show whether it is NHWC or NCHW, so try all outputs each way.
    for is_planar in (False, True):
        scales = [_outputs_on_grid(outputs, grid, is_planar) for grid in grids]
        tables = [each.table for scale in scales for each in scale]
        has_one_order = all(table.is_planar == is_planar for table in tables)
        if len(tables) == number_of_maps and has_one_order and _have_the_same_kinds(scales):
            return [_block_of(same_kind) for same_kind in zip(*scales, strict=True)]
    return []


class _ScaleOutput(NamedTuple):
    output: OutputClues
    table: AnchorTable

    @property
    def kind(self) -> tuple[int, str]:
        return self.table.width, self.output.role


def _outputs_on_grid(outputs: Sequence[OutputClues], grid: AnchorGrid, prefer_planar: bool) -> list[_ScaleOutput]:
    found = [_ScaleOutput(each, table) for each in outputs if (table := table_on_grid(each, grid, prefer_planar))]
    return sorted(found, key=lambda each: each.kind)


def _have_the_same_kinds(scales: Sequence[list[_ScaleOutput]]) -> bool:
    first, *others = ([each.kind for each in scale] for scale in scales)
    return len(set(first)) == len(first) and all(kinds == first for kinds in others)


def _block_of(same_kind: Sequence[_ScaleOutput]) -> OutputBlock:
    return OutputBlock(Columns.whole(*(each.table for each in same_kind)), same_kind[0].output)


def keypoint_columns(request: LayoutRequest) -> tuple[int, int]:
    """Return how many columns keypoints would take, and how many values each keypoint has."""
    points, values = request.clues.declared.keypoint_shape or _COCO_KEYPOINT_SHAPE
    return points * values, values
