"""From a job's evidence to a check's verdict, with its causes."""

from dataclasses import dataclass, replace
from functools import cached_property

from hil.checks.observation import Observation
from hil.checks.registry import CHECKS
from hil.checks.verdict import Verdict
from hil.diagnosis.cause import Cause
from hil.diagnosis.custom_ops import IN_XNNPACK
from hil.diagnosis.diagnose import diagnose, fatal_warnings
from hil.errors import UsageError
from hil.inputs.golden import load_golden
from hil.model import ModelError
from hil.protocol.evidence import Evidence
from hil.protocol.files import Outputs
from hil.protocol.job import Job
from hil.runner.prepared import Prepared
from hil.runner.reference import host_reference


@dataclass(frozen=True)
class Ran:
    prepared: Prepared
    job: Job
    evidence: Evidence
    board_cpu: Evidence | None = None  # the source model's run, when that is the reference

    @cached_property
    def failure(self) -> Verdict | None:
        """No check passes on a job that failed, or that ran with a warning which voids its results."""
        evidence = self.evidence
        if evidence.status == "ok":
            fatal = fatal_warnings(evidence)
            return Verdict("fail", fatal[0].message, fatal) if fatal else None
        return Verdict("fail", describe_failure(evidence), diagnose(self.job, evidence, self.prepared.model))

    @cached_property
    def reference(self) -> tuple[Outputs, ...] | Verdict:
        """The right outputs, or why there are none."""
        return _reference(self)


def judge(ran: Ran, check: str) -> tuple[Verdict, tuple[Outputs, ...]]:
    """Also gives the reference outputs, for parity."""
    prepared, evidence = ran.prepared, ran.evidence
    if ran.failure:
        return ran.failure, ()
    reference: tuple[Outputs, ...] = ()
    if check == "parity":
        if isinstance(ran.reference, Verdict):
            return ran.reference, ()
        reference = ran.reference
    seen = Observation(ran.job, evidence, prepared.model, prepared.source, reference)
    verdict: Verdict = CHECKS[check].judge(prepared.settings.expect.of(check), seen)
    if verdict.outcome == "fail":
        found_causes = diagnose(ran.job, evidence, prepared.model, check_failed=True)
        # What kept a delegate from its nodes is the root of a wrong count; a wrong output speaks for itself.
        first, rest = (found_causes, verdict.causes) if check == "delegation" else (verdict.causes, found_causes)
        said = {cause.code for cause in first}
        verdict = replace(verdict, causes=(*first, *(cause for cause in rest if cause.code not in said)))
    return verdict, reference


def describe_failure(evidence: Evidence) -> str:
    if evidence.status == "crashed":
        return f"crashed in {evidence.phase} with {evidence.signal or evidence.error or 'no signal'}"
    if evidence.status == "timeout":
        return f"timed out in {evidence.phase}"
    if evidence.unresolved_ops:
        return f"failed in {evidence.phase}, with unresolved ops: {', '.join(evidence.unresolved_ops)}"
    return f"failed in {evidence.phase}: {' '.join(evidence.error.split()):.400}"


def bad_input(error: UsageError) -> Verdict:
    if isinstance(error, ModelError):
        return Verdict("fail", str(error), (Cause("bad-model", str(error), "Give the case a readable .tflite file."),))
    return Verdict("fail", str(error), (Cause("bad-input", str(error), "Correct the case."),))


def _reference(ran: Ran) -> tuple[Outputs, ...] | Verdict:
    prepared = ran.prepared
    kind = prepared.settings.expect.parity.reference
    if not isinstance(kind, str):
        return load_golden(kind.files, prepared.source, prepared.settings.signature)
    job = prepared.source_job
    evidence = ran.board_cpu or host_reference(prepared.for_host(job), xnnpack=kind == "host-xnnpack")
    if evidence.status == "ok":
        return evidence.outputs
    summary = f"the reference ({prepared.source_file.name} on {kind}) {describe_failure(evidence)}"
    remedy = (
        "Make the case's `model` the file from before compilation, with the compiled one under its target. Or choose "
        "another reference: host-xnnpack, board-cpu or {files: GLOB}. A custom op needs its `host_library`."
    )
    if evidence.unresolved_ops and set(evidence.unresolved_ops) <= set(IN_XNNPACK):
        remedy = "Only XNNPACK has kernels for these ops. Write `parity: {reference: host-xnnpack}`."
    return Verdict(
        "fail", summary, (Cause("reference-failed", summary, remedy, tuple(evidence.error.splitlines()[:5])),)
    )
