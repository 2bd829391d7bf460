"""Suggests a suite line with limits that would have passed, unless they would also pass a ruined output."""

import re
from typing import Any

from hil.checks.parity.comparison import OutputComparison
from hil.checks.parity.expectation import OutputLimits, ParityExpectation
from hil.checks.parity.finding import ParityFinding
from hil.checks.parity.outputs import OutputInfo
from hil.checks.parity.proof import could_fail
from hil.checks.parity.readings import round_up
from hil.inputs.tensor_specs import find_spec
from hil.text import yaml_flow

_MOST_OF_RANGE = 1 / 6
_LEAST = {"min_cosine": 0.9, "mask": 0.7}
_MOST_PLACES = 5
# Limits in steps are offered only for these tasks. A user cannot weigh one step of a box's corner or of a class map's
# score.
_JUDGED_BY_VALUE = ("tensor", "classify", "embed")


def is_within_noise(compared: OutputComparison) -> bool:
    """Whether only limits that the user wrote have failed, where the defaults would pass."""
    by_noise = compared.by_noise_alone
    return all(each.passed and not each.is_wide for each in by_noise) and all(each.fix for each in compared.failed)


def suggest(expectation: ParityExpectation, compared: OutputComparison) -> str:
    """Loosens only what failed, and tries the result before offering it."""
    advice = "The difference is within the model's own noise, so it passes without your limits. "
    advice = advice if is_within_noise(compared) else ""
    loosened: dict[int, OutputLimits] = {}
    for finding in compared.failed:
        position = finding.outputs[0].position
        fix = _safe_fix(finding, compared)
        if fix is None:
            return advice or "No limit is offered, since one that passed this would also pass a ruined output."
        loosened[position] = loosened.get(position, compared.user_limits.limits[position]).model_copy(update=fix)
    wider = _with_limits(expectation, compared, loosened)
    retried = OutputComparison(wider, compared.runs)
    by_default = {position for position, method in enumerate(retried.methods) if method.default}
    if retried.failed or not could_fail(retried) | by_default >= set(loosened):
        return advice or "No limit is offered, since loosening what failed does not give one that is safe."
    line = yaml_flow(wider.model_dump(mode="json", exclude_defaults=True))
    return f"{advice}If that is close enough, this passes: parity: {line}"


def _safe_fix(finding: ParityFinding, compared: OutputComparison) -> dict[str, Any] | None:
    output, task = finding.outputs[0], compared.runs.metric.task
    fix = dict(finding.fix)
    if "detections" in fix:
        return fix
    if "mask" in fix:
        return fix if fix["mask"].min_iou >= _LEAST["mask"] else None
    if (
        output.is_label
        or finding.is_lost_class
        or (output.position in task.outputs and task.name not in _JUDGED_BY_VALUE)
    ):
        return None
    finder = compared.fault_finders[output.position]
    largest, (low, high) = finder.largest_error, finder.bounds
    if "min_cosine" in fix:
        return fix if fix["min_cosine"] >= _LEAST["min_cosine"] else None
    if largest > max(_MOST_OF_RANGE * (high - low), output.rounding(high)) or fix.get("top_k", 0) > _MOST_PLACES:
        return None
    return fix or _largest_error(output, largest)


def _largest_error(output: OutputInfo, largest: float) -> dict[str, Any]:
    return {"max_steps": round(largest / output.step)} if output.step else {"max_abs": round_up(largest)}


def _with_limits(
    expectation: ParityExpectation, compared: OutputComparison, loosened: dict[int, OutputLimits]
) -> ParityExpectation:
    if len(loosened) == 1 and not expectation.outputs:
        (limits,) = loosened.values()
        if limits.detections or len(compared.outputs) == 1:
            return expectation.model_copy(update=_fields(limits))
    specs = compared.runs.pairing.specs
    keys = {spec.position: key for key in expectation.outputs if (spec := find_spec(key, specs))}
    own = dict(expectation.outputs)
    for position, limits in loosened.items():
        name = specs[position].name
        usable = re.fullmatch(r"[\w:/;. -]{1,60}", name) and find_spec(name, specs) is specs[position]
        own[keys.get(position, name if usable else position)] = OutputLimits.model_construct(**_fields(limits))
    return expectation.model_copy(update={"outputs": own})


def _fields(limits: OutputLimits) -> dict[str, Any]:
    return {name: getattr(limits, name) for name in OutputLimits.model_fields}
