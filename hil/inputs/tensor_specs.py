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
_REAL_KINDS = "biuf"  # These are numpy's codes for bool, signed, unsigned and float.


@dataclass(frozen=True)
class TensorSpec:
    position: int
    names: tuple[str, ...]  # The name that a job uses comes first, then any other that the file gives it.
    tensor: Tensor
    shape: tuple[int, ...]  # Dynamic dimensions have the sizes to use unless the user's data gives others.
    signature: tuple[int, ...]  # -1 marks a dynamic dimension.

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
    """Return the scale and zero point. The scale is 0 unless one scale covers the whole of an integer tensor."""
    if "int" not in tensor.dtype or len(tensor.scales) != 1 or not 0 < tensor.scales[0] < math.inf:
        return 0.0, 0
    return tensor.scales[0], tensor.zero_points[0] if tensor.zero_points else 0


def input_specs(
    model: Model, signature: str | None, shapes: Mapping[Any, tuple[int, ...]] | None = None
) -> list[TensorSpec]:
    entry = model.entry(signature)
    aliases = [each.inputs for each in model.signatures if each.subgraph == entry.subgraph]
    specs = _specs(entry.input_names, entry.inputs, aliases)
    for position, shape in by_position(shapes or {}, specs, "inputs.shapes").items():
        if not specs[position].allows(shape):
            raise UsageError(
                f"inputs.shapes: {list(shape)} does not fit {specs[position]}. Only its -1 dimensions can change."
            )
        specs[position] = replace(specs[position], shape=shape, signature=shape)
    return specs


def output_specs(model: Model, signature: str | None) -> list[TensorSpec]:
    entry = model.entry(signature)
    aliases = [each.outputs for each in model.signatures if each.subgraph == entry.subgraph]
    return _specs(entry.output_names, entry.outputs, aliases)


def _specs(
    names: Sequence[str], tensors: Sequence[Tensor], aliases: Sequence[Mapping[str, Tensor]]
) -> list[TensorSpec]:
    specs = []
    for position, (name, tensor) in enumerate(zip(names, tensors, strict=True)):
        others = [alias for named in aliases for alias, each in named.items() if each.index == tensor.index]
        shape = tuple(1 if size < 0 else size for size in tensor.shape)
        specs.append(TensorSpec(position, (name, tensor.name, *others), tensor, shape, tensor.shape_signature))
    return specs


def find_spec(key: str | int, specs: Sequence[TensorSpec]) -> TensorSpec | None:
    """Find the tensor that a user means by `key`, which is tried as a name and then as a position."""
    named = [spec for spec in specs if key == spec.name] or [spec for spec in specs if key in spec.names]
    return next(iter(named or [spec for spec in specs if str(key) == str(spec.position)]), None)


def by_position(given: Mapping[Any, T], specs: Sequence[TensorSpec], where: str) -> dict[int, T]:
    """Turn a user's mapping from tensor names into one from positions. `where` is its key, for error messages."""
    found: dict[int, T] = {}
    for key, value in given.items():
        if key == EVERY_INPUT:
            continue
        spec = find_spec(key, specs)
        if spec is None:
            hint = did_you_mean(str(key), [name for each in specs for name in each.names if name])
            raise UsageError(printable(f"{where}: the model has no '{key}'. {hint} A position from 0 works too."))
        if spec.position in found:
            raise UsageError(f"{where}: {spec} is named twice. Keep one of the entries.")
        found[spec.position] = value
    return dict.fromkeys(range(len(specs)), given[EVERY_INPUT]) | found if EVERY_INPUT in given else found


def pair_by_name(wanted: Sequence[str], offered: Sequence[str]) -> list[int | None]:
    """For each wanted name, the position of its partner: the one with that name, or else the next one left over."""
    unique = [name for name in wanted if name and wanted.count(name) == 1 and offered.count(name) == 1]
    left_over = iter([position for position, name in enumerate(offered) if name not in unique])
    return [offered.index(name) if name in unique else next(left_over, None) for name in wanted]


def fit_shape(array: Array, spec: TensorSpec, where: str) -> Array:
    """Dimensions of 1, such as the batch, may be left out. Nothing is ever transposed or reshaped beyond that."""
    for shape in (array.shape, (1, *array.shape)):
        if spec.allows(shape):
            return array.reshape(shape)
    if array.squeeze().shape == tuple(size for size in spec.shape if size != 1):
        return array.reshape(spec.shape)
    reordered = (
        array.ndim > 2 and sorted(array.shape[-3:]) == sorted(spec.shape[-3:]) and array.shape[-3:] != spec.shape[-3:]
    )
    fix = (
        "Its axes are in another order (NCHW for NHWC?): transpose it." if reordered else "Give an array of that shape."
    )
    raise UsageError(f"{where}: shape {list(array.shape)} does not fit {spec}. {fix}")


def fit_type(array: Array, spec: TensorSpec, where: str) -> Array:
    """Convert a user's array to the tensor's type.

    Floats are real values, so they are quantised for a quantised input. Integers are stored as they are.
    """
    held_as, kind = numpy_type(spec.dtype), array.dtype.kind
    if array.dtype == held_as and spec.dtype == held_as.name:
        return array
    if spec.dtype == "string" and _holds_text(array):
        return array
    convertible_kinds = _REAL_KINDS + "c" if held_as.kind == "c" else _REAL_KINDS
    if spec.dtype == "string" or kind not in convertible_kinds:
        raise UsageError(f"{where}: {array.dtype} values do not fit {spec}. Convert them first.")
    if held_as.kind in "fc":
        return array.astype(held_as)
    return _as_integers(array, spec, where)


def _holds_text(array: Array) -> bool:
    return array.dtype.kind in "SUO" and all(isinstance(item, str | bytes) for item in array.flat)


def _as_integers(array: Array, spec: TensorSpec, where: str) -> Array:
    """Quantise floats if the tensor has a scale. Otherwise each value must be a whole number in the tensor's range."""
    scale, zero_point = spec.quantisation
    if array.dtype.kind == "f":
        if not np.isfinite(array).all():
            raise UsageError(f"{where}: NaN and infinity do not fit {spec}. Replace them.")
        if scale:
            return quantise(array.astype(np.float64), spec.dtype, scale, zero_point)
    low, high = (0, 1) if spec.dtype == "bool" else integer_range(spec.dtype)
    if array.size and not (low <= array.min().item() <= array.max().item() <= high and (array % 1 == 0).all()):
        fix = "Give floats to have them quantised." if scale else "Convert them first."
        raise UsageError(
            f"{where}: values from {array.min()} to {array.max()} do not fit {spec}, "
            f"which holds whole numbers from {low} to {high}. {fix}"
        )
    return array.astype(numpy_type(spec.dtype))
