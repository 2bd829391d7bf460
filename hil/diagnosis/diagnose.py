"""Finds the causes of a job's failure. What the interpreter reported counts for more than what was only logged."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from hil.diagnosis import chain, custom_ops, inspection, remedies
from hil.diagnosis.cause import Cause
from hil.diagnosis.log import SearchableLog
from hil.diagnosis.log_causes import RankedCause, in_order, leading_to_the_board, log_findings, signature_findings
from hil.diagnosis.log_placement import LogPlacement, Rollback
from hil.diagnosis.op_versions import tensorflow_version
from hil.diagnosis.quantisation import degenerate_scales, invalid_axes, misread_scales
from hil.diagnosis.runtime_errors import runtime_findings
from hil.diagnosis.signature_defs import stale_for
from hil.diagnosis.signatures import SIGNATURES, Role
from hil.diagnosis.signatures.system import FRAME
from hil.model import Model
from hil.protocol.evidence import Evidence
from hil.protocol.job import Job, may_compile
from hil.protocol.stability import StabilityMeasurement, StabilityTask

_FATAL = tuple(signature for signature in SIGNATURES if signature.fatal)
_CRASHES = tuple(signature for signature in SIGNATURES if signature.code == "crash")
_LAST_LINES = 3


def diagnose(job: Job, evidence: Evidence, model: Model, *, check_failed: bool = False) -> tuple[Cause, ...]:
    """Return the causes of what went wrong in a job, with the root cause first.

    A healthy run has none, unless `check_failed` is set and the model's file holds a likely reason.
    """
    if other := _failed_companion(job, evidence):
        return _companion_causes(other, job, evidence)
    certain = _certain_from_the_file(job, evidence, model, check_failed)
    suspects = list(certain)
    if check_failed and job.delegates:
        suspects += inspection.why_not_taken(model, job.delegates[0])
    idle = chain.idle_accelerator(job, evidence)
    are_all_applied = all(outcome.state == "applied" for outcome in evidence.delegates)
    if evidence.status == "ok" and are_all_applied and not idle:
        in_the_file = (*suspects, *misread_scales(model), *degenerate_scales(model)) if check_failed else ()
        return fatal_warnings(evidence) + in_the_file
    reported = [*suspects, *chain.causes(job, evidence)]
    if idle:
        reported += inspection.why_not_taken(model, idle)
        reported += [*inspection.unconverted(model, idle), chain.took_nothing(idle)]
    causes = _with_the_log(reported, job, evidence, model)
    if evidence.status != "ok" and not causes:
        return (_unknown(evidence),)
    return _root_cause_first(causes, certain, evidence)


def _certain_from_the_file(job: Job, evidence: Evidence, model: Model, check_failed: bool) -> tuple[Cause, ...]:
    """Return what must fail on this board, going by the model's file alone."""
    soc, npu = (evidence.board.soc, evidence.board.npu) if evidence.board else ("", None)
    target = inspection.InspectionTarget(soc, npu, job.delegates, tensorflow_version(evidence.engine))
    certain = inspection.blockers(model, target)
    if check_failed or evidence.status != "ok":
        certain += stale_for(job, model)
    return certain


def _with_the_log(reported: list[Cause], job: Job, evidence: Evidence, model: Model) -> tuple[Cause, ...]:
    """Merge the causes that the interpreter reported with those in the logs, and with how the job ended."""
    log = _log(evidence)
    logged = _faults_in(log, evidence, LogPlacement(log).rollbacks)
    if evidence.status != "ok":
        reported = [*reported, *_unresolved(evidence, reported, logged), *_ending(job, evidence)]
    causes = _merged(reported, [each for each in logged if not _is_the_delegate_itself(each, job)])
    return tuple(_with_fence_remedy(cause, job, model) for cause in _with_the_file(model, causes))


