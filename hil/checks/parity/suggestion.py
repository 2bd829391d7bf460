"""The tolerance that would have passed, as a line for a suite."""

import json
import re
from collections.abc import Sequence
from typing import Any

from hil.checks.parity.comparison import Finding, compare, could_fail, limits_by_position
from hil.checks.parity.expectation import Expectation, Limits
from hil.checks.parity.outputs import Output
from hil.inputs.tensor_specs import find_spec


def suggest(expectation: Expectation, outputs: Sequence[Output], failed: Sequence[Finding]) -> str:
    """Loosens only what failed, and tries the result before offering it."""
    loosened: dict[int, Limits] = {}
    for finding in failed:
        position = finding.output.spec.position
        loosened[position] = loosened.get(position, finding.limits).model_copy(update=finding.reading.fix)
    wider = _with_limits(expectation, outputs, loosened)
    limits = limits_by_position(wider, outputs)
    if not all(each.reading.passed for each in compare(outputs, limits)):
        return "No tolerance would pass."
    line = f"parity: {_flow(wider.model_dump(mode='json', exclude_defaults=True))}"
    if could_fail(outputs, limits) >= set(loosened):
        return f"If that is close enough, this passes: {line}"
    return f"No tolerance that could fail would pass: it would take `{line}`."


def _with_limits(expectation: Expectation, outputs: Sequence[Output], loosened: dict[int, Limits]) -> Expectation:
    one_result = len(outputs) == 1 or all(output.is_box_list for output in outputs)
    if one_result and len(loosened) == 1 and not expectation.outputs:
        (limits,) = loosened.values()
        if limits.detections or len(outputs) == 1:
            return expectation.model_copy(update=_fields(limits))
    specs = [output.spec for output in outputs]
    keys = {spec.position: key for key in expectation.outputs if (spec := find_spec(key, specs))}
    own = dict(expectation.outputs)
    for position, limits in loosened.items():
        name = specs[position].name
        usable = re.fullmatch(r"[\w:/;. -]{1,60}", name) and find_spec(name, specs) is specs[position]
        own[keys.get(position, name if usable else position)] = Limits.model_construct(**_fields(limits))
    return expectation.model_copy(update={"outputs": own})


def _fields(limits: Limits) -> dict[str, Any]:
    return {name: getattr(limits, name) for name in Limits.model_fields}


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    plain = isinstance(value, str) and re.fullmatch(r"\w[\w-]*", value) and value.lower() != "null"
    return str(value) if plain else json.dumps(value, ensure_ascii=False)
