"""Ops that run along an axis."""

from hil.ops.catalogue.families.common import tensor_type
from hil.ops.catalogue.rows import ProbeSettings
from hil.ops.catalogue.sketch import Sketch
from hil.surgery.graph import DraftTensor


def reduction(sketch: Sketch, op: str, x: DraftTensor, row: ProbeSettings) -> list[DraftTensor]:
    return sketch.apply(op, row, [x, sketch.constant(row["axes"])], keepDims=row.get("keep_dims", False))


def position(sketch: Sketch, op: str, x: DraftTensor, row: ProbeSettings) -> list[DraftTensor]:
    dtype = row.get("to", "int32")
    return sketch.apply(op, row, [x, sketch.constant(row["axis"])], [dtype], outputType=tensor_type(dtype))


def top(sketch: Sketch, op: str, x: DraftTensor, row: ProbeSettings) -> list[DraftTensor]:
    return sketch.apply(op, row, [x, sketch.constant(row["largest"])], [x.dtype, "int32"])


def running_sum(sketch: Sketch, op: str, x: DraftTensor, row: ProbeSettings) -> list[DraftTensor]:
    fields = {key: row.get(key, False) for key in ("exclusive", "reverse")}
    return sketch.apply(op, row, [x, sketch.constant(row["axis"])], **fields)


BUILDERS = (reduction, position, top, running_sum)