def _root_cause_first(causes: tuple[Cause, ...], certain: tuple[Cause, ...], evidence: Evidence) -> tuple[Cause, ...]:
    # A fault that is certain from the file explains whatever the driver logged afterwards.
    roots = {cause.code for cause in certain}
    causes = tuple(sorted(causes, key=lambda cause: cause.code not in roots))
    # The reason why an optional delegate was dropped does not explain why the others then failed.
    if any(outcome.state == "dropped" for outcome in evidence.delegates):
        return causes
    return leading_to_the_board(causes)


def fatal_warnings(evidence: Evidence) -> tuple[Cause, ...]:
    """Return the causes in the log that fail a run even though it gave its outputs."""
    return in_order(signature_findings(_log(evidence), _FATAL))


def _failed_companion(job: Job, evidence: Evidence) -> str | None:
    """If a stability job ended while one of its `alongside` models ran by itself, return that model's name."""
    task, taken = job.task, evidence.measurement
    if evidence.status == "ok" or not isinstance(task, StabilityTask) or not isinstance(taken, StabilityMeasurement):
        return None
    if "together" in taken.stages or (task.reloads and not taken.reloads):
        return None
    # The job's own model is loaded for the soak, with a cold and a warm cache, for each reload, and once more alone.
    position = taken.loads - 1 - (2 + 2 * ("cache" in taken.stages) + len(taken.reloads))
    return task.others[position].model.name if 0 <= position < len(task.others) else None


def _companion_causes(name: str, job: Job, evidence: Evidence) -> tuple[Cause, ...]:
    logged = _faults_in(_log(evidence), evidence, ())
    causes = _merged(list(_ending(job, replace(evidence, measurement=None))), logged) or (_unknown(evidence),)
    return tuple(replace(each, message=f"In {name}, from `alongside`: {each.message}") for each in causes)


def _faults_in(log: SearchableLog, evidence: Evidence, rollbacks: Sequence[Rollback]) -> list[RankedCause]:
    found = [*runtime_findings(evidence), *log_findings(log, rollbacks)]
    return [each for each in found if each.role is not Role.NOTE]


def _log(evidence: Evidence) -> SearchableLog:
    errors = [outcome.error for outcome in evidence.delegates] + [evidence.error]
    # TFLite may have written the same errors to the log, where they are in order with everything else.
    unlogged = [line for error in errors for line in error.splitlines() if line not in evidence.log]
    return SearchableLog(
        "\n".join((evidence.log, *dict.fromkeys(unlogged), evidence.kernel_log or "", evidence.console or ""))
    )


def _is_the_delegate_itself(found: RankedCause, job: Job) -> bool:
    """Whether the log's missing library is the delegate's own file, which the interpreter has reported already."""
    names = (os.path.basename(spec.library) for spec in job.delegates if isinstance(spec.library, str))
    return found.cause.code == "library-missing" and found.library in names


def _merged(reported: list[Cause], logged: list[RankedCause]) -> tuple[Cause, ...]:
    """Put the log's specific lines first and the interpreter's symptoms last, since the log says why a step failed."""
    known = {cause.code for cause in reported}
    if "delegate-rollback" in known or "delegate-order" in known.union(each.cause.code for each in logged):
        logged = [each for each in logged if each.cause.code not in ("unresolved-custom-op", "flex-op")]
    if "delegate-missing" in known:
        logged = [each for each in logged if each.cause.code != "delegate-failed"]
    # A fault that both name keeps the interpreter's message and position, and gets the log's lines as evidence.
    findings = [RankedCause(Role.SYMPTOM, place - len(reported), cause) for place, cause in enumerate(reported)]
    shared = known & {"delegate-failed", "delegate-rollback", "unresolved-custom-op", "flex-op"}
    findings += [replace(each, role=Role.SYMPTOM) if each.cause.code in shared else each for each in logged]
    return in_order(findings)


def _unresolved(evidence: Evidence, reported: list[Cause], logged: list[RankedCause]) -> list[Cause]:
    """Return the causes for unresolved ops, unless the delegate that should have taken them failed."""
    codes = {cause.code for cause in reported} | {each.cause.code for each in logged}
    if codes & {"delegate-rollback", "delegate-order", "delegate-missing", "delegate-failed"}:
        return []
    return custom_ops.unresolved(evidence.unresolved_ops or ())


