"""The one place where a verdict is finished: judged, compared with the baseline, confirmed, and perhaps excused."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from typing import Protocol

from hil.checks import Change, NotCompared, Snapshot, Verdict
from hil.checks.delegation import CHECK as DELEGATION
from hil.checks.placement import off_accelerator
from hil.checks.registry import BASE_JOB_CHECKS, check_named
from hil.diagnosis.cause import Cause
from hil.errors import UsageError
from hil.inputs.models import model_of
from hil.runner.result import Earlier, Entry, Result
from hil.runner.slowdown import Retime, looks_far_slower, slowdown
from hil.runner.snapshots import compared, has_baseline, setup_changes, snapshot
from hil.suite.schema import KnownFailure

# These come from a missing file, a typo or a bug, so a known failure excuses them only if it names the cause.
_ONLY_BY_NAME = ("bad-input", "bad-model", "check-crashed")
# These make the model useless, so a known failure that is about a lesser fault does not excuse them.
_GRAVE = ("crash", "hang", "board-down", "kernel-fault", "npu-fault")
_GRAVE_OUTPUTS = ("output-zero", "output-nan", "output-frozen", "stale-buffer")
_CAUSE_OF_STATUS = {"crashed": "crash", "timeout": "hang"}
_BROKE = Change("regressed", "it passed before, and now gives no result", broke=True)


class Baseline(Protocol):
    label: str

    def approved(self, result: Result) -> Snapshot:
        """Raises NotCompared when there is none."""


def finish(
    item: str,
    judge: Callable[[], Result],
    baseline: Baseline,
    known: Sequence[KnownFailure] = (),
    retime: Retime | None = None,
) -> Entry:
    entry = _against(baseline, item, judge())
    if retime and entry.state == "pass" and entry.earlier and entry.earlier.invoke_ms:
        entry = _held_to_its_time(entry, baseline.approved(entry.result), baseline.label, retime)
    found, timed = entry.change, check_named(entry.result.subject.check).timed
    if timed and entry.met_expectation and found and found.trend == "regressed":
        # A whole run is sometimes slow for no visible reason, so measure again. Only the same board can clear it.
        second = _against(baseline, item, judge())
        if second.state == "pass" and second.change and second.board == entry.board:
            verdict = second.result.verdict
            details = (*verdict.details, f"This is a second run. The first looked like a regression: {found.text}")
            entry = _with_verdict(second, replace(verdict, details=details))
    return replace(entry, result=with_known_failures(entry.result, known, date.today()))


def _held_to_its_time(entry: Entry, before: Snapshot, label: str, retime: Retime) -> Entry:
    result, after = entry.result, snapshot(entry)
    if not (before.invoke_ms and looks_far_slower(before, after) and (timing := retime(result))):
        return entry
    if timing.outcome in ("fail", "lab-fault"):
        failure = replace(timing, summary=f"when it was timed, for looking far slower: {timing.summary}")
        return replace(_with_verdict(entry, failure), met_expectation=False, change=None)
    if result.evidence and "median_ms" in timing.figures:
        # Reports and `hil approve` should use the proper timing, not the rough one.
        evidence = replace(result.evidence, invoke_ms=(timing.figures["median_ms"],))
        entry = replace(entry, result=replace(result, evidence=evidence))
    if (found := slowdown(before.invoke_ms, timing)) is None:
        return entry
    found = replace(found, since=label, retimed=True)
    verdict = replace(result.verdict, details=(*result.verdict.details, timing.summary, *timing.details))
    return _with_verdict(replace(entry, change=found), _amended(verdict, found, tuple(setup_changes(before, after))))


def _against(baseline: Baseline, item: str, result: Result) -> Entry:
    if result.main_graph:
        return _about_a_signature(_against(baseline, item, result.main_graph), result)
    verdict, nodes = result.verdict, None
    if result.job and result.evidence and result.evidence.placement:
        with suppress(UsageError, IndexError):  # the model's file changed under the run
            nodes = off_accelerator(result.job, result.evidence.placement, model_of(result.job.model))
    entry = Entry(item, result, nodes, met_expectation=verdict.outcome == "pass")
    no_result = verdict.outcome == "fail" and not verdict.figures
    # A check that has no baseline of its own is compared with that of `delegation`, whose job it shares.
    shares_baseline = (
        no_result and result.board is not None and result.subject.check in BASE_JOB_CHECKS and not has_baseline(result)
    )
    if not (has_baseline(result) or shares_baseline):
        return _with_earlier_pass(entry, baseline)
    held_as = replace(result, subject=replace(result.subject, check=DELEGATION.name)) if shares_baseline else result
    try:
        before, after = baseline.approved(held_as), snapshot(entry)
        if not shares_baseline:
            entry = replace(entry, earlier=Earlier.of(baseline.label, before))
        if verdict.outcome not in ("pass", "fail"):
            raise NotCompared("it gave no answer")
        found = _BROKE if no_result else compared(check_named(result.subject.check), before, after)
        found = replace(found, since=baseline.label)
    except NotCompared as reason:
        return entry if shares_baseline else replace(entry, not_compared=str(reason))
    except UsageError as error:
        cause = Cause("bad-input", str(error), "Mend the baseline and run again.")
        return _with_verdict(entry, replace(verdict, outcome="fail", summary=str(error), causes=(cause,)))
    return _with_verdict(replace(entry, change=found), _amended(verdict, found, tuple(setup_changes(before, after))))


def _with_earlier_pass(entry: Entry, baseline: Baseline) -> Entry:
    """A check with no figures to compare can still be reported as having worked before."""
    if entry.state == "fail" and entry.result.board:
        with suppress(NotCompared, UsageError):  # The case's other checks report a damaged baseline.
            return replace(entry, earlier=Earlier.of(baseline.label, baseline.approved(entry.result)))
    return entry


def _about_a_signature(main: Entry, result: Result) -> Entry:
    """A baseline is of the main graph, so another signature's nodes and times are not compared with it."""
    verdict = replace(result.verdict, causes=(*result.verdict.causes, *main.result.verdict.causes))
    if main.state == "fail" and verdict.outcome != "fail":  # Doubt about a signature must not hide a regression.
        verdict = replace(verdict, outcome="fail", summary=main.result.verdict.summary)
        result = replace(result, failed_signature="")
    earlier = main.earlier and replace(main.earlier, invoke_ms=None)
    return replace(
        main, result=replace(result, verdict=verdict, main_graph=None), met_expectation=False, earlier=earlier
    )


