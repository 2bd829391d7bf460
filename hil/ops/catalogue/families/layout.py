"""Ops that move, repeat or resample values."""

from ai_edge_litert import schema_py_generated as schema

from hil.ops.catalogue.families.common import second_operand
from hil.ops.catalogue.rows import ProbeSettings
from hil.ops.catalogue.sketch import Sketch
from hil.surgery.graph import DraftTensor


def rearrange(sketch: Sketch, op: str, x: DraftTensor, row: ProbeSettings) -> list[DraftTensor]:
    """The op's entry names the settings that become its constant operands."""
    return sketch.apply(op, row, [x, *(sketch.constant(row[key]) for key in row["operands"])])


def squeeze(sketch: Sketch, op: str, x: DraftTensor, row: ProbeSettings) -> list[DraftTensor]:
    return sketch.apply(op, row, [x], squeezeDims=row["axes"])


def blocks(sketch: Sketch, op: str, x: DraftTensor, row: ProbeSettings) -> list[DraftTensor]:
    return sketch.apply(op, row, [x], blockSize=row["block"])


def pad(sketch: Sketch, op: str, x: DraftTensor, row: ProbeSettings) -> list[DraftTensor]:
    inputs = [x, sketch.constant(row["pads"])]
    if op == "PADV2":
        inputs.append(sketch.constant(row["fill"], x.dtype))
    fields = {"mode": getattr(schema.MirrorPadMode, row["mode"])} if op == "MIRROR_PAD" else {}
    return sketch.apply(op, row, inputs, **fields)


def resize(sketch: Sketch, op: str, x: DraftTensor, row: ProbeSettings) -> list[DraftTensor]:
    fields = {"alignCorners": row.get("align_corners", False), "halfPixelCenters": row.get("half_pixel", False)}
    return sketch.apply(op, row, [x, sketch.constant(row["to_shape"])], **fields)


def join(sketch: Sketch, op: str, x: DraftTensor, row: ProbeSettings) -> list[DraftTensor]:
    inputs = [x, *(second_operand(sketch, x, row) for _ in range(row.get("count", 2) - 1))]
    fields: ProbeSettings = {"valuesCount": len(inputs)} if op == "PACK" else {}
    return sketch.apply(op, row, inputs[::-1] if row.get("swapped") else inputs, axis=row["axis"], **fields)


def split(sketch: Sketch, op: str, x: DraftTensor, row: ProbeSettings) -> list[DraftTensor]:
    if op == "UNPACK":
        count = x.shape[row["axis"]]
        return sketch.apply(op, row, [x], [x.dtype] * count, num=count, axis=row["axis"])
    axis = sketch.constant(row["axis"])
    count = row["parts"] if op == "SPLIT" else len(row["sizes"])
    inputs = [axis, x] if op == "SPLIT" else [x, sketch.constant(row["sizes"]), axis]
    return sketch.apply(op, row, inputs, [x.dtype] * count, numSplits=count)


BUILDERS = (rearrange, squeeze, blocks, pad, resize, join, split)
