"""An inspection as JSON data and as text."""

from typing import Any

from hil.diagnosis.cause import cause_lines
from hil.diagnosis.inspection import Inspection, InspectionTarget


def inspection_json(found: Inspection, target: InspectionTarget | None) -> dict[str, Any]:
    return {
        "target": target and {"soc": target.soc, "runtime": target.runtime_version},
        "causes": [cause.as_json() for cause in found.problems],
        "notes": [cause.as_json() for cause in found.doubts],
    }


def inspection_lines(found: Inspection, target: InspectionTarget | None) -> list[str]:
    lines = []
    if target:
        chain = ", ".join(spec.name for spec in target.delegates)
        version = target.runtime_version
        runtime = f"TFLite {version}" if version else "any TFLite (set one with --runtime)"
        verdict = "" if found.problems else " the file alone shows no problem."
        lines += ["", f"On {target.soc} with {chain} and {runtime}:{verdict}"]
    elif found.problems:
        lines += ["", "Problems:"]
    lines += cause_lines(found.problems)
    if found.doubts:
        lines += ["", "Only a run can tell:", *cause_lines(found.doubts)]
    return lines
