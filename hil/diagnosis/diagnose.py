"""From the evidence of a job to its causes. What the interpreter reported outranks what was merely logged."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from hil.diagnosis import chain, custom_ops, inspection, remedies
from hil.diagnosis.cause import Cause
from hil.diagnosis.log import SearchableLog
from hil.diagnosis.log_causes import RankedCause, in_order, leading_to_the_board, log_findings, signature_findings
from hil.diagnosis.log_placement import LogPlacement
from hil.diagnosis.op_versions import tensorflow_version
from hil.diagnosis.quantisation import degenerate_scales, invalid_axes, misread_scales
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
    """Root cause first. Empty for a healthy run, unless a check failed and the model's file may say why."""
    if other := _failed_companion(job, evidence):
        return _of_companion(other, job, evidence)
    soc, npu = (evidence.board.soc, evidence.board.npu) if evidence.board else ("", None)
    certain = inspection.blockers(
        model, inspection.InspectionTarget(soc, npu, job.delegates, tensorflow_version(evidence.engine))
    )
    if check_failed or evidence.status != "ok":
        certain += stale_for(job, model)
    suspects = list(certain)
    if check_failed and job.delegates:
        suspects += inspection.why_not_taken(model, job.delegates[0])
    idle = chain.idle_accelerator(job, evidence)
    troubled = any(outcome.state != "applied" for outcome in evidence.delegates)
    if evidence.status == "ok" and not idle and not troubled:
        in_the_file = (*suspects, *misread_scales(model), *degenerate_scales(model)) if check_failed else ()
        return fatal_warnings(evidence) + in_the_file
    log = _log(evidence)
    logged = [each for each in log_findings(log, LogPlacement(log).rollbacks) if each.role is not Role.NOTE]
    told = [*suspects, *chain.causes(job, evidence)]
    if idle:
        told += [*inspection.why_not_taken(model, idle), *inspection.unconverted(model, idle), chain.took_nothing(idle)]
    if evidence.status != "ok":
        told += [*_unresolved(evidence, told, logged), *_ending(job, evidence)]
    causes = _merged(told, [each for each in logged if not _is_the_delegate_itself(each, job)])
    causes = tuple(_with_the_fence(cause, job, model) for cause in _with_the_file(model, causes))
    if evidence.status != "ok" and not causes:
        return (_unknown(evidence),)
    # What the file makes certain lies behind whatever the driver then said.
    roots = {cause.code for cause in certain}
    causes = tuple(sorted(causes, key=lambda cause: cause.code not in roots))
    # What stopped an optional delegate says nothing about why the others then failed.
    return causes if any(each.state == "dropped" for each in evidence.delegates) else leading_to_the_board(causes)


def fatal_warnings(evidence: Evidence) -> tuple[Cause, ...]:
    """What fails a run although it gave its outputs."""
    return in_order(signature_findings(_log(evidence), _FATAL))


def _failed_companion(job: Job, evidence: Evidence) -> str | None:
    """Which model of a stability job's `alongside` ended it, while still being run by itself."""
    task, taken = job.task, evidence.measurement
    if evidence.status == "ok" or not isinstance(task, StabilityTask) or not isinstance(taken, StabilityMeasurement):
        return None
    if "together" in taken.stages or (task.reloads and not taken.reloads):
        return None
    # The job's own model is loaded for the soak, with a cold and a warm cache, for each reload, and once more alone.
    position = taken.loads - 1 - (2 + 2 * ("cache" in taken.stages) + len(taken.reloads))
    return task.others[position].model.name if 0 <= position < len(task.others) else None


def _of_companion(name: str, job: Job, evidence: Evidence) -> tuple[Cause, ...]:
    logged = [each for each in log_findings(_log(evidence), ()) if each.role is not Role.NOTE]
    causes = _merged(list(_ending(job, replace(evidence, measurement=None))), logged) or (_unknown(evidence),)
    return tuple(replace(each, message=f"In {name}, from `alongside`: {each.message}") for each in causes)


def _log(evidence: Evidence) -> SearchableLog:
    errors = [outcome.error for outcome in evidence.delegates] + [evidence.error]
    # TFLite may have written the same errors to the log, where they are in order with everything else.
    unlogged = [line for error in errors for line in error.splitlines() if line not in evidence.log]
    return SearchableLog(
        "\n".join((evidence.log, *dict.fromkeys(unlogged), evidence.kernel_log or "", evidence.console or ""))
    )


def _is_the_delegate_itself(found: RankedCause, job: Job) -> bool:
    """A missing library is worth a cause of its own only when it is one that the delegate needs."""
    names = (os.path.basename(spec.library) for spec in job.delegates if isinstance(spec.library, str))
    return found.cause.code == "library-missing" and found.library in names


def _merged(told: list[Cause], logged: list[RankedCause]) -> tuple[Cause, ...]:
    """The interpreter says what failed, and the log why: so specific lines come first, and symptoms last."""
    known = {cause.code for cause in told}
    if "delegate-rollback" in known or "delegate-order" in known.union(each.cause.code for each in logged):
        logged = [each for each in logged if each.cause.code not in ("unresolved-custom-op", "flex-op")]
    if "delegate-missing" in known:
        logged = [each for each in logged if each.cause.code != "delegate-failed"]
    # Where both name the same fault, it keeps the interpreter's words and place and gains the log's lines.
    findings = [RankedCause(Role.SYMPTOM, place - len(told), cause) for place, cause in enumerate(told)]
    shared = known & {"delegate-failed", "delegate-rollback", "unresolved-custom-op", "flex-op"}
    findings += [replace(each, role=Role.SYMPTOM) if each.cause.code in shared else each for each in logged]
    return in_order(findings)


def _unresolved(evidence: Evidence, told: list[Cause], logged: list[RankedCause]) -> list[Cause]:
    """An op that is unresolved only because its delegate failed is no cause of its own."""
    codes = {cause.code for cause in told} | {each.cause.code for each in logged}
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
        yield Cause("crash", message, remedies.CRASH, _last_words(evidence.log))
    elif evidence.status == "timeout":
        key = "first_invoke_timeout_s" if may_compile(evidence.phase) else "timeout_s"
        remedy = f"If it is only slow, raise `{key}` (now {getattr(job, key):g}). " + (
            remedies.BISECT if job.delegates else "A loop in the model may never end for these inputs."
        )
        yield Cause("hang", f"The job passed its deadline {where}.", remedy, _last_lines(evidence.log))


def _with_the_file(model: Model, found: tuple[Cause, ...]) -> tuple[Cause, ...]:
    """Adds what in the model lies behind the causes found so far."""
    codes = {cause.code for cause in found}
    more: list[Cause] = []
    if codes & {"delegate-failed", "delegate-rollback"}:
        more += degenerate_scales(model)
    if "dynamic-shapes" in codes:
        more += inspection.computed_shapes(model)
    if "bad-model" in codes:
        more += invalid_axes(model)
    # The file's lines join those of a cause that was found already.
    return in_order(RankedCause(Role.CAUSE, place, cause) for place, cause in enumerate((*found, *more)))


def _with_the_fence(cause: Cause, job: Job, model: Model) -> Cause:
    """A custom op is also unresolved when its own delegate is there and was kept off it."""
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


def _last_words(text: str) -> tuple[str, ...]:
    """A process says why it aborts, and then buries that under its stack trace."""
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
