"""Errors that noise cannot make, however small they are: one that all values share, or an impossible probability."""

import numpy as np

from hil.checks.parity.gauge import Measure
from hil.checks.parity.noise import Noise, largest
from hil.checks.parity.outputs import Output, Pair
from hil.checks.parity.reading import Finding, load, worst

# Rounding down instead of to the nearest shifts the mean by half a step. A whole step is a wrong zero point or bias.
_MOST_STEPS = 0.75
_FEWEST_VALUES = 16
_FEWEST_CHANNELS = 8
_ONE_SIDED = 0.9
_MOST_LOST = 0.15  # Rounding a long tail of classes to zero takes less than this from a softmax's sum.


class Bias:
    def __init__(self, output: Output) -> None:
        self._output = output
        self._sum = 0.0
        self._values = self._too_high = self._too_low = 0
        self._peaks: list[float] = []
        self._beyond: list[float] = []  # For a probability, this is how far each sample lies outside 0 to 1.
        self._lost: list[float] = []

    def add(self, pair: Pair) -> None:
        # The places that a list of detections leaves unused are zero on both sides.
        self._values += int(np.count_nonzero(pair.expected + pair.got)) if self._output.is_box_list else pair.got.size
        self._peaks.append(pair.peak)
        if self._output.origin.op in ("SOFTMAX", "LOGISTIC") and not self._output.exact:
            low, high = min(pair.bounds[0], 0), max(pair.bounds[1], 1)
            self._beyond.append(float(max(low - pair.got.min(initial=0), pair.got.max(initial=1) - high)))
        if self._output.origin.op == "SOFTMAX" and not self._output.exact:
            self._lost.append(float(pair.expected.sum() - pair.got.sum()) / max(pair.expected.sum(), 1))
        if pair.largest_error:
            self._sum += float(pair.got.sum() - pair.expected.sum())
            self._too_high += int(np.count_nonzero(pair.got > pair.expected))
            self._too_low += int(np.count_nonzero(pair.got < pair.expected))

    def finding(self, noise: Noise) -> Finding | None:
        """None unless it fails."""
        output = self._output
        if output.exact or not output.keeps_its_order or not self._values:
            return None
        if (over := load(max(self._beyond, default=0), output.rounding(1))) > 1:
            text = f"a probability of sample {worst(self._beyond)} is {max(self._beyond):.3g} outside 0 to 1"
            return Finding(str(output), text, over, self._beyond, (output,))
        if (over := load(max(self._lost, default=0), _MOST_LOST)) > 1:
            text = f"the probabilities of sample {worst(self._lost)} lack {max(self._lost):.0%} of their sum"
            return Finding(str(output), text, over, self._lost, (output,))
        one_sided = self._values >= _FEWEST_VALUES and max(self._too_high, self._too_low) >= _ONE_SIDED * self._values
        # A softmax sums to 1 whatever its logits are, so its errors must cancel, however few they are.
        mean = self._sum / self._values if one_sided or output.origin.op == "SOFTMAX" else 0.0
        # A step of 16 bits is finer than the layers before it, so it counts like a float.
        is_coarse = output.step and max(self._peaks) <= 256 * output.step
        limit = _MOST_STEPS * (output.step if is_coarse else float(np.mean(self._peaks)) / 255)
        # Sorted scores rise and fall together, and a few channels may each round the same way in every sample.
        if output.is_box_list or (self._values < _FEWEST_CHANNELS * len(self._peaks) and output.origin.op != "SOFTMAX"):
            limit = max(limit, largest(noise.first, Measure(output.position, "mean")))
        if abs(mean) <= limit:
            return None
        text = (
            f"too {'high' if mean > 0 else 'low'} by {output.size(abs(mean))} on average (limit {output.size(limit)})"
        )
        over = load(abs(mean), limit)
        return Finding(str(output), text, over, [over] * len(self._peaks), (output,))
