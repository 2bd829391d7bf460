"""Compares one measure with the model's noise band. docs/parity.md gives the method and its measured error rates."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hil.checks.parity.distances import SliceErrors
from hil.checks.parity.finding import ratio
from hil.inputs.arrays import Array


class NoiseBand(NamedTuple):
    """The errors that the noise runs showed. The last axis of each array is the slice of a tensor."""

    of_runs: Array  # each noise run's distance over the whole set
    of_samples: Array  # each sample's largest error in any noise run, or 0 where that was not measured
    measured: int  # the number of samples whose noise was measured

    @property
    def worst_run(self) -> Array:
        return np.asarray(self.of_runs.max(axis=0))

    @property
    def largest_jump(self) -> Array:
        """The largest error of any sample in any noise run. Limits allow for it once more, as the runs may miss one."""
        return np.asarray(self.of_samples.max(axis=0))


@dataclass(frozen=True)
class Tolerance:
    """How far beyond the noise a tensor may lie."""

    margin: float  # A set may lie this many times as far from the reference as the noise does.
    floor: float = 0.0  # Every sample may lie this far off, even where the noise runs saw nothing.
    outlier: float = 0.0  # One sample of a set may have this much more error.
    gross_error: float = math.inf  # This much beyond a sample's own noise fails, however noisy the other samples are.

    def noise_level(self, band: NoiseBand) -> Array:
        return band.worst_run

    def for_set(self, band: NoiseBand, weight: float) -> Array:
        """Return the limit for the sum of the samples' errors."""
        return self.margin * (self.noise_level(band) * weight + band.largest_jump) + self.floor * weight + self.outlier

    def for_samples(self, band: NoiseBand, weights: Array) -> Array:
        weights = weights[:, None]
        slack = self.floor * weights + self.outlier
        # The worst of many samples strays further than their mean.
        usual = np.maximum(band.of_samples, band.worst_run * weights) + band.largest_jump / 6
        # Faint objects come and go in a nearly empty sample, so give each sample at least the set's mean weight.
        gross_error = self.gross_error * np.maximum(weights, max(weights.mean(), 1e-9))
        return np.asarray(
            np.minimum(2 * (self.margin * usual + slack), self.margin * band.of_samples + gross_error + slack)
        )


class AnswerTolerance(Tolerance):
    """Tighter limits, for decoded answers.

    Answers are harmed from about twice the typical noise on, so these use the mean noise run and not the worst, and add
    the floor in quadrature.
    """

    def noise_level(self, band: NoiseBand) -> Array:
        return np.asarray(band.of_runs.mean(axis=0))

    def for_set(self, band: NoiseBand, weight: float) -> Array:
        jumps = band.largest_jump * len(band.of_samples) / max(band.measured, 1)
        noise = self.margin * (self.noise_level(band) * weight + jumps)
        return np.asarray(np.hypot(noise, self.floor * weight) + self.outlier)


@dataclass(frozen=True)
class Deviation:
    """How far the board lies from the reference by one measure, beside the noise and the limit."""

    distance: float
    noise: float
    limit: float
    over_noise: float  # Above 1, the distance is more than the noise explains.
    by_sample: Sequence[float]  # each sample's error over the limit for that sample alone
    slice: int = 0  # the slice of the tensor that these figures describe

    @property
    def set_over_limit(self) -> float:
        return ratio(self.distance, self.limit)

    @property
    def over_limit(self) -> float:
        return max(self.set_over_limit, *self.by_sample)


def deviation_of(
    found: Sequence[SliceErrors | None], noise: Mapping[int, Sequence[SliceErrors]], allowed: Tolerance
) -> Deviation:
    """Compare the board's errors with the limits that the noise gives.

    `found` has the error of each sample. `noise` maps each sample whose noise was measured to its error in each noise
    run.
    """
    size = max(np.size(each.error) for each in found if each)
    errors, weights = _stacked([each or SliceErrors(np.zeros(size), 0) for each in found])
    of_runs, own = np.zeros((1, size)), np.zeros_like(errors)
    if noise:
        by_run = [_stacked(run) for run in zip(*noise.values(), strict=True)]
        of_runs = np.array([run.sum(axis=0) / max(weight.sum(), allowed.outlier, 1e-9) for run, weight in by_run])
        own[list(noise)] = np.max([run for run, _ in by_run], axis=0)
    band, summed, total = NoiseBand(of_runs, own, len(noise)), errors.sum(axis=0), max(weights.sum(), 1e-9)
    limit = allowed.for_set(band, total)
    by_sample = _ratios(errors, allowed.for_samples(band, weights))
    worst = int(np.maximum(_ratios(summed, limit), by_sample.max(axis=0)).argmax())
    explained = band.worst_run * total + (band.largest_jump + allowed.floor * total + allowed.outlier) / 2
    return Deviation(
        distance=float(summed[worst] / total),
        noise=float(allowed.noise_level(band)[worst]),
        limit=float(limit[worst] / total),
        over_noise=float(_ratios(summed, explained).max()),
        by_sample=by_sample[:, worst].tolist(),
        slice=worst,
    )


def _stacked(column: Sequence[SliceErrors]) -> tuple[Array, Array]:
    """Return the errors as an array of [samples, slices], and the samples' weights."""
    errors, weights = zip(*column, strict=True)
    return np.array([np.ravel(error) for error in errors], float), np.array(weights, float)


def _ratios(errors: Array, limits: Array) -> Array:
    return np.asarray(errors / np.maximum(limits, errors * 1e-6 + 1e-300))
