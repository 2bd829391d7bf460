"""Ops that pick or place values by their positions."""

import numpy as np

from hil.ops.catalogue.families.common import second_operand
from hil.ops.catalogue.rows import ProbeSettings
from hil.ops.catalogue.sketch import Sketch
from hil.surgery.graph import DraftTensor

_MASKS = {
    "begin_mask": "beginMask",
    "end_mask": "endMask",
    "shrink_mask": "shrinkAxisMask",
    "ellipsis_mask": "ellipsisMask",
    "new_axis_mask": "newAxisMask",
}


def strided_slice(sketch: Sketch, op: str, x: DraftTensor, row: ProbeSettings) -> list[DraftTensor]:
    operands = (row["begin"], row["end"], row.get("strides", [1] * len(row["begin"])))
    masks = {field: row.get(key, 0) for key, field in _MASKS.items()}
    return sketch.apply(op, row, [x, *map(sketch.constant, operands)], **masks)


def gather(sketch: Sketch, op: str, x: DraftTensor, row: ProbeSettings) -> list[DraftTensor]:
    indices = _indices(sketch, row, x.shape[row["axis"]])
    return sketch.apply(op, row, [x, indices], axis=row["axis"], batchDims=row.get("batch_dims", 0))


def gather_nd(sketch: Sketch, op: str, x: DraftTensor, row: ProbeSettings) -> list[DraftTensor]:
    return sketch.apply(op, row, [x, _indices(sketch, row, x.shape[: row["indices"][-1]])])


def lookup(sketch: Sketch, op: str, x: DraftTensor, row: ProbeSettings) -> list[DraftTensor]:
    return sketch.apply(op, row, [_indices(sketch, row, x.shape[0]), x])


def scatter(sketch: Sketch, op: str, x: DraftTensor, row: ProbeSettings) -> list[DraftTensor]:
    """No place is written twice, since the order of two writes is not defined."""
    places = sketch.random.permutation(row["to_shape"][0])[: x.shape[0], None]
    return sketch.apply(op, row, [sketch.constant(places), x, sketch.constant(row["to_shape"])])


def update(sketch: Sketch, op: str, x: DraftTensor, row: ProbeSettings) -> list[DraftTensor]:
    return sketch.apply(op, row, [x, second_operand(sketch, x, row), sketch.constant(row["begin"])])


def one_hot(sketch: Sketch, op: str, x: DraftTensor, row: ProbeSettings) -> list[DraftTensor]:
    inputs = [x, sketch.constant(row["units"]), sketch.constant(1, "float32"), sketch.constant(0, "float32")]
    return sketch.apply(op, row, inputs, ["float32"], axis=row["axis"])


def _indices(sketch: Sketch, row: ProbeSettings, limits: int | tuple[int, ...]) -> DraftTensor:
    values = np.asarray(sketch.random.uniform(0, limits, tuple(row["indices"])), row.get("index_type", "int32"))
    return sketch.operand(values, not row.get("computed_indices"))


BUILDERS = (strided_slice, gather, gather_nd, lookup, scatter, update, one_hot)
