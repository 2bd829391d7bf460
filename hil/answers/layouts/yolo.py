"""Finds a YOLO head among a model's outputs: fused, split, for each scale, or end to end."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain

from hil.answers.clues import Clues, OutputClues
from hil.answers.declared import RT_DETR
from hil.answers.layouts.request import LayoutRequest
from hil.answers.layouts.yolo_head import DISTANCE_BINS, Columns, Grid, Head, Prototypes, Table
from hil.answers.task import Layout

_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (4, 8, 16), (16, 32))
_DISTANCES = 4 * DISTANCE_BINS
_YOLOV5_ANCHORS = 3  # in each cell
_USUAL_LIST = 300
_LONGEST_LIST = 1000
_LISTING_OPS = {"TOPK_V2", "NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5"}
_COCO_CLASSES = 80
_COCO_KEYPOINT_COLUMNS = 17 * 3
_LINEAR_OPS = ("CONV_2D", "ADD", "FULLY_CONNECTED")


@dataclass(frozen=True)
class _Block:
    """Outputs that have the same columns: one for all anchors, or one for each scale."""

    columns: Columns
    output: OutputClues  # the first of them

    @property
    def width(self) -> int:
        return self.columns.width


def yolo(request: LayoutRequest) -> Layout | None:
    if request.box_format == "ssd" or (request.clues.image is None and request.task is None):
        return None
    if request.clues.declared.head == RT_DETR and not request.box_format:
        return None
    prototypes = _prototypes(request.clues)
    # A head with a fourth scale has outputs of the prototypes' size too.
    heads = chain(_heads(request, prototypes), _heads(request, None) if prototypes else ())
    return next((head.layout() for head in heads if head), None)


def _prototypes(clues: Clues) -> Prototypes | None:
    """Masks are made of pictures at a quarter of the input's size."""
    if clues.image is None:
        return None
    grid = _grid(clues, 4)
    tables = [table for each in clues.outputs if (table := _on_grid(each, grid)) and table.width > 1]
    return Prototypes(tables[0], grid.rows, grid.columns) if len(tables) == 1 else None


def _heads(request: LayoutRequest, prototypes: Prototypes | None) -> Iterator[Head | None]:
    clues = request.clues
    outputs = [each for each in clues.outputs if not prototypes or each.position != prototypes.table.position]
    for strides in _STRIDES if clues.image else ():
        grids = tuple(_grid(clues, stride) for stride in strides)
        anchors = sum(grid.rows * grid.columns for grid in grids)
        yield _from_blocks(request, _blocks_by_scale(outputs, grids), prototypes, grids, "for each scale")
        yield _from_blocks(request, _blocks(outputs, anchors), prototypes, grids, "in several outputs")
        for rows, has_objectness in ((anchors, False), (_YOLOV5_ANCHORS * anchors, True)):
            if len(blocks := _blocks(outputs, rows)) == 1:
                yield _fused(request, blocks[0], prototypes, has_objectness)
    # What remains is a list of objects, or anchors that no usual strides explain.
    for output in outputs:
        if len(output.sizes) == 2:
            rows = max(output.sizes)
            blocks = _blocks(outputs, rows)
            if _is_list(request, rows):
                yield _end_to_end(request, blocks, prototypes)
            if request.task and len(blocks) > 1:
                yield _from_blocks(request, blocks, prototypes, (), "in several outputs")
            if request.box_format or (request.task and len(blocks) == 1):
                has_objectness = output.sizes[0] == rows and not request.label_count
                yield _fused(request, _blocks([output], rows)[0], prototypes, has_objectness)


def _grid(clues: Clues, stride: int) -> Grid:
    assert clues.image is not None
    return Grid(math.ceil(clues.image[0] / stride), math.ceil(clues.image[1] / stride), stride)


def _on_grid(output: OutputClues, grid: Grid, prefer_planar: bool = False) -> Table | None:
    shape, plane = output.shape, (grid.rows, grid.columns)
    if len(shape) != 4 or plane not in (shape[1:3], shape[2:]):
        return None
    is_planar = shape[2:] == plane and (prefer_planar or shape[1:3] != plane)
    return Table(output.position, shape[1] if is_planar else shape[3], is_planar)


