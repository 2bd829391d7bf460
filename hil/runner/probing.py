"""Runs one batch of op probes on a board, and reports each probe's result or that it must run again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from hil.checks.parity.follow_up import run_a_copy
from hil.checks.placement import off_accelerator
from hil.compiling import Compiler, through
from hil.diagnosis.diagnose import describe_failure, fatal_warnings
from hil.diagnosis.log import SearchableLog
from hil.diagnosis.log_placement import DISPATCH, LogPlacement
from hil.diagnosis.refusals import reason_for_node, refusals
from hil.lab.session import Session
from hil.model import Operator
from hil.nodes import NodeResult, UncomparedNode
from hil.nodes.precision import Precision, precision_of
from hil.ops.batch import ProbeBatch, halves
from hil.ops.judging import BatchJudge
from hil.ops.probe import OpProbe
from hil.ops.table import ProbeOutcome, ProbeRow
from hil.ops.traits import traits_of
from hil.protocol.evidence import Evidence
from hil.protocol.job import Job
from hil.protocol.placement import Placement
from hil.runner.reference import host_reference

_RESULT_OF_STATUS: dict[str, ProbeOutcome] = {"crashed": "crashed", "timeout": "timeout"}
_FEW_SUSPECTS = 4  # Up to this many suspects are rerun singly, since halving them would save no job.


@dataclass
class BatchOutcome:
    """The rows of the probes that a batch settled, and the probes that it did not settle."""

    rows: list[ProbeRow] = field(default_factory=list)
    to_rerun: list[Sequence[OpProbe]] = field(default_factory=list)  # Each item is a new batch.
    # How a batch of several probes crashed or went wrong. One of them should repeat this when it runs alone.
    batch_fault: str = ""
    is_hung: bool = False


def probe_batch(probes: Sequence[OpProbe], template: Job, compiler: Compiler | None, session: Session) -> BatchOutcome:
    """Run the probes as one model. A probe is blamed for a fault only if it ran alone.

    `template` supplies the delegates, the engine and the deadlines.
    """
    batch = ProbeBatch(probes)
    job = replace(template, model=batch.file, samples=(batch.sample,))
    run: Callable[[Job], Evidence] = partial(run_a_copy, session)
    evidence = (through(compiler, run) if compiler else run)(replace(job, samples=(batch.first_sample, batch.sample)))
    # Judge only the second sample. The first is there to expose outputs that are frozen or lag by one invoke.
    evidence = replace(evidence, outputs=evidence.outputs[len(evidence.outputs) // 2 :])
    if _compiler_took_nothing(evidence):
        return BatchOutcome(
            _refused_rows(batch, probes, {op.index for op in batch.model.operators()}, evidence, compiler)
        )
    if problem := _problem(evidence):
        is_hung = evidence.status == "timeout"
        if len(probes) > 1:  # An error or a long wait may only mean that the batch is too large for the delegate.
            return BatchOutcome([], list(halves(probes)), problem if evidence.status == "crashed" else "", is_hung)
        return BatchOutcome(
            [_row(batch, probes[0], _RESULT_OF_STATUS.get(evidence.status, "failed"), problem)], is_hung=is_hung
        )
    assert evidence.placement, "only boards that report their placement are swept"
    on_cpu = {node.node for node in off_accelerator(job, evidence.placement, batch.model)} if job.delegates else set()
    refused = [probe for probe in probes if any(op.index in on_cpu for op in batch.nodes[probe])]
    outcome = _judged(batch, [probe for probe in probes if probe not in refused], job, evidence)
    if len(refused) == len(probes):
        outcome.rows += _refused_rows(batch, refused, on_cpu, evidence, compiler)
    elif refused:  # Rerun these without the rest, since a delegate that takes only one partition may have skipped them.
        outcome.to_rerun.append(refused)
    return outcome


def _compiler_took_nothing(evidence: Evidence) -> bool:
    """Tell whether the compiler failed only because it accepted no node, as LiteRT's compiler does.

    That compiler also fails when it accepts nodes and cannot compile one of them, which says nothing about the others.
    """
    if evidence.phase != "compile":
        return False
    count = LogPlacement(SearchableLog(evidence.log)).counts.get(DISPATCH)
    return count is not None and count.groups.get("nodes") == "0"


def _problem(evidence: Evidence) -> str | None:
    if evidence.status != "ok":
        return describe_failure(evidence)
    return next((cause.message for cause in fatal_warnings(evidence)), None)


def _judged(batch: ProbeBatch, taken: Sequence[OpProbe], job: Job, evidence: Evidence) -> BatchOutcome:
    """Compare the nodes of the delegated probes with the host's plain kernels."""
    assert evidence.placement
    nodes = [op.index for probe in taken for op in batch.nodes[probe]]
    judge = BatchJudge(batch, job, evidence, partial(host_reference, keep=False))
    results = {each.node: each for each in judge.results(_precisions(batch, nodes, job, evidence.placement))}
    outcome, suspects = BatchOutcome(), []
    for probe in taken:
        own = [(op, results[op.index]) for op in batch.nodes[probe] if op.index in results]
        judged = [(op, result) for op, result in own if isinstance(result, NodeResult)]
        if wrong := next(((op, result) for op, result in judged if result.is_wrong), None):
            if len(batch.nodes) > 1:
                suspects.append(probe)
                outcome.batch_fault = f"{wrong[0].name} was {wrong[1].text}"
            else:
                outcome.rows.append(_row(batch, probe, "wrong", wrong[1].text, wrong[0]))
        elif why := next((result.reason for _, result in own if isinstance(result, UncomparedNode)), None):
            outcome.rows.append(_row(batch, probe, "failed", f"it was not compared, since {why}"))
        else:
            outcome.rows.append(_row(batch, probe, "right"))
    # One shader that does not compile can spoil every result of a batch, and halving finds it in fewer jobs.
    is_spoilt = len(suspects) > max(_FEW_SUSPECTS, len(taken) / 2)
    outcome.to_rerun += halves(suspects) if is_spoilt else [[probe] for probe in suspects]
    return outcome


def _precisions(batch: ProbeBatch, nodes: Sequence[int], job: Job, placement: Placement) -> dict[int, Precision]:
    specs = {spec.name: spec for spec in job.delegates}
    owners = {node: specs.get(part.name) for part in placement.delegates for node in part.node_indices}
    return {node: precision_of(owners.get(node), batch.model) for node in nodes}


def _refused_rows(
    batch: ProbeBatch, probes: Sequence[OpProbe], on_cpu: set[int], evidence: Evidence, compiler: Compiler | None
) -> list[ProbeRow]:
    logged, rows = refusals(SearchableLog(evidence.log)), []
    silent = f"{compiler.name} left it on the CPU" if compiler else "the delegate gave no reason"
    for probe in probes:
        ops = [op for op in batch.nodes[probe] if op.index in on_cpu]
        reasons = ((op, reason_for_node(batch.model.subgraphs[0], op, logged)) for op in ops)
        op, reason = next((pair for pair in reasons if pair[1]), (ops[0], silent))
        rows.append(_row(batch, probe, "refused", reason, op))
    return rows


def _row(
    batch: ProbeBatch, probe: OpProbe, result: ProbeOutcome, detail: str = "", op: Operator | None = None
) -> ProbeRow:
    op = op or batch.nodes[probe][0]
    return ProbeRow(probe.op, probe.dtype, probe.description, result, detail, op.name, traits_of(batch.model, 0, op))
