"""Ops whose result has the shape of their operands."""

from hil.ops.catalogue.families.common import activation, second_operand, tensor_type
from hil.ops.catalogue.rows import ProbeSettings
from hil.ops.catalogue.sketch import Sketch
from hil.surgery.graph import DraftTensor

# These settings go into an op's options as they are.
_OPTIONS = ("alpha", "approximate", "beta", "radius", "bias")


def unary(sketch: Sketch, op: str, x: DraftTensor, row: ProbeSettings) -> list[DraftTensor]:
    return sketch.apply(op, row, [x], **{key: row[key] for key in _OPTIONS if key in row})


def binary(sketch: Sketch, op: str, x: DraftTensor, row: ProbeSettings) -> list[DraftTensor]:
    inputs = [x, second_operand(sketch, x, row)]
    fields = activation(row) if "activation" in row else {}
    if op in ("ADD", "SUB"):
        fields["potScaleInt16"] = False
    types = ["bool"] if row.get("compares") else []
    return sketch.apply(op, row, inputs[::-1] if row.get("swapped") else inputs, types, **fields)


def sum_of_many(sketch: Sketch, op: str, x: DraftTensor, row: ProbeSettings) -> list[DraftTensor]:
    return sketch.apply(op, row, [x, *(second_operand(sketch, x, row) for _ in range(row["count"] - 1))])


def select(sketch: Sketch, op: str, x: DraftTensor, row: ProbeSettings) -> list[DraftTensor]:
    if "condition_reads" in row:
        condition = sketch.results[row["condition_reads"]]
    else:
        condition = sketch.input(sketch.random.uniform(size=tuple(row.get("condition_shape", x.shape))) < 0.5)
    return sketch.apply(op, row, [condition, x, second_operand(sketch, x, row)])


def cast(sketch: Sketch, op: str, x: DraftTensor, row: ProbeSettings) -> list[DraftTensor]:
    return sketch.apply(op, row, [x], [row["to"]], inDataType=tensor_type(x.dtype), outDataType=tensor_type(row["to"]))


def requantise(sketch: Sketch, op: str, x: DraftTensor, row: ProbeSettings) -> list[DraftTensor]:
    """In a sketch, which is all float, it changes nothing."""
    if "float16_constant" in row:
        x = sketch.constant(sketch.draw(row["float16_constant"], row), "float16")
    (y,) = sketch.apply(op, row, [x], results=[sketch.values[x].astype("float32")])
    sketch.fixed_types.update({tensor: row[key] for tensor, key in ((x, "from"), (y, "to")) if key in row})
    return [y]


BUILDERS = (unary, binary, sum_of_many, select, cast, requantise)
