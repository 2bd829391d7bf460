"""Each kind of limit, measured on one output."""

import math
from collections.abc import Iterator

import numpy as np

from hil.checks.parity import defaults
from hil.checks.parity.detections import YOLO_MIN_SCORE, head_scenes, read_detections
from hil.checks.parity.expectation import Limits, Mask
from hil.checks.parity.masks import read_mask
from hil.checks.parity.outputs import Output
from hil.checks.parity.reading import Reading, load, round_up, worst
from hil.inputs.arrays import Array

_SMALLEST_MASK = 256


def given_readings(output: Output, limits: Limits) -> Iterator[Reading]:
    """Those of the limits that apply to this output."""
    if limits.mask and not output.is_box_list and all(each.squeeze().ndim >= 2 for each in output.expected):
        yield read_mask(output, limits.mask)
    if output.is_label:
        return
    if limits.max_steps is not None and output.step:
        yield _steps(output, limits.max_steps)
    if limits.max_abs is not None or limits.max_rel is not None:
        yield _closeness(output, limits.max_abs or 0.0, limits.max_rel or 0.0)
    if limits.detections and (scenes := head_scenes(output, limits.detections)):
        yield read_detections(scenes, limits.detections, YOLO_MIN_SCORE)
    if output.is_box_list or any(each.size < 2 for each in output.expected):
        return
    if limits.min_cosine is not None:
        yield _cosine(output, limits.min_cosine)
    if limits.top_k is not None and not output.exact:
        yield _top_k(output, limits.top_k)


def default_reading(output: Output) -> Reading:
    if output.origin.op == "ARG_MAX" and all(each.size >= _SMALLEST_MASK for each in output.expected):
        return read_mask(output, Mask())
    loads, texts = zip(*(_default_load(output, sample) for sample in range(len(output.expected))), strict=True)
    if output.is_label:
        fix: dict[str, float] = {}
    else:
        fix = {"max_steps": max(steps_off(output))} if output.step else {"max_abs": round_up(largest_error(output))}
    offset, limit = defaults.offset(output)
    if max(loads) <= 1 < load(abs(offset), limit):
        side = "high" if offset > 0 else "low"
        text = f"too {side} by {_size(output, abs(offset))} on average (default limit {_size(output, limit)})"
        return Reading(text, [load(abs(offset), limit)] * len(loads), fix)
    return Reading(texts[worst(loads)], loads, fix)


def _default_load(output: Output, sample: int) -> tuple[float, str]:
    errors = output.errors[sample]
    if not errors.any():
        return 0.0, "identical"
    if output.exact:
        return load(1, 0), f"{np.count_nonzero(errors)} of {errors.size} values differ in sample {sample}"
    allowed = defaults.allowed_errors(output, sample)
    at = int(_ratio(errors, allowed).argmax())
    error, limit = float(errors.flat[at]), float(allowed.flat[at])
    found = [
        (load(error, limit * 1.0001), f"{_place(output, sample, at)} (default limit there {_size(output, limit)})")
    ]
    if (typical := defaults.allowed_typical_error(output, sample)) is not None:
        ratio, error = _root_mean_square(_ratio(errors, typical)), _root_mean_square(errors)
        text = f"off by {_size(output, error)} RMS in sample {sample} (default limit {_size(output, error / ratio)})"
        found.append((load(ratio, 1.0001), text))
    return max(found)


def _ratio(errors: Array, allowed: Array) -> Array:
    return np.asarray(errors / np.maximum(allowed, errors * 1e-9 + 1e-300))


def _root_mean_square(values: Array) -> float:
    return math.sqrt(np.square(values).mean())


def _size(output: Output, amount: float) -> str:
    if not output.step:
        return f"{amount:.3g}"
    steps = round(amount / output.step, 2 if amount < output.step else 1)
    return f"{steps:g} step{'' if steps == 1 else 's'}"