def _with_verdict(entry: Entry, verdict: Verdict) -> Entry:
    return replace(entry, result=replace(entry.result, verdict=verdict))


def _amended(verdict: Verdict, found: Change, also_changed: tuple[str, ...]) -> Verdict:
    message = f"{found.text}, against baseline '{found.since}'"
    if found.trend == "inconclusive" and verdict.outcome == "pass":
        return replace(verdict, outcome="inconclusive", summary=message)
    if found.trend != "regressed":
        return verdict
    remedy = "Look at what else changed since the baseline."
    if verdict.outcome == "pass":
        remedy += " If the change is intended, accept it with `hil approve`."
        cause = Cause("regression", message, remedy, also_changed)
        return replace(verdict, outcome="fail", summary=message, causes=(cause, *verdict.causes))
    remedy += " The check also fails on its own, so this result cannot become the baseline."
    return replace(verdict, causes=(*verdict.causes, Cause("regression", message, remedy, also_changed)))


def with_known_failures(result: Result, known: Sequence[KnownFailure], today: date) -> Result:
    """A known failure is excused until it expires, passes or fails for another reason."""
    verdict = result.verdict
    entries = [entry for entry in known if entry.check in (None, result.subject.check)]
    if not entries or verdict.outcome not in ("pass", "fail"):
        return result
    if verdict.outcome == "pass":
        problem = (
            f"passes, but is listed as a known failure ({entries[0].reason}). Remove the entry, or name its check."
        )
        return replace(result, verdict=_failed(verdict, problem))
    objections = [_objection(entry, result, today) for entry in entries]
    if all(objections):
        return replace(result, verdict=_failed(verdict, str(objections[0])))
    entry = entries[objections.index(None)]
    return replace(result, known_failure=entry.reason, known_until=str(entry.until) if entry.until else None)


def _objection(entry: KnownFailure, result: Result, today: date) -> str | None:
    codes: list[str] = [cause.code for cause in result.verdict.causes] or ["unknown"]
    # A diagnosis may replace the cause `crash` or `hang` with its root cause. An entry may name either.
    died = _CAUSE_OF_STATUS.get(result.evidence.status) if result.evidence else None
    codes += [died] if died else []
    if entry.until and today > entry.until:
        return f"the known failure ({entry.reason}) expired on {entry.until}. Fix it, or set a later date."
    if (entry.cause not in codes) if entry.cause else (codes[0] in _ONLY_BY_NAME):
        expected = f", not {entry.cause}" if entry.cause else ""
        return f"this is not the known failure ({entry.reason}): the cause is {codes[0]}{expected}."
    grave = [code for code in codes if code in (*_GRAVE, *_GRAVE_OUTPUTS)]
    if grave and entry.cause not in grave and not (died and entry.cause == codes[0]):
        return f"the known failure ({entry.reason}) does not cover {grave[0]}. Only `cause: {grave[0]}` would."
    return None


def _failed(verdict: Verdict, problem: str) -> Verdict:
    return replace(verdict, outcome="fail", summary=problem, details=(verdict.summary, *verdict.details))