def _ending(job: Job, evidence: Evidence) -> Iterator[Cause]:
    where = f"in the phase '{evidence.phase}'"
    measured = evidence.measurement
    if isinstance(measured, StabilityMeasurement) and measured.stages[-1:] == ("together",):
        message = f"The model ran well alone, and the job ended {where} once other models were loaded beside it."
        yield Cause("models-interfere", message, "Run each model in a process of its own, and report it to the vendor.")
    elif isinstance(measured, StabilityMeasurement) and measured.loads > 1:
        where += f", on load {measured.loads} in one process; the first load worked"
    if evidence.status == "crashed":
        message = f"The process died{f' of {evidence.signal}' if evidence.signal else ''} {where}."
        yield Cause("crash", message, remedies.CRASH, _crash_lines(evidence.log))
    elif evidence.status == "timeout":
        key = "first_invoke_timeout_s" if may_compile(evidence.phase) else "timeout_s"
        remedy = f"If it is only slow, raise `{key}` (now {getattr(job, key):g}). " + (
            remedies.BISECT if job.delegates else "A loop in the model may never end for these inputs."
        )
        yield Cause("hang", f"The job passed its deadline {where}.", remedy, _last_lines(evidence.log))


def _with_the_file(model: Model, found: tuple[Cause, ...]) -> tuple[Cause, ...]:
    """Add the flaws of the model's file that explain the causes found so far."""
    codes = {cause.code for cause in found}
    more: list[Cause] = []
    if codes & {"delegate-failed", "delegate-rollback"}:
        more += degenerate_scales(model)
    if "dynamic-shapes" in codes:
        more += inspection.computed_shapes(model)
    if "bad-model" in codes:
        more += invalid_axes(model)
    # If a cause was found already, this adds the file's evidence to it instead of listing it twice.
    return in_order(RankedCause(Role.CAUSE, place, cause) for place, cause in enumerate((*found, *more)))


def _with_fence_remedy(cause: Cause, job: Job, model: Model) -> Cause:
    """Change the remedy of an unresolved custom op if `exclude_nodes` kept its own delegate off it."""
    if cause.code == "unresolved-custom-op":
        for op in model.graph(job.signature).operators:
            for spec in job.delegates:
                if op.custom and op.index in spec.exclude_nodes and custom_ops.OWNERS.get(op.name) == spec.kind:
                    remedy = f"Take {op.index} out of the `exclude_nodes` of {spec.name}: nothing else runs {op.name}."
                    return replace(cause, remedy=remedy)
    return cause


def _unknown(evidence: Evidence) -> Cause:
    message = f"The job failed in the phase '{evidence.phase}', in a way that hil does not know."
    lines = tuple(evidence.error.strip().splitlines()[:_LAST_LINES]) or _last_lines(evidence.log)
    return Cause("unknown", message, "Read the error and the log; run it without delegates to narrow it down.", lines)


def _crash_lines(text: str) -> tuple[str, ...]:
    """Return the lines that say why a process aborted. Its stack trace follows them, so that is left out."""
    said = [line for each in signature_findings(SearchableLog(text), _CRASHES)[:1] for line in each.cause.evidence[-1:]]
    rest = "\n".join(line for line in text.splitlines() if not re.search(FRAME, line.lower()))
    return tuple(dict.fromkeys((*said, *(_last_lines(rest) or _last_lines(text)))))


def _last_lines(text: str) -> tuple[str, ...]:
    return tuple(line.strip() for line in text[-720:].splitlines() if line.strip())[-_LAST_LINES:]


def describe_failure(evidence: Evidence) -> str:
    if evidence.status == "crashed":
        return f"crashed in {evidence.phase} with {evidence.signal or evidence.error or 'no signal'}"
    if evidence.status == "timeout":
        return f"timed out in {evidence.phase}"
    if evidence.unresolved_ops:
        return f"failed in {evidence.phase}, with unresolved ops: {', '.join(evidence.unresolved_ops)}"
    return f"failed in {evidence.phase}: {' '.join(evidence.error.split()):.400}"
