"""Seeded inputs.

Trained models answer white noise with much the same output every time. They do respond to shapes and gradients, so
each input is a coarse random field, with a little fine noise on top so that misplaced elements show.
"""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hil.inputs.arrays import Array, numpy_type, to_input
from hil.inputs.domains import ValueDomain
from hil.inputs.tensor_specs import TensorSpec
from hil.protocol.files import Blob, InputTensor, Sample

# What a float input is taken to span in each round of the search, when the file does not say.
GUESSED_SPANS = ((-1, 1), (0, 1), (-1, 1), (0, 255))
_CELLS = (2, 3, 4, 6, 8, 12, 16, 32)
_CHANNELS = 4  # an axis this short is not a direction in space or time
_FINE_NOISE = 0.04


class InputCandidate(NamedTuple):
    round: int
    number: int


@dataclass(frozen=True)
class PatternGenerator:
    specs: list[TensorSpec]
    domains: list[ValueDomain]
    seed: int

    def sample(self, candidate: InputCandidate) -> Sample:
        return tuple(self.tensor(spec, candidate) for spec in self.specs)

    def tensor(self, spec: TensorSpec, candidate: InputCandidate) -> InputTensor:
        random = np.random.default_rng([self.seed, *candidate, spec.position])
        domain = self.domains[spec.position]
        if domain.guessed:
            low, high = GUESSED_SPANS[candidate.round]
            domain = replace(domain, low=low, high=high)
        if domain.whole:
            values = random.integers(int(domain.low), int(domain.high), spec.shape, endpoint=True)
        else:
            values = _signal(random, spec.shape, domain, bold=candidate.round == 0)
            if numpy_type(spec.dtype).kind in "iu":
                values = np.clip(np.rint(values.astype(np.float64)), domain.low, domain.high)
        return to_input(np.asarray(values), spec.dtype, f"random {self.seed}.{candidate.round}.{candidate.number}")


def is_generated(blob: Blob) -> bool:
    """It is known by its name, which stays with it in the cache and when it is adapted to a compiled model."""
    return blob.origin is None and re.fullmatch(r"random \d+\.\d+\.\d+", blob.name) is not None


def _signal(random: np.random.Generator, shape: tuple[int, ...], domain: ValueDomain, bold: bool) -> Array:
    """A bold signal spans the whole domain. The others may be faint or sparse, for models that saturate."""
    level = _field(random, shape)
    if not bold and random.random() < 0.3:
        level = level**4
    level = level * (1 - _FINE_NOISE) + random.random(shape, np.float32) * _FINE_NOISE
    contrast = 1.0 if bold else (1.0, 1.0, 0.5, 0.25, 0.1)[random.integers(5)]
    around_zero = domain.low < domain.zero < domain.high and random.random() < 0.5
    centre = domain.zero if around_zero else random.uniform(domain.low, domain.high)
    low, high = centre + (domain.low - centre) * contrast, centre + (domain.high - centre) * contrast
    return np.asarray(low + level * (high - low))


def _field(random: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Values from 0 to 1 on a coarse grid, stretched to the shape as blocks or as slopes."""
    cells = _CELLS[random.integers(len(_CELLS))]
    grid = [size if size <= _CHANNELS else min(size, max(2, cells + int(random.integers(-1, 2)))) for size in shape]
    if sum(size > _CHANNELS for size in shape) < 2:  # a vector of features has no neighbours
        grid = list(shape)
    field, smooth = random.random(grid, np.float32), random.random() < 0.5
    for axis in reversed(range(len(shape))):
        if grid[axis] < shape[axis]:
            field = _stretch(field, axis, shape[axis], smooth)
    return np.asarray(field)


def _stretch(field: Array, axis: int, size: int, smooth: bool) -> Array:
    cells = field.shape[axis]
    if not smooth:
        return np.asarray(field.take(np.arange(size) * cells // size, axis))
    position = np.arange(size, dtype=np.float32) * np.float32((cells - 1) / size)
    before = position.astype(np.intp)
    weight = (position % 1).reshape(-1, *[1] * (field.ndim - axis - 1))
    return np.asarray(field.take(before, axis) * (1 - weight) + field.take(before + 1, axis) * weight)
