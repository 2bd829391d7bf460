"""The verdict on the outputs and the nodes together, with its causes and figures."""

import math
from dataclasses import replace

import numpy as np

from hil.checks.parity.comparison import OutputComparison
from hil.checks.parity.expectation import ParityExpectation
from hil.checks.parity.finding import ParityFinding
from hil.checks.parity.method import ANSWERS
from hil.checks.parity.outputs import Incomparable
from hil.checks.parity.pictures import ParityPictures, node_errors
from hil.checks.parity.proof import lack_of_proof
from hil.checks.parity.suggestion import is_within_noise, suggest
from hil.checks.parity.wrong_nodes import NodeVerdict
from hil.checks.verdict import Outcome, Verdict
from hil.diagnosis.cause import Cause
from hil.diagnosis.remedies import TO_VENDOR
from hil.text import count

# These make healthy nodes look wrong from the second invoke on.
_OF_THE_SEQUENCE = ("output-frozen", "stale-buffer", "output-drift")


@np.errstate(all="ignore")  # Garbage from a board may overflow.
def judge(expectation: ParityExpectation, compared: OutputComparison | Incomparable, nodes: NodeVerdict) -> Verdict:
    kept = node_errors(nodes.follow_up.nodes)
    if isinstance(compared, Incomparable):
        causes = _with_wrong_nodes([compared.cause], nodes)
        details = tuple(nodes.details()) if compared.cause.code.startswith("output-") else ()
        return Verdict("fail", causes[0].message, causes, details, nodes.figures() if kept else {}, kept=kept)
    excused = [each for each in compared.failed if _is_rounding(each, nodes)]
    failed = [each for each in compared.failed if each not in excused]
    causes = _with_wrong_nodes(_causes_of_the_outputs(expectation, compared, failed, nodes), nodes)
    outcome: Outcome = "fail" if causes else "pass"
    if not causes and (lack := lack_of_proof(compared, nodes)):
        outcome, causes = lack[0], (lack[1],)
    lines = [*nodes.details(), *_method(compared), *(str(each) for each in compared.findings if each.passed)]
    lines += [f"{each}; that is rounding which adds up, since every node is right" for each in excused]
    shown = ParityPictures.of(compared, lead) if (lead := next(iter(failed), compared.lead)) else None
    # The nodes of a frozen or drifting board are neither right nor to blame.
    is_unjudged = nodes.failing and all(cause.code != "wrong-node" for cause in causes)
    verdict = Verdict(
        outcome, "", causes, tuple(lines), _figures(compared, excused) | ({} if is_unjudged else nodes.figures())
    )
    if outcome == "fail":
        return replace(verdict, summary=causes[0].message, kept=kept | (shown.for_the_record() if shown else {}))
    summary = f"{causes[0].message} {causes[0].remedy}" if causes else _agreement(compared, nodes, excused)
    return replace(verdict, summary=summary, kept=kept or None, live=shown)


def _is_rounding(finding: ParityFinding, nodes: NodeVerdict) -> bool:
    """Answers are never excused, since a changed one harms the user whatever its cause."""
    is_by_default = bool(finding.subject) and not finding.fix
    return (
        is_by_default and nodes.are_all_right and finding.outputs[0].position in nodes.follow_up.explained_by_rounding
    )


def _with_wrong_nodes(causes: list[Cause], nodes: NodeVerdict) -> tuple[Cause, ...]:
    if not nodes.failing:
        return tuple(filter(None, (nodes.uninitialised, *causes)))
    if causes and causes[0].code in _OF_THE_SEQUENCE and all(each.is_right_at_first for each in nodes.failing):
        return tuple(causes)
    wrong = filter(None, (nodes.cause(outputs_agree=not causes), nodes.uninitialised))
    return (*causes, *wrong) if causes and nodes.are_mostly_wrong else (*wrong, *causes)