def _blocks(outputs: Sequence[OutputClues], rows: int) -> list[_Block]:
    """The outputs that have so many rows, along either axis."""
    return [
        _Block(Columns.whole(Table(each.position, math.prod(each.shape) // rows, each.sizes[0] != rows)), each)
        for each in outputs
        if rows in each.sizes and len(each.sizes) <= 2
    ]


def _blocks_by_scale(outputs: Sequence[OutputClues], grids: Sequence[Grid]) -> list[_Block]:
    """Empty unless every scale has the same columns, and nothing else of that kind is left over."""
    # [1, 80, 80, 80] does not show its order, so all outputs are tried in one order and then in the other.
    for is_planar in (False, True):
        scales = [
            sorted(
                (
                    (table.width, each.role, each, table)
                    for each in outputs
                    if (table := _on_grid(each, grid, is_planar))
                ),
                key=lambda found: found[:2],
            )
            for grid in grids
        ]
        kinds = [[found[:2] for found in scale] for scale in scales]
        tables = [found[3] for scale in scales for found in scale]
        is_whole = len(tables) == sum(len(each.shape) == 4 for each in outputs)
        is_regular = all(each == kinds[0] for each in kinds) and len(set(kinds[0])) == len(kinds[0])
        if is_whole and is_regular and all(table.is_planar == is_planar for table in tables):
            return [
                _Block(Columns.whole(*(found[3] for found in same)), same[0][2]) for same in zip(*scales, strict=True)
            ]
    return []


def _from_blocks(
    request: LayoutRequest, blocks: list[_Block], prototypes: Prototypes | None, grids: tuple[Grid, ...], where: str
) -> Head | None:
    if request.box_format == "end2end" or not blocks:
        return None
    is_by_scale = len(blocks[0].columns.tables) > 1
    left = _unfused_distances(request, blocks) if is_by_scale else list(blocks)
    # Four columns for each scale are distances in YOLO26, but mean other things in other detectors.
    box_widths = ([_DISTANCES] if grids else []) + ([4] if not is_by_scale or request.task else [])
    boxes = _take(left, "box", box_widths[::-1] if not is_by_scale else box_widths)
    coefficients = _take(left, "coef", [prototypes.table.width]) if prototypes else None
    keypoint_width, keypoint_values = _keypoint_columns(request)
    keypoints = _take(left, "point", [keypoint_width]) if len(left) > 1 else None
    classes = _take_class_ids(left)
    if boxes is None or len(left) != 1 or (prototypes and not coefficients):
        return None
    scores = left[0]
    has_distances = is_by_scale or boxes.width == _DISTANCES
    last_op = request.clues.graph.columns(scores.output.tensor.index, scores.columns.tables[0].width)[-1][1]
    is_bounded = last_op == "LOGISTIC" or scores.output.holds_probabilities
    return Head(
        f"a YOLO head {where}",
        request.clues.image,
        boxes.columns,
        "distances" if has_distances else "either",
        scores.columns,
        classes=classes.columns if classes else None,
        has_logits=not is_bounded and (has_distances or last_op in _LINEAR_OPS),
        grids=grids,
        coefficients=coefficients.columns if coefficients else None,
        prototypes=prototypes,
        keypoints=keypoints.columns if keypoints else None,
        keypoint_values=keypoint_values,
    )


def _unfused_distances(request: LayoutRequest, blocks: list[_Block]) -> list[_Block]:
    """Each scale may hold its distances and its class logits in one tensor."""
    if any(block.width in (4, _DISTANCES) for block in blocks):
        return list(blocks)
    widest = max(blocks, key=lambda block: block.width)
    classes = widest.width - _DISTANCES
    joined = [width for width, _ in request.clues.graph.columns(widest.output.tensor.index, widest.width)]
    if classes < 1 or not (joined == [_DISTANCES, classes] or classes == (request.label_count or _COCO_CLASSES)):
        return []
    parts = (widest.columns.part(0, _DISTANCES), widest.columns.part(_DISTANCES, classes))
    return [*(replace(widest, columns=part) for part in parts), *(block for block in blocks if block is not widest)]


def _take(blocks: list[_Block], name: str, widths: Sequence[int]) -> _Block | None:
    """Removes the one block of such a width. Between two of them, the name or a sigmoid on the other decides."""
    for width in widths:
        fitting = [each for each in blocks if each.width == width]
        named = [each for each in fitting if each.output.is_named(name)]
        for found in (fitting, named, [each for each in fitting if not each.output.holds_probabilities]):
            if len(found) == 1:
                blocks.remove(found[0])
                return found[0]
    return None


def _take_class_ids(blocks: list[_Block]) -> _Block | None:
    """Some exporters, such as Qualcomm's, give only the best class and its score."""
    if [each.width for each in blocks] == [1, 1]:
        found = [each for each in blocks if each.output.holds_ids]
        found = found or [each for each in blocks if each.output.is_named("class", "label", "categor")]
        if len(found) == 1:
            blocks.remove(found[0])
            return found[0]
    return None


def _keypoint_columns(request: LayoutRequest) -> tuple[int, int]:
    """How many columns keypoints would take, and how many values each has."""
    points, values = request.clues.declared.keypoint_shape or (_COCO_KEYPOINT_COLUMNS // 3, 3)
    return points * values, values


def _fused(request: LayoutRequest, block: _Block, prototypes: Prototypes | None, has_objectness: bool) -> Head | None:
    """The columns are a box, YOLOv5's objectness, the classes, and then mask coefficients or keypoints."""
    clues, columns = request.clues, block.columns
    if request.box_format == "end2end":
        return None
    pieces = _pieces_after_box(clues, block)
    keypoint_width, keypoint_values = (0, 3) if prototypes else _fused_keypoints(request, block, pieces)
    extra = prototypes.table.width if prototypes else keypoint_width
    scores = block.width - 4 - extra
    if request.box_format:
        has_objectness = request.box_format == "yolov5"
    elif request.task and request.label_count in (scores, scores - 1):
        has_objectness = request.label_count < scores
    elif not has_objectness and not _only_classes(request, scores, pieces, extra):
        return None
    if scores - has_objectness < 1:
        return None
    last = columns.part(block.width - extra, extra)
    return Head(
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


def _pieces_after_box(clues: Clues, block: _Block) -> list[tuple[int, str]]:
    """The width and last op of what the graph joins to the box. Empty when it does not show that."""
    pieces = clues.graph.columns(block.output.tensor.index, block.width)
    ends = list(accumulate(width for width, _ in pieces))
    return pieces[ends.index(4) + 1 :] if 4 in ends else []


def _fused_keypoints(request: LayoutRequest, block: _Block, pieces: list[tuple[int, str]]) -> tuple[int, int]:
    width, values = _keypoint_columns(request)
    if request.clues.declared.keypoint_shape:
        return width, values
    if len(pieces) == 2 and pieces[0][1] == "LOGISTIC" and pieces[1][1] != "LOGISTIC" and pieces[1][0] % 3 == 0:
        return pieces[1][0], 3
    is_usual = block.width == 5 + width and len(pieces) != 1 and request.label_count <= 1 and request.task != "detect"
    return (width if is_usual or request.task == "pose" else 0), values


def _only_classes(request: LayoutRequest, scores: int, pieces: list[tuple[int, str]], extra: int) -> bool:
    """YOLOX and YOLOv6 put an objectness before the classes, and rotated boxes have an angle after them."""
    if pieces:
        return pieces[0][0] == scores and len(pieces) == 1 + bool(extra)
    return scores != (request.label_count or _COCO_CLASSES) + 1


def _is_list(request: LayoutRequest, rows: int) -> bool:
    clues = request.clues
    if request.box_format:
        return request.box_format == "end2end"
    is_evident = request.task or rows == _USUAL_LIST or clues.graph.op_names & _LISTING_OPS
    return clues.declared.is_end_to_end or (rows <= _LONGEST_LIST and bool(is_evident))


def _end_to_end(request: LayoutRequest, blocks: list[_Block], prototypes: Prototypes | None) -> Head | None:
    """The columns are a box's corners, its score, its class, and then mask coefficients or keypoints."""
    if len(blocks) > 1:
        split = _from_blocks(replace(request, box_format=None), blocks, prototypes, (), "that lists its objects")
        return replace(split, box_form="corners", is_suppressed=True) if split and split.classes else None
    columns = blocks[0].columns
    keypoint_width, keypoint_values = _keypoint_columns(request)
    extra = columns.part(6, columns.width - 6)
    is_pose = not prototypes and extra.width == keypoint_width
    is_explained = extra.width == (prototypes.table.width if prototypes else keypoint_width if is_pose else 0)
    if extra.width < 0 or not (is_explained or (request.box_format and not prototypes)):
        return None
    return Head(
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
