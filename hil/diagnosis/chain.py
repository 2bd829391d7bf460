"""What the outcome of each delegate says, whatever was or was not logged."""

from hil.diagnosis import custom_ops, remedies
from hil.diagnosis.cause import Cause
from hil.diagnosis.log import SearchableLog
from hil.diagnosis.log_causes import rollback_message
from hil.diagnosis.log_placement import FAILED_PREPARE
from hil.protocol.evidence import DelegateOutcome, Evidence
from hil.protocol.job import DelegateSpec, Job

_OK, _DYNAMIC_TENSORS, _UNRESOLVED_OPS = 0, 3, 7  # TfLiteStatus


def causes(job: Job, evidence: Evidence) -> list[Cause]:
    undone = [outcome.name for outcome in evidence.delegates if outcome.state == "undone"]
    failed = [outcome for outcome in evidence.delegates if outcome.state not in ("applied", "undone")]
    found = [cause for outcome in failed for cause in _why(outcome, job, evidence)]
    if undone:
        message = rollback_message(failed[-1].name if failed else None, undone, evidence.unresolved_ops or ())
        specific = [cause for cause in found if cause.code != "delegate-failed"]
        return [*specific, Cause("delegate-rollback", message, remedies.ROLLBACK), *found]
    return found


def idle_accelerator(job: Job, evidence: Evidence) -> DelegateSpec | None:
    """The first delegate, if it stayed applied and yet took no node."""
    if not job.delegates or evidence.placement is None:
        return None
    return job.delegates[0] if evidence.placement.nodes_taken().get(job.delegates[0].name) == 0 else None


def took_nothing(spec: DelegateSpec) -> Cause:
    return Cause("nothing-delegated", f"{spec.name} took no node, so the CPU runs the model.", remedies.WHY_NOT_TAKEN)


def _why(outcome: DelegateOutcome, job: Job, evidence: Evidence) -> list[Cause]:
    name, said = outcome.name, tuple(outcome.error.strip().splitlines()[:3])
    dropped = " Being optional, it was dropped." if outcome.state == "dropped" else ""
    # A rollback that orphans a custom op ends in the same status. The wheels give no status, only the message.
    rolled_back = any(each.state == "undone" for each in evidence.delegates) or SearchableLog(outcome.error).has(
        FAILED_PREPARE
    )
    if (outcome.status == _UNRESOLVED_OPS and not rolled_back) or outcome.reason == "delegate-too-early":
        return _too_early(outcome, job, evidence)
    if outcome.status == _DYNAMIC_TENSORS or "only supports static-sized" in outcome.error:
        message = f"{name} needs fixed shapes, and the model computes some while it runs.{dropped}"
        return [Cause("dynamic-shapes", message, remedies.DYNAMIC_SHAPES, said)]
    if outcome.reason in ("no-dispatch-op", "nothing-compiled"):
        remedy = "Name the file compiled for this SoC as the target's `model`, or give npu a working `plugin_dir`."
        return [Cause("nothing-delegated", f"Nothing of the model is compiled for {name}.{dropped}", remedy)]
    if outcome.status is not None or outcome.state == "failed":
        step = "accepted nodes, and then failed on them" if outcome.status == _OK else "failed while it was applied"
        return [Cause("delegate-failed", f"{name} {step}.{dropped}", remedies.BISECT, said)]
    if outcome.reason == "no-delegate":
        remedy = "Install it on the board, or give its `path` in the inventory. `hil doctor` checks the board."
        return [Cause("delegate-missing", f"The board has no usable {name} delegate.{dropped}", remedy, said)]
    remedy = "Check its options, and run `hil doctor` to check its device and libraries."
    return [Cause("delegate-failed", f"{name} could not be set up.{dropped}", remedy, said)]


def _too_early(outcome: DelegateOutcome, job: Job, evidence: Evidence) -> list[Cause]:
    """A delegate that needs fixed shapes has every op prepared before it runs, custom ops included."""
    names = [spec.name for spec in job.delegates]
    later = job.delegates[names.index(outcome.name) + 1 :] if outcome.name in names else ()
    ops = evidence.unresolved_ops or ()
    owners = [spec.name for spec in later if not ops or any(custom_ops.may_own(spec.kind, op) for op in ops)]
    if not owners:
        return custom_ops.unresolved(ops)
    message = (
        f"{outcome.name} needs fixed shapes, so TFLite prepares every op before applying it, "
        f"and {owners[0]} has not yet taken {', '.join(ops) or 'its custom ops'}."
    )
    return [Cause("delegate-order", message, f"Put {owners[0]} before {outcome.name}.")]
