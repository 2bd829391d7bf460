"""Turn a row of the catalogue into a graph and its inputs."""

from functools import cache

from hil.ops.catalogue.families import FAMILIES
from hil.ops.catalogue.quantising import QUANTISED, in_type
from hil.ops.catalogue.rows import CatalogueRow, builtins
from hil.ops.catalogue.sketch import Sketch
from hil.ops.probe import BuiltProbe


def build(row: CatalogueRow, dtype: str) -> BuiltProbe:
    # CAST takes its integers as they are, with no scale.
    has_float_twin = dtype in QUANTISED and row.op != "CAST"
    return in_type(_sketch(row, "float32" if has_float_twin else dtype), dtype)


@cache
def _sketch(row: CatalogueRow, dtype: str) -> Sketch:
    """A row's float and quantised probes share it, so their results differ by the type alone."""
    sketch = Sketch(f"{row.op} {row.description}", row.settings.get("cast_from", dtype))
    names = row.op.split("+")
    first = {**builtins()[names[0]].defaults, **row.settings}
    shape = first.get("shape") or [first.get("batch", 1), *first["map"], first["channels"][0]]
    sketch.results.append(sketch.input(sketch.draw(shape, first)))
    steps = row.settings.get("steps", [row.settings])
    for number, (name, step) in enumerate(zip(names, steps, strict=True), 1):
        builtin = builtins()[name]
        source = sketch.results[step.get("reads", -1)]
        outputs = FAMILIES[builtin.family](sketch, name, source, {**builtin.defaults, **step})
        sketch.results.append(outputs[0])
        if step.get("also_output") or number == len(names):
            sketch.graph.outputs += outputs
    return sketch
