"""Makes verdicts: adds the diagnosed causes to a check's own verdict, and fails a job that did not run."""

import json
import math
import traceback
from dataclasses import replace
from typing import get_args

from hil.checks import Case, Observation, Verdict
from hil.checks.delegation import CHECK as DELEGATION
from hil.checks.registry import AnyCheck
from hil.checks.verdict import Outcome
from hil.compiling import CompileFailed
from hil.diagnosis.cause import Cause, Code
from hil.diagnosis.compile_failure import compile_causes
from hil.diagnosis.diagnose import describe_failure, diagnose, fatal_warnings
from hil.errors import UsageError
from hil.model import Model, ModelError
from hil.protocol.codec import encode
from hil.protocol.evidence import Evidence
from hil.protocol.job import Job


def job_failure(job: Job, evidence: Evidence, model: Model) -> Verdict | None:
    """Return a failed verdict if the job failed, or logged a warning that makes its results invalid."""
    if evidence.status != "ok":
        return Verdict("fail", describe_failure(evidence), diagnose(job, evidence, model))
    fatal = fatal_warnings(evidence)
    return Verdict("fail", fatal[0].message, fatal) if fatal else None


def misplacement(case: Case, seen: Observation) -> Verdict | None:
    """Return a failed verdict if any load of the case's model and delegates misses the limits of `delegation`."""
    job, evidence, base = seen.job, seen.evidence, case.base_job
    if job.model != base.model or [one.name for one in job.delegates] != [one.name for one in base.delegates]:
        return None
    loads = [("", evidence.placement)] if evidence.placement else []
    loads += [("in one of its loads, ", load.placement) for load in evidence.loads if load.model == job.model.sha256]
    for when, placement in loads:
        loaded = replace(seen, evidence=replace(evidence, placement=placement))
        verdict = judge(DELEGATION, case.expectation_of(DELEGATION), loaded)
        if verdict.outcome != "pass":
            return replace(verdict, summary=when + verdict.summary, figures={})
    return None


def judge(check: AnyCheck, expectation: object, seen: Observation) -> Verdict:
    """Call the check's `judge`, and add the causes that diagnosis finds to a failure."""
    verdict = _recordable(check, check.judge(expectation, seen))
    if verdict.outcome != "fail":
        # Which cores a job ran on has no bearing on where its nodes were placed.
        return verdict if check.keeps_placement else _unless_unpinned(verdict, seen)
    found = diagnose(seen.job, seen.evidence, seen.model, check_failed=True)
    # A wrong node count is explained by whatever kept the delegate from its nodes, so that cause comes first.
    # For the other checks, their own finding comes first.
    first, rest = (found, verdict.causes) if check.keeps_placement else (verdict.causes, found)
    known_codes = {cause.code for cause in first}
    return replace(verdict, causes=(*first, *(cause for cause in rest if cause.code not in known_codes)))


def _unless_unpinned(verdict: Verdict, seen: Observation) -> Verdict:
    """Make a pass inconclusive if the job did not run on the requested cores, since others may be faster."""
    wanted, state = seen.job.tuning.cores, seen.evidence.state
    if verdict.outcome != "pass" or not wanted or state is None or set(state.cores) == set(wanted):
        return verdict
    summary = f"the job could not be pinned to `cores: {list(wanted)}`, and ran on {list(state.cores)}"
    return replace(verdict, outcome="inconclusive", summary=summary, details=(verdict.summary, *verdict.details))


def _recordable(check: AnyCheck, verdict: Verdict) -> Verdict:
    """Reject a malformed Verdict before it reaches the record, so that only its own test fails."""
    if not isinstance(verdict, Verdict) or verdict.outcome not in get_args(Outcome):
        raise TypeError(f"the check {check.name} must give a Verdict whose outcome is one of {get_args(Outcome)}.")
    for name, value in verdict.figures.items():
        if not (name in check.figures or name in verdict.declared) or not math.isfinite(value):
            raise TypeError(f"the check {check.name} gave {name} = {value}. A figure must be declared, and finite.")
    if unknown := {cause.code for cause in verdict.causes}.difference(get_args(Code)):
        raise TypeError(
            f"the check {check.name} gave the cause {min(unknown)}, which hil does not know. "
            "Use a code from docs/troubleshooting.md, or 'unknown'."
        )
    figures = {name: value if isinstance(value, int) else float(value) for name, value in verdict.figures.items()}
    verdict = replace(verdict, figures=figures)  # JSON cannot hold numpy's numbers.
    # This raises an error if any other field cannot be stored.
    json.dumps(encode(verdict))
    return verdict


def bad_input(error: UsageError) -> Verdict:
    if isinstance(error, CompileFailed):
        return Verdict("fail", str(error), compile_causes(error))
    if isinstance(error, ModelError):
        return Verdict("fail", str(error), (Cause("bad-model", str(error), "Give the case a readable .tflite file."),))
    return Verdict("fail", str(error), (Cause("bad-input", str(error), "Correct the case."),))


def check_crashed(error: Exception) -> Verdict:
    summary = f"the check raised {type(error).__name__}: {error}".splitlines()[0]
    cause = Cause("check-crashed", summary, "This is a bug in the check. Send the traceback to its authors.")
    return Verdict("fail", summary, (cause,), tuple("".join(traceback.format_exception(error)).splitlines()))


def lab_fault(faults: tuple[str, ...]) -> Verdict:
    remedy = "The model is not to blame. `hil doctor` checks the boards, and `hil boards` shows who holds them."
    return Verdict("lab-fault", faults[-1], (Cause("lab-fault", faults[-1], remedy),), faults[:-1])


def took_a_board_down(seen: Observation, faults: tuple[str, ...]) -> Verdict:
    summary = f"took a board down twice, in {seen.evidence.phase}"
    remedy = "Send the console log and a reproduction bundle (`hil bundle`) to the board's vendor."
    found = (cause for cause in diagnose(seen.job, seen.evidence, seen.model) if cause.code != "board-down")
    return Verdict("fail", summary, (Cause("board-down", f"The case {summary}.", remedy, faults), *found))