def _causes_of_the_outputs(
    expectation: ParityExpectation, compared: OutputComparison, failed: list[ParityFinding], nodes: NodeVerdict
) -> list[Cause]:
    if compared.faults:
        return [replace(compared.faults[0], evidence=tuple(map(str, failed))), *compared.faults[1:]]
    if not failed:
        return []
    runs, lead, evidence = compared.runs, failed[0], tuple(map(str, failed[1:]))
    limit = suggest(expectation, compared)
    # A step of a sequence cannot be run first, so there the first step must be far better than all the others.
    is_first_step_right = runs.stateful and 10 * lead.by_sample[0] < min(lead.by_sample[1:], default=0)
    if nodes.follow_up.is_right_when_first or (is_first_step_right and not nodes.failing):
        advice = (
            "The model keeps state between invokes, and the delegate may lose it."
            if runs.stateful
            else f"Invoke may overwrite its own inputs or constants. {TO_VENDOR}"
        )
        first = "invokes are" if len(set(lead.by_sample)) > 1 and lead.by_sample[1] <= 0.3 else "invoke is"
        return [Cause("output-drift", f"Only the first {first} right; {lead}.", f"{advice} {limit}", evidence)]
    what = "outputs" if lead.subject else ANSWERS[runs.metric.task.name]
    message = f"The board's {what} differ from the reference's; {lead}."
    message += " No single node is wrong." if nodes.are_all_right else ""
    if any(each.outputs[0].is_box_list and each.fix.keys() - {"detections"} for each in failed):
        remedy = "Detections of nearly equal score change places. Use `detections`, which matches boxes in any order."
    elif nodes.follow_up.nodes.wrong or is_within_noise(compared):
        remedy = limit
    elif nodes.are_all_right and not (isinstance(expectation.reference, str) and nodes.are_the_sources):
        remedy = f"The board computes its file rightly, so it is that file which differs from the reference. {limit}"
    elif nodes.are_all_right:
        remedy = f"Rounding adds up, or fused nodes go wrong: `hil bisect` and this test's name finds where. {limit}"
    else:
        remedy = f"Find the node with `hil bisect` and this test's name. {limit}"
    return [Cause("output-mismatch", message, remedy, evidence)]


def _agreement(compared: OutputComparison, nodes: NodeVerdict, excused: list[ParityFinding]) -> str:
    runs, methods = compared.runs, compared.methods
    samples = f"{count(len(runs), 'step')} in sequence" if runs.stateful else count(len(runs), "sample")
    if excused:
        return f"{nodes.summary()}, so the outputs of {samples} differ only by rounding that adds up"
    as_answers = [
        each.as_answer or each.default in ("shapes", "boxes") or "detections" in each.limits
        for each in methods
        if not each.skip
    ]
    kinds = [ANSWERS[runs.metric.task.name]] if any(as_answers) else []
    kinds += [] if all(as_answers) else ["tensors"]
    outputs = f"{samples} agree{'s' * (len(runs) == 1)} as {' and '.join(kinds)}"
    return "; ".join(map(str, filter(None, (nodes.summary(), outputs, compared.lead))))


def _method(compared: OutputComparison) -> list[str]:
    runs, task = compared.runs, compared.runs.metric.task
    lines = [f"task: {task.name}, recognised by {task.recognised_by}", *map(str, compared.methods)]
    if runs.noise.assumed:
        lines.append("noise: assumed, since it cannot be measured for this model on the host")
    elif any(method.default for method in compared.methods):
        lines.append(f"noise: measured on the host, on {len(runs.noise.first)} of {count(len(runs), 'sample')}")
    return lines


def _figures(compared: OutputComparison, excused: list[ParityFinding]) -> dict[str, float]:
    findings = [each for each in compared.findings if each not in excused]
    found = compared.extremes | {
        "answer_distance": max((each.distance for each in findings if each.distance is not None), default=math.nan),
        "error_over_limit": max((each.over_limit for each in findings), default=math.nan),
        "error_over_noise": max((each.over_noise for each in compared.by_noise_alone), default=math.nan),
    }
    return {name: float(value) for name, value in found.items() if math.isfinite(value)}
