"""Detects a comparison that passed but could not have failed, and says why."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hil.checks.parity.comparison import OutputComparison
from hil.checks.parity.outputs import OutputPair
from hil.checks.parity.runs import PairedRuns
from hil.checks.parity.wrong_nodes import NodeVerdict
from hil.checks.verdict import Outcome
from hil.diagnosis.cause import Cause
from hil.inputs.arrays import Array

_REAL_INPUTS = "Give real inputs in which the model finds something, with `inputs.files`."


def lack_of_proof(compared: OutputComparison, nodes: NodeVerdict) -> tuple[Outcome, Cause] | None:
    """Return the outcome and cause if agreeing outputs prove nothing, and otherwise None.

    A mistake in the case is a failure. Inputs that show too little leave the result inconclusive.
    """
    if mistake := _mistake_in_the_limits(compared):
        return "fail", mistake
    if nodes.prove_the_board and nodes.are_the_sources:
        return None
    if any(method.default == "empty" for method in compared.methods):
        message = "The model finds nothing clear in these inputs, so a board that finds nothing at all would pass."
        return "inconclusive", Cause(
            "reference-constant",
            message,
            _REAL_INPUTS + " Or lower `min_score`." * bool(compared.runs.metric.min_score),
        )
    if constant := _constant_reference(compared):
        return "inconclusive" if nodes.follow_up.nodes.compared else "fail", constant
    if wide := [each for each in compared.findings if each.is_wide]:
        message = "On these inputs the model's own noise is so wide that a ruined result would pass too."
        remedy = "Give more inputs, with `inputs.files`." if compared.runs.real_inputs else _REAL_INPUTS
        return "inconclusive", Cause("reference-constant", message, remedy, tuple(map(str, wide)))
    return None


def could_fail(compared: OutputComparison) -> set[int]:
    """Return the outputs for which the user's limits reject at least one of a few plainly wrong answers."""
    return compared.user_limits.refusing(_plainly_wrong(compared))


def _mistake_in_the_limits(compared: OutputComparison) -> Cause | None:
    user, methods = compared.user_limits, compared.methods
    if not user.judged:
        return Cause("bad-input", "No output was compared.", "To leave parity out, write `parity: {skip: REASON}`.")
    # A user who asks for boxes or masks does not want anything else compared in their place.
    matched = [each for each in compared.findings if each.fix.keys() & {"detections", "mask"}]
    asked = any(each.detections or each.mask for each in user.limits if not each.skip)
    if asked and all(each.vacuous for each in matched) and (matched or not compared.against_noise.shows_something):
        return Cause(
            "reference-constant",
            "The reference finds no object in any input, so there is nothing to match.",
            "Give images with objects in `inputs.files`, or lower `min_score` or the mask's `threshold`.",
        )
    if any(method.default for method in methods) or could_fail(compared) or _constant_reference(compared):
        return None
    message = "The tolerance is so wide that the comparison could not have failed."
    return Cause(
        "bad-input", message, "Tighten it, or remove it to get the defaults.", tuple(map(str, compared.findings))
    )


def _constant_reference(compared: OutputComparison) -> Cause | None:
    runs, user = compared.runs, compared.user_limits
    if any(compared.fault_finders[at].varies for at in user.judged) or user.refusing(_answers_to_other_inputs(runs)):
        return None
    if len(set(runs.samples)) > 1:
        return Cause(
            "reference-constant",
            f"The reference gives the same outputs for all {len(runs)} inputs, so a dead accelerator could pass.",
            "Give inputs that the model responds to, with `inputs.files` or `inputs.range`. If it never does, "
            "write `parity: {skip: REASON}`.",
        )
    if runs.real_inputs and compared.against_noise.finds_something:
        return None
    return Cause(
        "reference-constant",
        "With only one distinct input, a frozen output would pass.",
        "Give `inputs` two or more different samples, or a file in which the model finds something.",
    )


def _plainly_wrong(compared: OutputComparison) -> Iterator[list[OutputPair]]:
    """For each sample: every value at the far end of the reference's range, then the range mirrored, then zeros."""

    def far_end(values: Array, low: float, high: float) -> Array:
        return np.where(values - low > high - values, low, high)

    bounds = [finder.bounds for finder in compared.fault_finders]
    for pairs in compared.runs:
        for spoil in (far_end, lambda values, low, high: low + high - values, lambda values, *_: np.zeros_like(values)):
            yield [replace(pair, got=spoil(pair.expected, *bounds[pair.output.position])) for pair in pairs]


def _answers_to_other_inputs(runs: PairedRuns) -> Iterator[list[OutputPair]]:
    """Yield each sample with the reference's outputs for the previous sample, as a lagging board would give them."""
    for sample in range(len(runs)):
        ours, theirs = runs.pairs(sample), runs.pairs(sample - 1)
        if [pair.got.shape for pair in ours] == [pair.got.shape for pair in theirs]:
            yield [replace(pair, got=other.expected) for pair, other in zip(ours, theirs, strict=True)]
