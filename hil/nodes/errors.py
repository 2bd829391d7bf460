"""Checks one result of a node against its limits: for each value, each channel, row and column, and the mean offset."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from hil.inputs.arrays import Array

# All limits are multiples of what rounding explains, which is one step for integer arithmetic.
_ONE_VALUE = 3.0
_MEAN = 1.0
_OFFSET = 0.75  # Rounding down instead of to the nearest gives a half.
_FAR_OVER = 1e6
_LOWEST_HALF = -65504.0
_AXES = {4: ("batch", "row", "column", "channel")}


class NodeError(NamedTuple):
    over_limit: float  # It is wrong above 1.
    text: str


IDENTICAL = NodeError(0.0, "identical")


def wrong(text: str) -> NodeError:
    return NodeError(_FAR_OVER, text)


def error_of(got: Array, expected: Array, rounding: Array, in_steps: bool, zero: int | None = None) -> NodeError:
    """`rounding` is the error that rounding explains for each value. It is 0 where the values must be equal.

    Give the zero point as `zero` for an op whose exact results may all lie halfway between two steps.
    """
    difference = got - expected
    if not np.isfinite(difference).all():
        # An attention mask adds a huge negative number, which float16 turns into minus infinity without harm.
        counts = np.isfinite(expected) & ~((expected < _LOWEST_HALF) & (got <= _LOWEST_HALF))
        if spoilt := np.count_nonzero(counts & ~np.isfinite(got)):
            reach = np.abs(expected[counts & ~np.isfinite(got)]).max()
            overflow = f"; the right ones reach {reach:.3g}, which overflows float16" * bool(reach > -_LOWEST_HALF)
            return wrong(f"{spoilt} of {got.size} values are NaN or infinite{overflow}")
        difference, expected = np.where(counts, difference, 0), np.where(counts, expected, 0)
    if not difference.any():
        return IDENTICAL
    found = list(_TensorDifference(difference, expected, rounding, in_steps, zero).errors())
    # The broadest description that is over its limit says most.
    told = next((each for each in found if each.over_limit > 1), found[-1])
    return NodeError(min(max(each.over_limit for each in found), _FAR_OVER), told.text)


class _TensorDifference:
    def __init__(self, difference: Array, expected: Array, rounding: Array, in_steps: bool, zero: int | None) -> None:
        self._zero = zero
        self._difference, self._expected, self._in_steps = np.atleast_1d(difference), np.atleast_1d(expected), in_steps
        self._rounding = np.broadcast_to(rounding, self._difference.shape)
        self._errors = np.abs(self._difference)
        self._excess = self._errors / np.maximum(rounding, 1e-300)

    def errors(self) -> Iterator[NodeError]:
        """Yield the error by each measure, from the mean of the whole tensor down to the worst single value."""
        excess = self._excess
        if excess.max() > _MEAN:  # Otherwise no mean can be over its limit.
            whole = NodeError(float(excess.mean()) / _for_a_mean(excess.size), self._on_average(..., ""))
            axes = np.flatnonzero(np.array(excess.shape) > 1).tolist()
            worst = max(map(self._worst_slice, axes), default=whole)
            # One dead channel also raises the mean of the whole, but it is the channel that says what is wrong.
            yield from (worst, whole) if worst.over_limit > 4 * whole.over_limit else (whole, worst)
        if self._zero is None:
            yield self._offset(np.True_)
        else:  # Kernels round ties alike on at least one side of zero.
            below, above = self._offset(self._expected < self._zero), self._offset(self._expected > self._zero)
            yield min(below, above)
        at = np.unravel_index(excess.argmax(), excess.shape)
        explained = self._explained(_ONE_VALUE * self._rounding[at])
        yield NodeError(
            float(excess[at]) / _ONE_VALUE, f"{self._size(self._errors[at])} off at {list(map(int, at))}{explained}"
        )

    def _worst_slice(self, axis: int) -> NodeError:
        rank = self._excess.ndim
        means = self._excess.mean(axis=tuple(other for other in range(rank) if other != axis))
        index = int(means.argmax())
        name = f"{_AXES[rank][axis]} {index}" if rank in _AXES else f"index {index} of axis {axis}"
        text = self._on_average((*[slice(None)] * axis, index), f" in {name}")
        return NodeError(float(means[index]) / _for_a_mean(self._excess.size // means.size), text)

    def _offset(self, among: Array | np.bool_) -> NodeError:
        """Measure the mean signed error.

        Clipped values are left out, since they cannot show it. Equal values all round the same way, so each quantised
        level counts once.
        """
        low, high = self._expected.min(), self._expected.max()
        inside = (self._expected > low) & (self._expected < high) & among
        if not (number := int(np.count_nonzero(inside))):
            return IDENTICAL
        offset, usual = (float(each.mean(where=inside)) for each in (self._difference, self._rounding))
        if self._in_steps and number > 1 and (levels := _levels(self._expected[inside], self._difference[inside])).size:
            offset, number = min(offset, float(levels.mean()), key=abs), levels.size
        limit = usual * max(_OFFSET, 0.5 + 1 / math.sqrt(number))
        text = f"{self._size(abs(offset))} too {'high' if offset > 0 else 'low'} on average{self._explained(limit)}"
        return NodeError(abs(offset) / max(limit, 1e-300), text)

    def _on_average(self, where: Any, name: str) -> str:
        errors, rounding = self._errors[where], self._rounding[where]
        return f"{self._size(errors.mean())} off on average{name}{self._explained(_MEAN * rounding.mean())}"

    def _size(self, amount: float) -> str:
        text = _number(amount)
        return f"{text} step{'s' * (text != '1')}" if self._in_steps else text

    def _explained(self, amount: float) -> str:
        return f", where rounding explains {_number(amount) if amount else 'nothing'}"


def _for_a_mean(values: int) -> float:
    """Return the limit for the mean error of this many values. For a few, it is nearly as wide as for one."""
    return _MEAN + (_ONE_VALUE - _MEAN) / math.sqrt(values)


def _levels(expected: Array, difference: Array) -> Array:
    """The mean difference at each quantised value that occurs."""
    level = (expected - expected.min()).astype(np.intp)
    counts = np.bincount(level)
    return np.asarray(np.bincount(level, difference)[counts > 0] / counts[counts > 0])


def _number(amount: float) -> str:
    return f"{amount:.0f}" if 10 <= amount < 1e6 else f"{amount:.2g}"
