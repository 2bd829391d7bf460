"""The verdict, with its causes and figures."""

import math
from dataclasses import replace

import numpy as np

from hil.checks.parity.comparison import Comparison
from hil.checks.parity.expectation import Expectation
from hil.checks.parity.faults import only_zeros_are_wrong
from hil.checks.parity.outputs import Incomparable
from hil.checks.parity.pictures import Shown
from hil.checks.parity.proof import lack_of_proof
from hil.checks.parity.reading import Finding
from hil.checks.parity.runs import Runs
from hil.checks.parity.suggestion import is_within_noise, suggest
from hil.checks.verdict import Verdict
from hil.diagnosis.cause import Cause
from hil.text import count

_ANSWERS = {
    "classify": "classes",
    "detect": "detections",
    "instances": "detections and masks",
    "segment": "masks",
    "pose": "poses",
    "embed": "embeddings",
}


def judge(expectation: Expectation, runs: Runs) -> Verdict:
    if not runs.reference or len(runs.got) != len(runs):
        message = f"The board gave outputs for {count(len(runs.got), 'sample')}, and the reference for {len(runs)}."
        remedy = "Golden files must hold one set of outputs for each input."
        return Verdict("fail", message, (Cause("output-mismatch" if runs else "reference-failed", message, remedy),))
    with np.errstate(all="ignore"):  # Garbage from a board may overflow.
        try:
            return _verdict(expectation, Comparison(expectation, runs))
        except Incomparable as error:
            return Verdict("fail", error.cause.message, (error.cause,))


def _verdict(expectation: Expectation, compared: Comparison) -> Verdict:
    findings, failed, limits = compared.findings, compared.failed, compared.written.limits
    details = [*_method(compared), *(str(each) for each in findings if each.passed)]
    details += [
        f"{each}: not compared: {reason}" for each in compared.outputs if (reason := limits[each.position].skip)
    ]
    causes = compared.faults()
    if failed and not causes:
        causes = [_mismatch(expectation, compared)]
    elif failed:
        causes[0] = replace(causes[0], evidence=tuple(map(str, failed)))
    if not causes:
        strict = compared.could_fail()
        causes = [cause] if (cause := lack_of_proof(compared, strict)) else []
        lax = (watch.output for watch in compared.watches if watch.varies and watch.output.position not in strict)
        details += [f"{each}: its limits could not have failed" for each in lax if each.keeps_its_order]
    lead = failed[0] if failed else max(findings, key=lambda finding: finding.load, default=None)
    shown = Shown.of(compared, lead) if lead else None
    if causes:
        kept = shown.for_the_record() if shown else None
        return Verdict("fail", causes[0].message, tuple(causes), tuple(details), _figures(compared), kept=kept)
    runs = compared.runs
    samples = f"{count(len(runs), 'step')} in sequence" if runs.stateful else count(len(runs), "sample")
    summary = f"{samples} agree{'s' * (len(runs) == 1)} as {_compared_as(compared)}; {lead}"
    return Verdict("pass", summary, details=tuple(details), figures=_figures(compared), live=shown)


def _compared_as(compared: Comparison) -> str:
    """Findings about answers have no subject, and a written `detections` has that for one."""
    subjects = {finding.subject for finding in compared.findings}
    kinds = [_ANSWERS[compared.runs.gauge.task.name]] if subjects & {"", "detections"} else []
    return " and ".join(kinds + ["tensors"] * bool(subjects - {"", "detections"}))


def _method(compared: Comparison) -> list[str]:
    runs, task = compared.runs, compared.runs.gauge.task
    lines = [f"task: {task.name}, recognised by {task.recognised_by}"]
    if task.name != "tensor" and not compared.by_answers:
        why = "finds nothing clear in these inputs" if compared.against_noise.has_answers else "is given a batch"
        how = "box by box" if compared.outputs[task.outputs[0]].is_box_list else "as tensors"
        invents = any(not each.subject for each in compared.failed)
        lines.append(f"compared {how}, since the model {why}" + "; its faint answers are far off too" * invents)
    elif compared.also_as_tensors:
        lines.append("the limits are wide, so the outputs must also agree as tensors; more inputs would narrow them")
    if runs.noise.assumed:
        lines.append("noise: assumed, since it cannot be measured for this model on the host")
    elif compared.written.left_to_noise:
        lines.append(f"noise: measured on the host, on {len(runs.noise.first)} of {count(len(runs), 'sample')}")
    return lines


def _mismatch(expectation: Expectation, compared: Comparison) -> Cause:
    runs, failed = compared.runs, compared.failed
    lead, evidence = failed[0], tuple(map(str, failed[1:]))
    if lead.subject and (zeros := only_zeros_are_wrong(runs.pairs(lead.worst_sample)[lead.outputs[0].position])):
        return zeros
    limit = suggest(expectation, compared)
    graded = [each for each in failed if each.over_noise or each.fix]  # The others are about the set alone.
    if len(runs) > 2 and graded and all(map(_spares_only_the_first, graded)):
        advice = (
            "The model keeps state between invokes, and the delegate may lose it."
            if runs.stateful
            else "Invoke may overwrite its own inputs or constants. Report it to the delegate's vendor."
        )
        return Cause("output-drift", f"Only the first invoke is right; {lead}.", f"{advice} {limit}", evidence)
    what = "outputs" if lead.subject else _ANSWERS[runs.gauge.task.name]
    message = f"The board's {what} differ from the reference's; {lead}."
    if any(each.outputs[0].is_box_list and each.fix.keys() - {"detections"} for each in failed):
        remedy = "Detections of nearly equal score change places. Use `detections`, which matches boxes in any order."
        return Cause("output-mismatch", message, remedy, evidence)
    bisect = "" if is_within_noise(compared) else "Find the node with `hil bisect` and this test's name. "
    return Cause("output-mismatch", message, bisect + limit, evidence)


def _spares_only_the_first(finding: Finding) -> bool:
    """Rounding that happens to spare the first sample is not that much smaller there."""
    first, *others = finding.sample_loads
    return first <= 1 and 10 * first < min(others) and min(others) > 0.3


def _figures(compared: Comparison) -> dict[str, float]:
    distances = (each.distance for each in compared.findings if each.distance is not None)
    found = compared.extremes | {
        "answer_distance": max(distances, default=math.nan),
        "error_over_limit": max((each.load for each in compared.findings), default=math.nan),
        "error_over_noise": max((each.over_noise for each in compared.by_noise_alone), default=math.nan),
    }
    return {name: float(value) for name, value in found.items() if math.isfinite(value)}
