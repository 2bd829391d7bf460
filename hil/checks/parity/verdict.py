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

# These faults make healthy nodes look wrong from the second invoke on.
_FAULTS_AFTER_THE_FIRST_INVOKE = ("output-frozen", "stale-buffer", "output-drift")


@np.errstate(all="ignore")  # Garbage from a board may overflow.
def judge(expectation: ParityExpectation, compared: OutputComparison | Incomparable, nodes: NodeVerdict) -> Verdict:
    if isinstance(compared, Incomparable):
        return _incomparable_verdict(compared.cause, nodes)
    excused = [each for each in compared.failed if _is_rounding(each, nodes)]
    failed = [each for each in compared.failed if each not in excused]
    outcome, causes = _outcome_and_causes(expectation, compared, failed, nodes)
    details = _details(compared, nodes, excused)
    figures = _output_figures(compared, excused) | _node_figures(nodes, causes)
    kept = node_errors(nodes.follow_up.nodes)
    lead = failed[0] if failed else compared.lead
    pictures = ParityPictures.of(compared, lead) if lead else None
    if outcome == "fail":
        kept = kept | (pictures.for_the_record() if pictures else {})
        return Verdict(outcome, causes[0].message, causes, details, figures, kept=kept)
    summary = f"{causes[0].message} {causes[0].remedy}" if causes else _agreement(compared, nodes, excused)
    return Verdict(outcome, summary, causes, details, figures, kept=kept or None, live=pictures)


def _incomparable_verdict(cause: Cause, nodes: NodeVerdict) -> Verdict:
    kept = node_errors(nodes.follow_up.nodes)
    causes = _with_wrong_nodes([cause], nodes)
    details = tuple(nodes.details()) if cause.code.startswith("output-") else ()
    return Verdict("fail", causes[0].message, causes, details, nodes.figures() if kept else {}, kept=kept)


def _outcome_and_causes(
    expectation: ParityExpectation, compared: OutputComparison, failed: list[ParityFinding], nodes: NodeVerdict
) -> tuple[Outcome, tuple[Cause, ...]]:
    if causes := _with_wrong_nodes(_causes_of_the_outputs(expectation, compared, failed, nodes), nodes):
        return "fail", causes
    if lack := lack_of_proof(compared, nodes):
        outcome, cause = lack
        return outcome, (cause,)
    return "pass", ()


def _details(compared: OutputComparison, nodes: NodeVerdict, excused: list[ParityFinding]) -> tuple[str, ...]:
    lines = [*nodes.details(), *_method_lines(compared)]
    lines += [str(each) for each in compared.findings if each.passed]
    lines += [f"{each}; that is rounding which adds up, since every node is right" for each in excused]
    return tuple(lines)


def _node_figures(nodes: NodeVerdict, causes: tuple[Cause, ...]) -> dict[str, float]:
    """Give no figures when nodes only look wrong because the board's outputs are frozen or drift."""
    is_unjudged = nodes.failing and all(cause.code != "wrong-node" for cause in causes)
    return {} if is_unjudged else nodes.figures()


def _is_rounding(finding: ParityFinding, nodes: NodeVerdict) -> bool:
    """Whether a tensor is over its default limit only because the rounding of correct nodes adds up.

    This never excuses a decoded answer, such as a class or a box: a changed answer harms the user whatever its cause.
    """
    is_by_default = bool(finding.subject) and not finding.fix
    return (
        is_by_default and nodes.are_all_right and finding.outputs[0].position in nodes.follow_up.explained_by_rounding
    )


