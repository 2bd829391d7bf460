"""Diagnoses outputs that froze or changed.

Only the first stage that failed is named, since later ones then fail too.
"""

from typing import Annotated

from pydantic import Field

from hil.checks.timed import TimingConditions
from hil.diagnosis.cause import Cause
from hil.protocol.stability import OutputDifference, StabilityMeasurement

_TO_VENDOR = "Try the chain without the accelerator to confirm, then send the vendor a `hil bundle` of this case."


class RepeatabilityLimits(TimingConditions):
    """Limits on how far an output may differ from the model's own first output for the same input."""

    max_steps: Annotated[int, Field(ge=0)] = 0
    max_rel: Annotated[float, Field(ge=0)] = 1e-5

    def forbids(self, difference: OutputDifference) -> bool:
        return difference.size is None or difference.size > (self.max_steps if difference.integer else self.max_rel)


def wrong_answers(measurement: StabilityMeasurement, tolerance: RepeatabilityLimits) -> Cause | None:
    beyond = list(filter(tolerance.forbids, measurement.differences))
    for stage in measurement.stages:
        # Test for NaN first, because NaN for every input also looks like a freeze.
        if non_finite := [difference for difference in beyond if difference.stage == stage and difference.size is None]:
            return _changed(non_finite)
        if measurement.freeze and measurement.freeze.stage == stage:
            return _frozen(f"From {measurement.freeze.where} on, different inputs gave the same output.")
        if changed := [difference for difference in beyond if difference.stage == stage]:
            if not measurement.responds and stage == "reload":
                return _frozen("Every input gave the output of the first one that the interpreter saw.")
            return _changed(changed)
    if not measurement.responds:
        return Cause(
            "reference-constant",
            "Every input gave the same output from the start, so a freeze could not have shown.",
            "Give the case at least two `inputs:` that the model answers differently. If `parity` shows that it "
            "does so on the CPU, the delegate's output is stuck.",
        )
    return None


def _frozen(message: str) -> Cause:
    return Cause("output-frozen", message, f"The driver has stopped computing without an error. {_TO_VENDOR}")


def _changed(changed: list[OutputDifference]) -> Cause:
    first, evidence = changed[0], tuple(map(describe, changed))
    if first.stage == "cache":
        return Cause(
            "cache-mismatch",
            f"The answers depend on the graph cache: {evidence[0]}.",
            "Delete the cache file, and give each model a path of its own: a delegate may load any file that it "
            "finds there without checking which model it was compiled from.",
            evidence,
        )
    if first.stage == "together":
        return Cause(
            "models-interfere",
            f"With several models loaded, {evidence[0]}.",
            "Run each model in a process of its own, and report it to the delegate's vendor.",
            evidence,
        )
    if first.size is None:
        return Cause("output-nan", f"For the same input, {evidence[0]}.", _TO_VENDOR, evidence)
    worst = max(difference.size or 0.0 for difference in changed if difference.integer == first.integer)
    tolerance = f"max_steps: {worst:.0f}" if first.integer else f"max_rel: {worst * 1.01:.3g}"
    remedy = f"If the delegate is known not to repeat itself exactly, `{tolerance}` allows this. {_TO_VENDOR}"
    return Cause("output-drift", f"For the same input, {evidence[0]}.", remedy, evidence)


def describe(difference: OutputDifference) -> str:
    if difference.size is None:
        return (
            f"output '{difference.output}' changed at {difference.where}, and became NaN, infinite or of another size"
        )
    size = (
        f"{difference.size:g} step{'' if difference.size == 1 else 's'}"
        if difference.integer
        else f"{difference.size:.3g} of its largest value"
    )
    return f"output '{difference.output}' changed at {difference.where}, by up to {size}"
