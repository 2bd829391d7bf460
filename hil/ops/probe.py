"""One op, or a short pattern of ops, with the inputs that test it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from hil.inputs.arrays import Array
from hil.surgery.graph import DraftGraph


class BuiltProbe(NamedTuple):
    graph: DraftGraph
    inputs: tuple[Array, ...]  # One for each input of the graph, in its own type.


@dataclass(frozen=True)
class OpProbe:
    """The first three fields name it, in every release, so that two tables can be compared."""

    op: str  # A builtin's name. A pattern joins those of its nodes with +, as in CONV_2D+ADD.
    dtype: str  # The type of its data: float32, int8, uint8, int16, int32 or bool.
    description: str
    build: Callable[[], BuiltProbe] = field(compare=False, repr=False)  # It gives the same bytes each time.

    @property
    def name(self) -> tuple[str, str, str]:
        return self.op, self.dtype, self.description
