"""What a model does, and how to read its outputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hil.answers.declared import Preprocessing
from hil.answers.kinds import IMPOSSIBLE_CLASS, Answer, TaskName
from hil.inputs.arrays import Array, to_array
from hil.inputs.tensor_specs import pair_by_name
from hil.protocol.files import OutputTensor


class DecodeOptions(NamedTuple):
    """Which objects to decode."""

    min_score: float
    iou: float
    masks: bool


@dataclass(frozen=True)
class Layout:
    """One way in which outputs hold an answer."""

    task: TaskName
    description: str  # as in "a YOLO head"
    outputs: tuple[int, ...]
    decode: Callable[[Sequence[Array], DecodeOptions], Answer] = field(repr=False)
    class_count: int | None = None
    has_background: bool = False  # Class 0 surely is the background, so a list of names may leave it out.


@dataclass(frozen=True)
class Task:
    name: TaskName
    recognised_by: str  # completes "recognised by ..."
    labels: tuple[str, ...] = field(default=(), repr=False)
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    layout: Layout | None = None  # None for `tensor`
    shapes: tuple[tuple[int, ...], ...] = ()  # of all outputs; empty for one whose shape the file leaves open
    output_names: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.name}, recognised by {self.recognised_by}"

    @property
    def outputs(self) -> tuple[int, ...]:
        """The positions of the outputs that the answer explains."""
        return self.layout.outputs if self.layout else ()

    @property
    def class_count(self) -> int | None:
        return self.layout.class_count if self.layout else None

    def label(self, index: int) -> str:
        if index == IMPOSSIBLE_CLASS:
            return "an impossible class"
        return self.labels[index] if 0 <= index < len(self.labels) else f"class {index}"

    def arranged(self, outputs: Sequence[OutputTensor]) -> list[OutputTensor]:
        """The outputs of a file that was compiled from the model, in the model's own order."""
        partners = pair_by_name(self.output_names, [tensor.name for tensor in outputs])
        return [outputs[position] for position in partners if position is not None]

    def fits(self, real: Sequence[Array]) -> bool:
        """Whether the outputs have the shapes that the file states. A batch of several pictures has not."""
        return len(real) == len(self.shapes) and all(self.shapes[at] in ((), real[at].shape) for at in self.outputs)

    def decode(
        self, real: Sequence[Array], min_score: float = 0.25, *, iou: float = 0.45, masks: bool = True
    ) -> Answer:
        """`real` is all outputs of one sample, dequantised. Outputs that do not fit are read as zeros."""
        if self.layout is None:
            raise ValueError("plain tensors hold no answer to decode")
        if not self.fits(real):
            real = [np.zeros(shape or 0, np.float32) for shape in self.shapes]
        with np.errstate(all="ignore"):
            return self.layout.decode(real, DecodeOptions(min_score, iou, masks))


def real_outputs(outputs: Sequence[OutputTensor]) -> list[Array]:
    """One sample's outputs, for `Task.decode`. Raises ValueError when a tensor's data does not fill its shape."""
    return [_dequantised(to_array(tensor), tensor) for tensor in outputs]


def _dequantised(stored: Array, tensor: OutputTensor) -> Array:
    if not tensor.scale or stored.dtype.kind not in "iu":
        return stored
    values = stored.astype(np.float32)
    values -= tensor.zero_point
    values *= tensor.scale
    return values
