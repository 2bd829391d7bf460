"""What several families need."""

from collections.abc import Sequence
from typing import Any

from ai_edge_litert import schema_py_generated as schema

from hil.ops.catalogue.rows import ProbeSettings
from hil.ops.catalogue.sketch import Sketch
from hil.surgery.graph import DraftTensor


def activation(row: ProbeSettings) -> dict[str, Any]:
    return {"fusedActivationFunction": getattr(schema.ActivationFunctionType, row.get("activation", "NONE"))}


def second_operand(
    sketch: Sketch, x: DraftTensor, row: ProbeSettings, shape: Sequence[int] | None = None
) -> DraftTensor:
    """It is a new input, a constant, `x` itself, or in a pattern the result of an earlier step."""
    if "second_reads" in row:
        return sketch.results[int(row["second_reads"])]
    if row.get("second") == "itself":
        return x
    values = sketch.draw(row.get("second_shape", x.shape if shape is None else shape), row, "second_")
    return sketch.operand(values, row.get("second") == "constant")


def tensor_type(dtype: str) -> int:
    return int(getattr(schema.TensorType, dtype.upper()))
