"""Runs one batch of probes on a board, and says what each showed or what has to run again."""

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
from hil.ops.table import ProbeRow, Result
from hil.ops.traits import traits_of
from hil.protocol.evidence import Evidence
from hil.protocol.job import Job
from hil.protocol.placement import Placement
from hil.runner.reference import host_reference

_OF_STATUS: dict[str, Result] = {"crashed": "crashed", "timeout": "timeout"}
_FEW_SUSPECTS = 4  # Halving so few would save no job.


@dataclass
class BatchOutcome:
    rows: list[ProbeRow] = field(default_factory=list)
    again: list[Sequence[OpProbe]] = field(default_factory=list)  # Each is a batch of its own.
    suspicion: str = ""  # How a batch of several crashed or went wrong, which some probe should now do alone.
    is_hung: bool = False


def probe_batch(probes: Sequence[OpProbe], template: Job, compiler: Compiler | None, session: Session) -> BatchOutcome:
    """`template` gives the chain, the engine and the deadlines. Only a probe that ran alone is given a fault."""
    batch = ProbeBatch(probes)
    job = replace(template, model=batch.file, samples=(batch.sample,))
    run: Callable[[Job], Evidence] = partial(run_a_copy, session)
    evidence = (through(compiler, run) if compiler else run)(replace(job, samples=(batch.first_sample, batch.sample)))
    evidence = replace(evidence, outputs=evidence.outputs[len(evidence.outputs) // 2 :])
    if _compiler_took_nothing(evidence):
        return BatchOutcome(_refusals(batch, probes, {op.index for op in batch.model.operators()}, evidence, compiler))
    if problem := _problem(evidence):
        is_hung = evidence.status == "timeout"
        if len(probes) > 1:  # An error or a long wait may only mean that the batch is too large for the delegate.
            return BatchOutcome([], list(halves(probes)), problem if evidence.status == "crashed" else "", is_hung)
        return BatchOutcome(
            [_row(batch, probes[0], _OF_STATUS.get(evidence.status, "failed"), problem)], is_hung=is_hung
        )
    assert evidence.placement, "only boards that report their placement are swept"
    left = {node.node for node in off_accelerator(job, evidence.placement, batch.model)} if job.delegates else set()
    refused = [probe for probe in probes if any(op.index in left for op in batch.nodes[probe])]
    found = _judged(batch, [probe for probe in probes if probe not in refused], job, evidence)
    if len(refused) == len(probes):
        found.rows += _refusals(batch, refused, left, evidence, compiler)
    elif refused:  # A delegate may have left them for their neighbours' sake, as when it takes only one partition.
        found.again.append(refused)
    return found


def _compiler_took_nothing(evidence: Evidence) -> bool:
    """LiteRT's ends with an error then. It also does when it takes nodes and fails on one, which refuses no other."""
    if evidence.phase != "compile":
        return False
    count = LogPlacement(SearchableLog(evidence.log)).counts.get(DISPATCH)
    return count is not None and count.groups.get("nodes") == "0"


def _problem(evidence: Evidence) -> str | None:
    if evidence.status != "ok":
        return describe_failure(evidence)
    return next((cause.message for cause in fatal_warnings(evidence)), None)


def _judged(batch: ProbeBatch, taken: Sequence[OpProbe], job: Job, evidence: Evidence) -> BatchOutcome:
    assert evidence.placement
    nodes = [op.index for probe in taken for op in batch.nodes[probe]]
    judge = BatchJudge(batch, job, evidence, partial(host_reference, keep=False))
    results = {each.node: each for each in judge.results(_precisions(batch, nodes, job, evidence.placement))}
    found, suspects = BatchOutcome(), []
    for probe in taken:
        own = [(op, results[op.index]) for op in batch.nodes[probe] if op.index in results]
        judged = [(op, result) for op, result in own if isinstance(result, NodeResult)]
        if wrong := next(((op, result) for op, result in judged if result.is_wrong), None):
            if len(batch.nodes) > 1:
                suspects.append(probe)
                found.suspicion = f"{wrong[0].name} was {wrong[1].text}"
            else:
                found.rows.append(_row(batch, probe, "wrong", wrong[1].text, wrong[0]))
        elif why := next((result.reason for _, result in own if isinstance(result, UncomparedNode)), None):
            found.rows.append(_row(batch, probe, "failed", f"it was not compared, since {why}"))
        else:
            found.rows.append(_row(batch, probe, "right"))
    # One shader that does not compile can spoil every result of a batch, and halving finds it in fewer jobs.
    is_spoilt = len(suspects) > max(_FEW_SUSPECTS, len(taken) / 2)
    found.again += halves(suspects) if is_spoilt else [[probe] for probe in suspects]
    return found


def _precisions(batch: ProbeBatch, nodes: Sequence[int], job: Job, placement: Placement) -> dict[int, Precision]:
    specs = {spec.name: spec for spec in job.delegates}
    owners = {node: specs.get(part.name) for part in placement.delegates for node in part.node_indices}
    return {node: precision_of(owners.get(node), batch.model) for node in nodes}


def _refusals(
    batch: ProbeBatch, probes: Sequence[OpProbe], left: set[int], evidence: Evidence, compiler: Compiler | None
) -> list[ProbeRow]:
    said, rows = refusals(SearchableLog(evidence.log)), []
    silent = f"{compiler.name} left it on the CPU" if compiler else "the delegate gave no reason"
    for probe in probes:
        ops = [op for op in batch.nodes[probe] if op.index in left]
        reasons = ((op, reason_for_node(batch.model.subgraphs[0], op, said)) for op in ops)
        op, reason = next((pair for pair in reasons if pair[1]), (ops[0], silent))
        rows.append(_row(batch, probe, "refused", reason, op))
    return rows


def _row(batch: ProbeBatch, probe: OpProbe, result: Result, detail: str = "", op: Operator | None = None) -> ProbeRow:
    op = op or batch.nodes[probe][0]
    return ProbeRow(probe.op, probe.dtype, probe.description, result, detail, op.name, traits_of(batch.model, 0, op))
