"""The limits of an output that was given none. docs/parity.md has the measurements behind them."""

import math

import numpy as np

from hil.checks.parity.outputs import Output
from hil.inputs.arrays import Array

# Parts of the largest value nearby, which leave room for half precision.
_FLOAT_PART_PER_OP = 0.0015
_MOST_FLOAT_PART = 0.01
_SMALLEST_NEIGHBOURHOOD = 32
_LARGE = 1024  # among this many values, a few stray further
_MOST_OF_RANGE = 0.25
_MOST_OFFSET = 0.75  # steps
_FEWEST_FOR_OFFSET = 16
_ONE_SIDED = 0.9
_FLOAT_LOG_ODDS_PER_OP = 0.01
_MOST_FLOAT_LOG_ODDS = 0.25
_MOST_LOG_ODDS = 1.5
_MOST_LOGIT_STEPS = 10
_FLOAT_PROBABILITY = 1e-3


def is_probability(output: Output) -> bool:
    low, high = output.bounds
    return output.origin.op in ("SOFTMAX", "LOGISTIC") and not output.exact and low >= 0 and high <= 1.001


def allowed_errors(output: Output, sample: int) -> Array:
    """How far each element of one sample may lie from the reference."""
    expected = output.expected[sample]
    if output.exact:
        return np.zeros_like(expected)
    if is_probability(output):
        return _probability_limit(output, expected, output.got[sample])
    widest = max(_MOST_OF_RANGE * (output.bounds[1] - output.bounds[0]), output.rounding)
    if output.origin.layers or output.step:
        steps = (output.origin.layers + 1) * (2 if expected.size >= _LARGE else 1)
        return np.asarray(np.minimum(steps * _unit(output, expected), widest))
    part = min((output.origin.depth + 1) * _FLOAT_PART_PER_OP, _MOST_FLOAT_PART)
    return np.minimum(part * _nearby_peak(output, expected), widest)


def allowed_typical_error(output: Output, sample: int) -> Array | None:
    """For the root mean square. Layers round independently, so their errors add up like a random walk."""
    expected = output.expected[sample]
    if output.exact or is_probability(output) or not output.origin.layers or expected.size < _SMALLEST_NEIGHBOURHOOD:
        return None
    return (math.sqrt(output.origin.layers) + 1) * _unit(output, expected)


def offset(output: Output) -> tuple[float, float]:
    """The mean error over all samples, if it is one that the values share, and its limit.

    Rounding down instead of to the nearest shifts the mean by half a step. A whole step is a wrong zero point or bias.
    """
    signed = np.concatenate(
        [(got - expected).ravel() for got, expected in zip(output.got, output.expected, strict=True)]
    )
    usual_peak = float(np.mean([np.abs(each).max(initial=0) for each in output.expected]))
    limit = _MOST_OFFSET * (output.step or usual_peak / 255)
    if output.exact or not signed.size or (output.step and output.peak > 256 * output.step):
        return 0.0, limit
    # A softmax sums to 1 whatever its logits are, so its errors must cancel, however few they are.
    shared = output.origin.op == "SOFTMAX" or (signed.size >= _FEWEST_FOR_OFFSET and is_one_sided(signed))
    return float(signed.mean()) if shared else 0.0, limit


def is_one_sided(errors: Array) -> bool:
    return bool(max((errors > 0).mean(), (errors < 0).mean()) >= _ONE_SIDED)


def _unit(output: Output, expected: Array) -> Array:
    """One step. An output in floats or 16 bits is no finer than the 8-bit layers before it."""
    if output.step and (not output.origin.coarse or output.peak <= 256 * output.step):
        return np.full_like(expected, output.step)
    return np.maximum(_nearby_peak(output, expected) / (127 if output.origin.coarse else 32767), output.step)


def _nearby_peak(output: Output, expected: Array) -> Array:
    """The largest value along an element's slices. Pixel coordinates must not set the limit for scores."""
    magnitude = np.abs(expected)
    peak = np.full_like(expected, output.peak)
    for axis, size in enumerate(expected.shape):
        if size > 1 and expected.size >= size * _SMALLEST_NEIGHBOURHOOD:
            others = tuple(other for other in range(expected.ndim) if other != axis)
            peak = np.minimum(peak, 4 * magnitude.max(axis=others, keepdims=True))
    return np.maximum(peak, 0.005 * output.peak)


def _probability_limit(output: Output, expected: Array, got: Array) -> Array:
    """Rounding happens to the logits. One step there moves a probability near 0.5 a lot, and one near 0 hardly."""
    origin = output.origin
    shift = min((origin.depth + 1) * _FLOAT_LOG_ODDS_PER_OP, _MOST_FLOAT_LOG_ODDS)
    if origin.layers:
        most = max(_MOST_LOG_ODDS, _MOST_LOGIT_STEPS * origin.op_input_step)
        shift = min((origin.layers + 1) * origin.op_input_step or most, most)
    margin = max(output.step, _FLOAT_PROBABILITY * output.peak)
    direction = np.where(got > expected, 1.0, -1.0)
    start = np.clip(expected + direction * margin / 2, 0, 1)
    scaled = start * np.exp(direction * min(shift, 30))
    return np.asarray(np.abs(scaled / (scaled + 1 - start) - expected) + margin)
