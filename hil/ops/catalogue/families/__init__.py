"""A builder for each family of ops. It adds one node that reads `x` to a sketch, and gives the node's outputs."""

from collections.abc import Callable

from hil.ops.catalogue.families import elementwise, indexing, layout, reductions, windows
from hil.ops.catalogue.rows import ProbeSettings
from hil.ops.catalogue.sketch import Sketch
from hil.surgery.graph import DraftTensor

FAMILIES: dict[str, Callable[[Sketch, str, DraftTensor, ProbeSettings], list[DraftTensor]]] = {
    builder.__name__: builder
    for module in (elementwise, indexing, layout, reductions, windows)
    for builder in module.BUILDERS
}
