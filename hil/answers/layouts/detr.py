"""Ultralytics' RT-DETR, whose rows look like those of an end-to-end YOLO but begin with a centre and a size."""

from hil.answers.declared import RT_DETR
from hil.answers.layouts.request import LayoutRequest
from hil.answers.layouts.yolo_head import AnchorTable, Columns, YoloHead
from hil.answers.task import Layout

_LISTED = 6  # The columns are a box, a score and a class.


def rt_detr(request: LayoutRequest) -> Layout | None:
    clues = request.clues
    if clues.declared.head != RT_DETR or request.box_format or [len(each.shape) for each in clues.outputs] != [3]:
        return None
    output = clues.outputs[0]
    width = output.shape[2]
    # Older exports have a score for each class, so with two classes only the graph tells them from a list.
    is_listed = width == _LISTED and clues.graph.columns(output.tensor.index, width)[-1] != (2, "LOGISTIC")
    if not is_listed and width != 4 + max(len(clues.declared.labels), 1):
        return None
    columns = Columns.whole(AnchorTable(output.position, width, is_planar=False))
    return YoloHead(
        "an RT-DETR head",
        clues.image,
        columns.part(0, 4),
        "centres",
        columns.part(4, 1 if is_listed else width - 4),
        classes=columns.part(5, 1) if is_listed else None,
        is_suppressed=True,
    ).layout()
