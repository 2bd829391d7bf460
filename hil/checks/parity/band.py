"""Holds one measure to the model's noise band. docs/parity.md has the method, and the rates that it gives."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hil.checks.parity.gauge import Errors
from hil.checks.parity.reading import load
from hil.inputs.arrays import Array


class Allowance(NamedTuple):
    margin: float  # A set may lie this many times as far from the reference as the noise does.
    floor: float = 0.0  # Every sample may lie this far off, even where the noise runs saw nothing.
    once: float = 0.0  # One sample of a set may have this much more error.
    wreck: float = math.inf  # This much beyond a sample's own noise fails, however noisy the other samples are.
    is_for_answers: bool = False


@dataclass(frozen=True)
class Held:
    distance: float
    noise: float
    limit: float
    over_noise: float  # Above 1, the distance is more than the noise explains.
    sample_loads: Sequence[float]  # each sample's error over the limit for that sample alone
    slice: int = 0  # which slice of a tensor all this is about

    @property
    def set_load(self) -> float:
        return load(self.distance, self.limit)

    @property
    def load(self) -> float:
        return max(self.set_load, *self.sample_loads)


def hold(found: Sequence[Errors | None], noise: Mapping[int, Sequence[Errors]], allowed: Allowance) -> Held:
    """`found` has an entry for each sample. `noise` has each noise run's, for the samples that it was measured on."""
    size = max(np.size(each.error) for each in found if each)
    errors, weights = _stacked([each or Errors(np.zeros(size), 0) for each in found])
    of_runs, own = np.zeros((1, size)), np.zeros_like(errors)
    if noise:
        by_run = [_stacked(run) for run in zip(*noise.values(), strict=True)]
        of_runs = np.array([run.sum(axis=0) / max(weight.sum(), allowed.once, 1e-9) for run, weight in by_run])
        own[list(noise)] = np.max([run for run, _ in by_run], axis=0)
    band, largest, total = of_runs.max(axis=0), own.max(axis=0), max(weights.sum(), 1e-9)
    # The noise runs may have missed a jump, so the largest that they saw may come once more.
    if allowed.is_for_answers:
        # Harm begins at about twice the typical noise, which leaves no room to stack one worst case on another.
        level, jumps = of_runs.mean(axis=0), largest * len(found) / max(len(noise), 1)
        limit = np.hypot(allowed.margin * (level * total + jumps), allowed.floor * total) + allowed.once
    else:
        level, limit = band, allowed.margin * (band * total + largest) + allowed.floor * total + allowed.once
    # The worst of many samples strays further than their mean.
    usual = np.maximum(own, band * weights[:, None]) + largest / 6
    slack = allowed.floor * weights[:, None] + allowed.once
    sample_limits = 2 * (allowed.margin * usual + slack)
    # Faint objects come and go in a sample that holds little, so here none weighs less than the set's mean.
    wreck = allowed.wreck * np.maximum(weights[:, None], total / len(found))
    sample_limits = np.minimum(sample_limits, allowed.margin * own + wreck + slack)
    sample_loads, set_loads = _loads(errors, sample_limits), _loads(errors.sum(axis=0), limit)
    worst = int(np.maximum(set_loads, sample_loads.max(axis=0)).argmax())
    distance, highest = (float(each[worst] / total) for each in (errors.sum(axis=0), limit))
    explained = band * total + (largest + allowed.floor * total + allowed.once) / 2
    over_noise = float(_loads(errors.sum(axis=0), explained).max())
    return Held(distance, float(level[worst]), highest, over_noise, sample_loads[:, worst].tolist(), worst)


def _stacked(column: Sequence[Errors]) -> tuple[Array, Array]:
    """The errors as [samples, slices], and the weights."""
    errors, weights = zip(*column, strict=True)
    return np.array([np.ravel(error) for error in errors], float), np.array(weights, float)


def _loads(errors: Array, limits: Array) -> Array:
    return np.asarray(errors / np.maximum(limits, errors * 1e-6 + 1e-300))
