"""Finds faults with a known pattern, such as zeroed, frozen or lagging outputs. No tolerance excuses them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hil.checks.parity.distances import Measure
from hil.checks.parity.finding import ParityFinding, ratio
from hil.checks.parity.noise import MOST_DOUBTFUL, Noise, largest
from hil.checks.parity.outputs import OutputInfo, OutputPair
from hil.diagnosis.cause import Cause
from hil.diagnosis.remedies import TO_VENDOR
from hil.inputs.arrays import Array

_FEWEST_LOST = 8  # Fewer values can be zero by chance.
_FEWEST_MOVED = 4  # Fewer values, or saturated ones, can round to the same for two inputs.
_FAINT_PART = 0.01  # Noise alone may lift this fraction of a reference's values above zero.
_NOISE_MARGIN = 6
_LAG_MARGIN = 4
_MOST_LOST = 0.15  # Rounding a long tail of classes to zero takes less than this from a softmax's sum.
_MOST_OFFSET = 0.75  # Rounding down instead of to the nearest gives half a step. A whole step is a wrong zero point.

_ZERO_REMEDY = "The delegate wrote no result there. Find the node with `hil bisect`, and check the driver's version."


class _Repeat(NamedTuple):
    """The board gave this sample the output of the one before."""

    sample: int
    error: float  # the mean error, or 0 if the reference hardly changed between the two samples
    is_certain: bool


class FaultFinder:
    """Gathers statistics about one output, sample by sample. Only the latest sample's values are kept."""

    def __init__(self, first: OutputPair) -> None:
        self.output: OutputInfo = first.output
        self.bounds = first.bounds  # the least and the greatest value of the reference
        self.varies = False  # whether the reference changes by more than rounding
        self._last: OutputPair | None = None
        self._samples = 0
        self._lowest = self._highest = first.expected
        self._one_shape = True
        self._has_pattern = False
        self._got_low, self._got_high = math.inf, -math.inf
        self._always: dict[float, Array] = {zero: np.ones(first.got.shape, bool) for zero in (0.0, self.output.blank)}
        self._times_wrong = np.zeros(first.got.shape, np.int32)
        self._blank_sample: dict[float, int] = {}
        self._repeats: list[_Repeat] = []
        self._error = self._error_if_lagging = self._largest_later_error = 0.0
        self._later_errors = 0
        self.largest_error = 0.0
        self._signed_error = self._sum_of_peaks = 0.0
        self._impossible: ParityFinding | None = None
        self._values = self._too_high = self._too_low = 0

    @property
    def rounding(self) -> float:
        return self.output.rounding(max(map(abs, self.bounds)))

    def add(self, pair: OutputPair) -> None:
        self._samples += 1
        self.largest_error = max(self.largest_error, pair.largest_error)
        # The places that a list of detections leaves unused are zero on both sides.
        self._values += int(np.count_nonzero(pair.expected + pair.got)) if self.output.is_box_list else pair.got.size
        self._sum_of_peaks += pair.peak
        self._impossible = self._impossible or _impossible_probabilities(pair)
        if pair.largest_error:
            self._signed_error += float(pair.got.sum() - pair.expected.sum())
            self._too_high += int(np.count_nonzero(pair.got > pair.expected))
            self._too_low += int(np.count_nonzero(pair.got < pair.expected))
        self._one_shape &= pair.got.shape == self._times_wrong.shape
        self.varies |= not self._one_shape
        if pair.got.size:
            self.bounds = min(self.bounds[0], pair.bounds[0]), max(self.bounds[1], pair.bounds[1])
            self._has_pattern |= pair.bounds[1] - pair.bounds[0] > 2 * pair.rounding
            self._follow_zeros(pair)
        if self._last is not None and self._last.got.shape == pair.got.shape:
            self._follow_succession(self._last, pair)
        if not self.varies:
            self._lowest, self._highest = (
                np.minimum(self._lowest, pair.expected),
                np.maximum(self._highest, pair.expected),
            )
            self.varies = bool((self._highest - self._lowest > self.rounding).any())
        self._last = pair

    def fault(self, noise: Noise, every_output: Sequence["FaultFinder"]) -> Cause | None:
        if self.output.is_box_list and self.output.origin.port not in (0, 2):  # Classes and counts often repeat.
            return None
        all_still = all(each.never_changed for each in every_output)
        # A tiny output, such as a flag, can seem to lag or freeze by chance, so leave those tests to a larger output.
        if not all_still and self._times_wrong.size < _FEWEST_MOVED <= max(
            each._times_wrong.size for each in every_output
        ):
            return self._zero(noise)
        return self._lagging() or self._zero(noise) or self._frozen(noise, all_still)

    def beyond_any_noise(self, noise: Noise) -> ParityFinding | None:
        """Find what noise cannot cause, however small: an impossible probability, or a bias in nearly all values."""
        return self._impossible or self._offset(noise)

    def _offset(self, noise: Noise) -> ParityFinding | None:
        output, peak = self.output, max(map(abs, self.bounds))
        # A softmax sums to 1 whatever its logits are, so its errors must cancel, however few they are.
        is_one_sided = self._values >= 2 * _FEWEST_LOST and max(self._too_high, self._too_low) >= 0.9 * self._values
        if output.exact or not output.keeps_its_order or not (is_one_sided or output.origin.op == "SOFTMAX"):
            return None
        # A 16-bit step is finer than the precision of the layers before it, so such an output is treated as a float.
        limit = _MOST_OFFSET * (output.step if peak <= 256 * output.step else self._sum_of_peaks / self._samples / 255)
        if output.is_box_list or (self._values < _FEWEST_LOST * self._samples and output.origin.op != "SOFTMAX"):
            # Sorted scores rise and fall together, and a few channels may each round the same way in every sample.
            limit = max(limit, largest(noise.first, Measure(output.position, "mean")))
        if abs(mean := self._signed_error / max(self._values, 1)) <= limit:
            return None
        text = (
            f"too {'high' if mean > 0 else 'low'} by {output.size(abs(mean))} on average (limit {output.size(limit)})"
        )
        over = ratio(abs(mean), limit)
        return ParityFinding(str(output), text, over, [over] * self._samples, (output,))

    def _follow_zeros(self, pair: OutputPair) -> None:
        low, high = float(pair.got.min()), float(pair.got.max())
        self._got_low, self._got_high = min(self._got_low, low), max(self._got_high, high)
        wrong = pair.errors > self.rounding
        if low == high and low in self._always and _is_much(int(wrong.sum()), wrong.size):
            self._blank_sample.setdefault(low, pair.sample)
        if self._one_shape:
            self._times_wrong += wrong
            for zero, always in self._always.items():
                always &= pair.got == zero

    def _follow_succession(self, before: OutputPair, pair: OutputPair) -> None:
        if pair.largest_error:
            self._error += float(pair.errors.sum())
            self._largest_later_error = max(self._largest_later_error, pair.largest_error)
            self._later_errors += int(np.count_nonzero(pair.errors)) if self.output.exact else 0
        self._error_if_lagging += float(np.abs(pair.got - before.expected).sum())
        if np.array_equal(before.got, pair.got):
            moved = int((np.abs(pair.expected - before.expected) > self.rounding).sum())
            certain = not self.output.exact and moved >= _FEWEST_MOVED and np.unique(pair.got).size >= _FEWEST_MOVED
            is_off = moved and pair.largest_error > self.rounding
            error = (pair.errors > 0 if self.output.is_label else pair.errors).mean() if is_off else 0.0
            self._repeats.append(_Repeat(pair.sample, float(error), certain))

    def _lagging(self) -> Cause | None:
        if not self._one_shape or self.never_changed or self._largest_later_error <= 2 * self.rounding:
            return None
        if self.output.exact and self._later_errors < 3:  # A wrong class can equal the previous sample's by chance.
            return None
        if _LAG_MARGIN * self._error_if_lagging >= self._error:
            return None
        return Cause(
            "stale-buffer",
            f"The board's {self.output} lags: each invoke gives the answer to the input before it.",
            f"The delegate returns before the accelerator is done, or a cache is not synchronised. {TO_VENDOR}",
        )

    def _zero(self, noise: Noise) -> Cause | None:
        if self._lost_only_noise(noise):
            return None
        for zero in self._always:
            if where := self._zero_region(zero):
                reading = f" (zero bytes, which read as {zero:.3g})" if zero else ""
                return Cause("output-zero", f"The board's {self.output} is zero{reading} {where}.", _ZERO_REMEDY)
        if self._has_pattern and not self.output.is_box_list and self._got_low == self._got_high:
            message = f"The board's {self.output} is {self._got_low:.3g} throughout"
            return Cause("output-zero", f"{message}: what the last ops make of zeros before them.", _ZERO_REMEDY)
        return None

    def _lost_only_noise(self, noise: Noise) -> bool:
        """Whether the zeroed values were only noise. A healthy board may round a detector's faint output to zero."""
        is_sparse = self._one_shape and self._times_wrong.sum() <= _FAINT_PART * self._times_wrong.size
        if not is_sparse or self.output.origin.op == "SOFTMAX":
            return False
        return self.largest_error <= self.rounding + 2 * largest(noise.first, Measure(self.output.position, "largest"))

    def _zero_region(self, zero: float) -> str | None:
        if self._got_low == self._got_high == zero:
            return "for every input" if max(abs(each - zero) for each in self.bounds) > self.rounding else None
        if self.output.is_box_list:
            return None
        if zero in self._blank_sample:
            return f"for sample {self._blank_sample[zero]}"
        return self._zero_slices(self._always[zero]) if self._one_shape else None

    def _zero_slices(self, always_zero: Array) -> str | None:
        for axis in range(always_zero.ndim if (always_zero & (self._times_wrong > 0)).any() else 0):
            others = tuple(other for other in range(always_zero.ndim) if other != axis)
            slices = np.flatnonzero(always_zero.all(axis=others) & self._times_wrong.any(axis=others))
            wrong = self._times_wrong.take(slices, axis)
            is_a_pattern = wrong.size * self._samples > len(slices)  # Single values of one sample can saturate.
            if is_a_pattern and _is_much(int(wrong.sum()), wrong.size * self._samples):
                listed = ", ".join(map(str, slices[:8])) + (f"... {slices[-1]}" if len(slices) > 8 else "")
                return f"for every input at index {listed} of axis {axis}"
        return None

    @property
    def never_changed(self) -> bool:
        return len(self._repeats) == self._samples - 1

    def _frozen(self, noise: Noise, all_still: bool) -> Cause | None:
        suspects = [each for each in self._repeats if each.error or each.is_certain][:MOST_DOUBTFUL]
        stuck = next((each.sample for each in suspects if self._is_stuck(each, noise)), None)
        if stuck is None and not (self._repeats and all_still and self.varies):
            return None
        when = "for every input" if stuck is None or self.never_changed else f"for samples {stuck - 1} and {stuck}"
        return Cause(
            "output-frozen",
            f"The board's {self.output} is the same {when}, while the reference changes.",
            "The accelerator ignores new inputs or has stopped. Look for a hang in the kernel log, and reboot the "
            "board.",
        )

    def _is_stuck(self, repeat: _Repeat, noise: Noise) -> bool:
        """Whether a repeated output is further off than its noise explains.

        Two samples can round to the same output.
        """
        if self.output.exact and self._times_wrong.size == 1:
            return False
        if repeat.is_certain or not repeat.error or self.output.is_box_list:
            return repeat.is_certain
        measure = Measure(self.output.position, "labels" if self.output.is_label else "mean")
        floor = _FAINT_PART if self.output.is_label else self.rounding
        return repeat.error > floor + _NOISE_MARGIN * largest(noise.on([repeat.sample]), measure)


def _impossible_probabilities(pair: OutputPair) -> ParityFinding | None:
    output = pair.output
    if output.exact or output.origin.op not in ("SOFTMAX", "LOGISTIC"):
        return None
    beyond = max(min(pair.bounds[0], 0) - pair.got.min(initial=0), pair.got.max(initial=1) - max(pair.bounds[1], 1))
    lost = (pair.expected.sum() - pair.got.sum()) / max(pair.expected.sum(), 1) if output.origin.op == "SOFTMAX" else 0
    if (over := ratio(float(beyond), output.rounding(1))) > 1:
        text = f"a probability of sample {pair.sample} is {beyond:.3g} outside 0 to 1"
    elif (over := ratio(float(lost), _MOST_LOST)) > 1:
        text = f"the probabilities of sample {pair.sample} lack {lost:.0%} of their sum"
    else:
        return None
    return ParityFinding(str(output), text, over, [0.0] * pair.sample + [over], (output,))


def _is_much(wrong: int, of: int) -> bool:
    return wrong >= max(_FEWEST_LOST, of / 2)
