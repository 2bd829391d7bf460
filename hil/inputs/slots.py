"""A model's inputs or outputs, as users name and fill them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from hil.errors import UsageError
from hil.inputs.arrays import Array, integer_range, numpy_type, quantise
from hil.inputs.config import EVERY_INPUT
from hil.model import Model, Tensor
from hil.text import did_you_mean, printable

T = TypeVar("T")


@dataclass(frozen=True)
class Slot:
    position: int
    names: tuple[str, ...]  # the job's name for it first, then any other that the file gives it
    tensor: Tensor
    shape: tuple[int, ...]  # to use when nothing else settles the free dimensions
    signature: tuple[int, ...]  # -1 marks a free dimension

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def dtype(self) -> str:
        return self.tensor.dtype

    @property
    def quantisation(self) -> tuple[float, int]:
        return quantisation(self.tensor)

    def __str__(self) -> str:
        return f"'{printable(self.name)}' ({self.dtype}{list(self.signature)})"

    def allows(self, shape: Sequence[int]) -> bool:
        return len(shape) == len(self.signature) and all(
            wanted in (-1, size) for size, wanted in zip(shape, self.signature, strict=True)
        )


def quantisation(tensor: Tensor) -> tuple[float, int]:
    """Scale and zero point. The scale is 0 unless one scale covers the whole of an integer tensor."""
    if "int" not in tensor.dtype or len(tensor.scales) != 1 or not 0 < tensor.scales[0] < math.inf:
        return 0.0, 0
    return tensor.scales[0], tensor.zero_points[0] if tensor.zero_points else 0


def input_slots(model: Model, signature: str | None, shapes: Mapping[Any, tuple[int, ...]] | None = None) -> list[Slot]:
    entry = model.entry(signature)
    aliases = [each.inputs for each in model.signatures if each.subgraph == entry.subgraph]
    slots = _slots(entry.input_names, entry.inputs, aliases)
    for position, shape in by_position(shapes or {}, slots, "inputs.shapes").items():
        if not slots[position].allows(shape):
            raise UsageError(
                f"inputs.shapes: {list(shape)} does not fit {slots[position]}. Only its -1 dimensions can change."
            )
        slots[position] = replace(slots[position], shape=shape, signature=shape)
    return slots


def output_slots(model: Model, signature: str | None) -> list[Slot]:
    entry = model.entry(signature)
    aliases = [each.outputs for each in model.signatures if each.subgraph == entry.subgraph]
    return _slots(entry.output_names, entry.outputs, aliases)


def _slots(names: Sequence[str], tensors: Sequence[Tensor], aliases: Sequence[Mapping[str, Tensor]]) -> list[Slot]:
    slots = []
    for position, (name, tensor) in enumerate(zip(names, tensors, strict=True)):
        others = [alias for named in aliases for alias, each in named.items() if each.index == tensor.index]
        shape = tuple(1 if size < 0 else size for size in tensor.shape)
        slots.append(Slot(position, (name, tensor.name, *others), tensor, shape, tensor.shape_signature))
    return slots


def find_slot(key: str | int, slots: Sequence[Slot]) -> Slot | None:
    """By name, or else by position."""
    named = [slot for slot in slots if key == slot.name] or [slot for slot in slots if key in slot.names]
    return next(iter(named or [slot for slot in slots if str(key) == str(slot.position)]), None)


def by_position(given: Mapping[Any, T], slots: Sequence[Slot], where: str) -> dict[int, T]:
    found: dict[int, T] = {}
    for key, value in given.items():
        if key == EVERY_INPUT:
            continue
        slot = find_slot(key, slots)
        if slot is None:
            hint = did_you_mean(str(key), [name for each in slots for name in each.names if name])
            raise UsageError(printable(f"{where}: the model has no '{key}'. {hint} A position from 0 works too."))
        if slot.position in found:
            raise UsageError(f"{where}: {slot} is named twice. Keep one of the entries.")
        found[slot.position] = value
    return dict.fromkeys(range(len(slots)), given[EVERY_INPUT]) | found if EVERY_INPUT in given else found


def pair_by_name(wanted: Sequence[str], offered: Sequence[str]) -> list[int | None]:
    """For each wanted name, the position of its partner: the one with that name, or else the next one left over."""
    unique = [name for name in wanted if name and wanted.count(name) == 1 and offered.count(name) == 1]
    left_over = iter([position for position, name in enumerate(offered) if name not in unique])
    return [offered.index(name) if name in unique else next(left_over, None) for name in wanted]


def fit_shape(array: Array, slot: Slot, where: str) -> Array:
    """Dimensions of 1, such as the batch, may be left out. Nothing is ever transposed or reshaped beyond that."""
    for shape in (array.shape, (1, *array.shape)):
        if slot.allows(shape):
            return array.reshape(shape)
    if array.squeeze().shape == tuple(size for size in slot.shape if size != 1):
        return array.reshape(slot.shape)
    reordered = (
        array.ndim > 2 and sorted(array.shape[-3:]) == sorted(slot.shape[-3:]) and array.shape[-3:] != slot.shape[-3:]
    )
    fix = (
        "Its axes are in another order (NCHW for NHWC?): transpose it." if reordered else "Give an array of that shape."
    )
    raise UsageError(f"{where}: shape {list(array.shape)} does not fit {slot}. {fix}")


def fit_type(array: Array, slot: Slot, where: str) -> Array:
    """Floats are real values, so they are quantised for a quantised input. Integers are stored as they are."""
    held_as, kind = numpy_type(slot.dtype), array.dtype.kind
    if array.dtype == held_as and slot.dtype == held_as.name:
        return array
    if slot.dtype == "string" and kind in "SUO" and all(isinstance(item, str | bytes) for item in array.flat):
        return array
    if slot.dtype == "string" or kind not in ("biufc" if held_as.kind == "c" else "biuf"):
        raise UsageError(f"{where}: {array.dtype} values do not fit {slot}. Convert them first.")
    if held_as.kind in "fc":
        return array.astype(held_as)
    if kind == "f" and not np.isfinite(array).all():
        raise UsageError(f"{where}: NaN and infinity do not fit {slot}. Replace them.")
    if kind == "f" and slot.quantisation[0]:
        return quantise(array.astype(np.float64), slot.dtype, *slot.quantisation)
    low, high = (0, 1) if slot.dtype == "bool" else integer_range(slot.dtype)
    if array.size and not (low <= array.min().item() <= array.max().item() <= high and (array % 1 == 0).all()):
        fix = "Give floats to have them quantised." if slot.quantisation[0] and kind != "f" else "Convert them first."
        raise UsageError(
            f"{where}: values from {array.min()} to {array.max()} do not fit {slot}, "
            f"which holds whole numbers from {low} to {high}. {fix}"
        )
    return array.astype(held_as)
