"""Faults with a shape of their own, which no tolerance excuses."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from hil.checks.parity.defaults import allowed_errors
from hil.checks.parity.metrics import default_reading
from hil.checks.parity.outputs import Output
from hil.diagnosis.cause import Cause
from hil.inputs.arrays import Array

_FEWEST_LOST = 8  # values; fewer can be zero by chance
_LAG_MARGIN = 4

_ZERO_REMEDY = "The delegate wrote no result there. Find the node with `hil bisect`, and check the driver's version."


def find_fault(output: Output) -> Cause | None:
    if output.is_box_list and output.origin.port not in (0, 2):  # classes and counts repeat by nature
        return None
    return _lagging(output) or _zero(output) or _frozen(output)


def _lagging(output: Output) -> Cause | None:
    if len({each.shape for each in output.expected}) > 1 or len(output.expected) < 2:
        return None
    expected, got = np.stack(output.expected), np.stack(output.got)
    errors = np.abs(got[1:] - expected[1:])
    if (got == got[0]).all() or errors.max(initial=0) <= 2 * output.rounding:
        return None
    if output.exact and np.count_nonzero(errors) < 3:  # a wrong class can be the last one's by chance
        return None
    if _LAG_MARGIN * np.abs(got[1:] - expected[:-1]).sum() >= errors.sum():
        return None
    return Cause(
        "stale-buffer",
        f"The board's {output} lags: each invoke gives the answer to the input before it.",
        "The delegate returns before the accelerator is done, or a cache is not synchronised. Report it to the vendor.",
    )


def _zero(output: Output) -> Cause | None:
    for zero in dict.fromkeys((0.0, output.blank)):
        if where := _zero_region(output, zero):
            reading = f" (zero bytes, which read as {zero:.3g})" if zero else ""
            return Cause("output-zero", f"The board's {output} is zero{reading} {where}.", _ZERO_REMEDY)
    values = np.concatenate([each.ravel() for each in output.got])
    has_pattern = any(each.size and np.ptp(each) > 2 * output.rounding for each in output.expected)
    if has_pattern and not output.is_box_list and np.ptp(values) == 0:
        message = f"The board's {output} is {values[0]:.3g} throughout: what the last ops make of zeros before them."
        return Cause("output-zero", message, _ZERO_REMEDY)
    return None


def _zero_region(output: Output, zero: float) -> str | None:
    is_zero = [each == zero for each in output.got]
    matters = [np.abs(each - zero) > output.rounding for each in output.expected]
    if all(each.all() for each in is_zero):
        return "for every input" if any(each.any() for each in matters) else None
    if output.is_box_list:
        return None
    for sample, (blank, lost) in enumerate(zip(is_zero, matters, strict=True)):
        if blank.all() and _is_much(lost):
            return f"for sample {sample}"
    if len({each.shape for each in is_zero}) > 1:
        return None
    return _zero_slices(np.stack(is_zero), np.stack(matters))


def _zero_slices(is_zero: Array, matters: Array) -> str | None:
    """The first axis of both is the sample."""
    for axis in range(1, is_zero.ndim):
        others = tuple(other for other in range(is_zero.ndim) if other != axis)
        slices = np.flatnonzero(is_zero.all(axis=others) & matters.any(axis=others))
        if _is_much(matters.take(slices, axis)):
            listed = ", ".join(map(str, slices[:8])) + (f"... {slices[-1]}" if len(slices) > 8 else "")
            return f"for every input at index {listed} of axis {axis - 1}"
    return None


def _is_much(matters: Array) -> bool:
    return int(matters.sum()) >= max(_FEWEST_LOST, matters.size / 2)


def only_zeros_are_wrong(output: Output) -> Cause | None:
    """Names the cause of a failed limit, for zeros too few or too scattered to be a fault by themselves."""
    wrong = [got[output.errors[sample] > allowed_errors(output, sample)] for sample, got in enumerate(output.got)]
    values = np.concatenate(wrong)
    if output.is_box_list or values.size < 2 or not ((values == 0).all() or (values == output.blank).all()):
        return None
    return Cause("output-zero", f"All {values.size} wrong values of {output} are zero.", _ZERO_REMEDY)


def _frozen(output: Output) -> Cause | None:
    repeats = [np.array_equal(before, after) for before, after in pairwise(output.got)]
    if not any(repeats):
        return None
    if all(repeats) and output.varies:
        when = "for every input"
    else:
        # Two samples can round to the same answer, so there the reference must have moved beyond the default limits.
        stuck = (sample for sample, same in enumerate(repeats) if same and _reference_moves(output, sample))
        if (first := next(stuck, None)) is None:
            return None
        when = f"for samples {first} and {first + 1}"
    return Cause(
        "output-frozen",
        f"The board's {output} is the same {when}, while the reference changes.",
        "The accelerator ignores new inputs or has stopped. Look for a hang in the kernel log, and reboot the board.",
    )


def _reference_moves(output: Output, sample: int) -> bool:
    before, after = output.expected[sample : sample + 2]
    if output.is_box_list or not output.differ(before, after) or (output.exact and after.size == 1):
        return False
    return not default_reading(replace(output, expected=(after,), got=(before,))).passed
