"""The verdict, with its causes and figures."""

import math
from collections.abc import Sequence

import numpy as np

from hil.checks import Observation
from hil.checks.parity.comparison import (
    Finding,
    compare,
    could_fail,
    limits_by_position,
    refuse_unsuited,
    tells_samples_apart,
)
from hil.checks.parity.expectation import Expectation, Limits
from hil.checks.parity.faults import find_fault, only_zeros_are_wrong
from hil.checks.parity.metrics import cosines, largest_error, steps_off
from hil.checks.parity.outputs import Incomparable, Output, pair_outputs
from hil.checks.parity.suggestion import suggest
from hil.checks.verdict import Verdict
from hil.diagnosis.cause import Cause
from hil.text import count


def judge(expectation: Expectation, seen: Observation) -> Verdict:
    with np.errstate(all="ignore"):  # garbage from a board may overflow
        try:
            outputs = pair_outputs(seen)
            return _verdict(expectation, outputs, limits_by_position(expectation, outputs), seen)
        except Incomparable as error:
            return Verdict("fail", error.cause.message, (error.cause,))


def _verdict(expectation: Expectation, outputs: list[Output], limits: dict[int, Limits], seen: Observation) -> Verdict:
    judged = [output for output in outputs if not limits[output.spec.position].skip]
    findings = compare(outputs, limits)
    refuse_unsuited(findings)
    failed = sorted((each for each in findings if not each.reading.passed), key=lambda each: -each.reading.load)
    details = [str(finding) for finding in findings]
    details += [f"{each}: not compared: {reason}" for each in outputs if (reason := limits[each.spec.position].skip)]
    causes = [cause for output in judged if (cause := find_fault(output))]
    if failed and not causes:
        causes = [only_zeros_are_wrong(failed[0].output) or _mismatch(expectation, outputs, failed, seen)]
    if not causes:
        strict = could_fail(outputs, limits)
        causes = _lack_of_proof(outputs, limits, findings, strict, seen)
        lax = [each for each in judged if each.varies and each.spec.position not in strict]
        details += [f"{each}: its limits could not have failed" for each in lax]
    figures = _figures(judged, findings)
    if causes:
        return Verdict("fail", causes[0].message, tuple(causes), tuple(details), figures)
    closest = max(findings, key=lambda finding: finding.reading.load)
    samples = count(len(seen.reference), "step" if seen.source.is_stateful else "sample")
    summary = f"{samples}{' in sequence' if seen.source.is_stateful else ''} agree; {closest}"
    return Verdict("pass", summary, details=tuple(details), figures=figures)


def _mismatch(expectation: Expectation, outputs: list[Output], failed: list[Finding], seen: Observation) -> Cause:
    wrong = sorted({sample for each in failed for sample, load in enumerate(each.reading.loads) if load > 1})
    total = len(seen.reference)
    tolerance = suggest(expectation, outputs, failed)
    evidence = tuple(map(str, failed))
    # Rounding that happens to spare the first sample is not that much smaller there.
    first_is_clean = all(3 * each.reading.loads[0] <= max(min(each.reading.loads[1:], default=0), 1) for each in failed)
    if total > 2 and wrong == list(range(1, total)) and first_is_clean:
        advice = (
            "The model keeps state between invokes, and the delegate may lose it."
            if seen.source.is_stateful
            else "Invoke may overwrite its own inputs or constants. Report it to the delegate's vendor."
        )
        return Cause("output-drift", f"Only the first invoke is right; {failed[0]}.", f"{advice} {tolerance}", evidence)
    message = (
        f"{len(wrong)} of {count(total, 'sample')} differ{'s' * (len(wrong) == 1)} from the reference; {failed[0]}."
    )
    if any(each.output.is_box_list and not each.of_boxes for each in failed):
        remedy = "Detections of nearly equal score change places. Use `detections`, which matches boxes in any order."
        return Cause("output-mismatch", message, remedy, evidence)
    return Cause("output-mismatch", message, f"Find the node with `hil bisect`. {tolerance}", evidence)


def _lack_of_proof(
    outputs: list[Output], limits: dict[int, Limits], findings: list[Finding], strict: set[int], seen: Observation
) -> list[Cause]:
    """Why a comparison that found nothing wrong proves nothing."""
    if not findings:
        return [Cause("bad-input", "No output was compared.", "To leave parity out, write `parity: {skip: REASON}`.")]
    if not tells_samples_apart(outputs, limits):
        if len(set(seen.job.samples)) == 1:
            message = "With only one distinct input, a frozen output would pass."
            return [Cause("reference-constant", message, "Give `inputs` two or more different samples.")]
        return [
            Cause(
                "reference-constant",
                f"The reference gives the same outputs for all {len(seen.reference)} inputs, so a dead accelerator "
                "could pass.",
                "Give inputs that the model responds to, with `inputs.files` or `inputs.range`. If it never does, "
                "write `parity: {skip: REASON}`.",
            )
        ]
    if strict:
        return []
    if any(finding.reading.vacuous for finding in findings):
        message = "The reference finds no object in any input, so there is nothing to match."
        remedy = "Give images with objects in `inputs.files`, or lower `min_score` or the mask's `threshold`."
        return [Cause("reference-constant", message, remedy)]
    message = "The tolerance is so wide that the comparison could not have failed."
    return [Cause("bad-input", message, "Tighten it, or remove it to get the defaults.", tuple(map(str, findings)))]


def _figures(judged: Sequence[Output], findings: Sequence[Finding]) -> dict[str, float]:
    ordered = [each for each in judged if not each.is_box_list and not each.is_label]
    found = {
        "max_steps": max((max(steps_off(each)) for each in ordered if each.step), default=math.nan),
        "max_abs": max(map(largest_error, ordered), default=math.nan),
        "min_cosine": min((min(cosines(each)) for each in ordered if each.expected[0].size > 1), default=math.nan),
        "error_over_limit": max((finding.reading.load for finding in findings), default=math.nan),
    }
    return {name: float(value) for name, value in found.items() if math.isfinite(value)}