def _place(output: Output, sample: int, at: int) -> str:
    expected, got = output.expected[sample], output.got[sample]
    index = [int(each) for each in np.unravel_index(at, expected.shape)]
    return (
        f"off by {_size(output, output.errors[sample].flat[at])} at {index} of sample {sample}: "
        f"{got.flat[at]:.6g} against {expected.flat[at]:.6g}"
    )


def largest_error(output: Output) -> float:
    return max(float(errors.max(initial=0)) for errors in output.errors)


def steps_off(output: Output) -> list[int]:
    return [round(float(errors.max(initial=0)) / output.step) for errors in output.errors]


def _steps(output: Output, limit: int) -> Reading:
    steps = steps_off(output)
    sample = worst(steps)
    found = _place(output, sample, int(output.errors[sample].argmax())) if steps[sample] else "no step off"
    return Reading(f"{found} (max_steps {limit})", [load(each, limit) for each in steps], {"max_steps": steps[sample]})


def _closeness(output: Output, max_abs: float, max_rel: float) -> Reading:
    """As numpy.allclose has it: the two limits add up."""
    relative = [max_rel * np.abs(expected) for expected in output.expected]
    ratios = [_ratio(errors, max_abs + part) for errors, part in zip(output.errors, relative, strict=True)]
    loads = [load(float(each.max(initial=0)), 1) for each in ratios]
    sample = worst(loads)
    found = _place(output, sample, int(ratios[sample].argmax())) if loads[sample] else "identical"
    rest = max(float((errors - part).max(initial=0)) for errors, part in zip(output.errors, relative, strict=True))
    limits = f"max_abs {max_abs:g}" + (f", max_rel {max_rel:g}" if max_rel else "")
    return Reading(f"{found} ({limits})", loads, {"max_abs": round_up(rest * (1 + 1e-6) if max_rel else rest)})


def cosines(output: Output) -> list[float]:
    """The least of each sample. A batch of vectors is judged vector by vector."""
    found = []
    for expected, got in zip(output.expected, output.got, strict=True):
        rows = max(len(expected), 1) if expected.ndim == 2 and expected.shape[1] > 1 else 1
        a, b = (each.reshape(rows, each.size // rows) / (np.abs(each).max(initial=0) or 1) for each in (expected, got))
        norms = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
        cosine = np.divide((a * b).sum(axis=1), norms, out=np.zeros(rows), where=norms > 0)
        found.append(float(np.where((a == b).all(axis=1), 1, np.clip(cosine, -1, 1)).min()))
    return found


def _cosine(output: Output, limit: float) -> Reading:
    gaps = [1 - cosine for cosine in cosines(output)]
    sample = worst(gaps)
    fix = max(round(1 - round_up(gaps[sample] + 1e-9), 12), -1.0)
    text = f"cosine {1 - gaps[sample]:.6f} in sample {sample} (min_cosine {limit:g})"
    return Reading(text, [load(gap, 1 - limit + 1e-12) for gap in gaps], {"min_cosine": fix})


def _top_k(output: Output, limit: int) -> Reading:
    ranks = [_rank(a.squeeze(), b.squeeze()) for a, b in zip(output.expected, output.got, strict=True)]
    sample = worst(ranks)
    found = "the same best class"
    if ranks[sample] > 1:
        found = f"one side's best class is in place {ranks[sample]} on the other in sample {sample}"
    loads = [load(rank - 1, limit - 0.5) for rank in ranks]
    return Reading(f"{found} (top_k {limit})", loads, {"top_k": ranks[sample]})


def _rank(expected: Array, got: Array) -> int:
    """The worse place of either side's best class on the other side, along the last axis.

    Classes that tie in the reference are equally right. On the board the first of a tie wins, as with argmax.
    """
    order = np.argsort(-got, axis=-1, kind="stable")
    in_board_order = np.take_along_axis(expected, order, axis=-1)
    on_board = in_board_order.argmax(axis=-1)
    in_reference = (expected > in_board_order[..., :1]).sum(axis=-1)
    return int(np.maximum(on_board, in_reference).max()) + 1