def _with_wrong_nodes(causes: list[Cause], nodes: NodeVerdict) -> tuple[Cause, ...]:
    """Add what the node comparison found to the causes from the outputs, with the likeliest root cause first."""
    if not nodes.failing:
        return tuple(filter(None, (nodes.uninitialised, *causes)))
    if (
        causes
        and causes[0].code in _FAULTS_AFTER_THE_FIRST_INVOKE
        and all(each.is_right_at_first for each in nodes.failing)
    ):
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
    suggested_limit = suggest(expectation, compared)
    if _is_right_only_at_first(lead, nodes, runs.stateful):
        return [_drift_cause(lead, runs.stateful, suggested_limit, evidence)]
    what = "outputs" if lead.subject else ANSWERS[runs.metric.task.name]
    message = f"The board's {what} differ from the reference's; {lead}."
    if nodes.are_all_right:
        message += " No single node is wrong."
    remedy = _mismatch_remedy(expectation, compared, failed, nodes, suggested_limit)
    return [Cause("output-mismatch", message, remedy, evidence)]


def _is_right_only_at_first(lead: ParityFinding, nodes: NodeVerdict, is_stateful: bool) -> bool:
    if nodes.follow_up.is_right_when_first:
        return True
    # A later step of a stateful model cannot be run again as the first invoke. So for such a model, the evidence is a
    # first step whose error is far smaller than that of every other.
    return is_stateful and 10 * lead.by_sample[0] < min(lead.by_sample[1:], default=0) and not nodes.failing


def _drift_cause(lead: ParityFinding, is_stateful: bool, suggested_limit: str, evidence: tuple[str, ...]) -> Cause:
    if is_stateful:
        advice = "The model keeps state between invokes, and the delegate may lose it."
    else:
        advice = f"Invoke may overwrite its own inputs or constants. {TO_VENDOR}"
    is_second_right = len(set(lead.by_sample)) > 1 and lead.by_sample[1] <= 0.3
    message = f"Only the first {'invokes are' if is_second_right else 'invoke is'} right; {lead}."
    return Cause("output-drift", message, f"{advice} {suggested_limit}", evidence)


def _mismatch_remedy(
    expectation: ParityExpectation,
    compared: OutputComparison,
    failed: list[ParityFinding],
    nodes: NodeVerdict,
    limit: str,
) -> str:
    """`limit` is the sentence that suggests a limit with which the outputs would pass."""
    if any(each.outputs[0].is_box_list and each.fix.keys() - {"detections"} for each in failed):
        return "Detections of nearly equal score change places. Use `detections`, which matches boxes in any order."
    if nodes.follow_up.nodes.wrong or is_within_noise(compared):
        return limit
    if not nodes.are_all_right:
        return f"Find the node with `hil bisect` and this test's name. {limit}"
    if isinstance(expectation.reference, str) and nodes.are_the_sources:
        return f"Rounding adds up, or fused nodes go wrong: `hil bisect` and this test's name finds where. {limit}"
    return f"The board computes its file rightly, so it is that file which differs from the reference. {limit}"


def _agreement(compared: OutputComparison, nodes: NodeVerdict, excused: list[ParityFinding]) -> str:
    """Return the summary of a pass, which says what was compared."""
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


def _method_lines(compared: OutputComparison) -> list[str]:
    runs, task = compared.runs, compared.runs.metric.task
    lines = [f"task: {task.name}, recognised by {task.recognised_by}", *map(str, compared.methods)]
    if runs.noise.assumed:
        lines.append("noise: assumed, since it cannot be measured for this model on the host")
    elif any(method.default for method in compared.methods):
        lines.append(f"noise: measured on the host, on {len(runs.noise.first)} of {count(len(runs), 'sample')}")
    return lines


def _output_figures(compared: OutputComparison, excused: list[ParityFinding]) -> dict[str, float]:
    findings = [each for each in compared.findings if each not in excused]
    found = compared.extremes | {
        "answer_distance": max((each.distance for each in findings if each.distance is not None), default=math.nan),
        "error_over_limit": max((each.over_limit for each in findings), default=math.nan),
        "error_over_noise": max((each.over_noise for each in compared.by_noise_alone), default=math.nan),
    }
    return {name: float(value) for name, value in found.items() if math.isfinite(value)}
