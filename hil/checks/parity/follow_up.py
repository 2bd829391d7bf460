"""Runs parity's further jobs after the plain run: the node comparison, and a wrong sample as a first invoke."""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from hil.cache import recall_value, remember_value
from hil.checks import Case, Observation
from hil.checks.parity.comparison import OutputComparison
from hil.checks.parity.expectation import ParityExpectation
from hil.checks.parity.finding import ParityFinding
from hil.checks.parity.on_host import HostOutputs
from hil.checks.parity.outputs import Incomparable
from hil.compiling import SourceView, through
from hil.diagnosis.cause import Cause
from hil.diagnosis.custom_ops import FOREIGN, OWNERS
from hil.diagnosis.signature_defs import stale_for
from hil.errors import UsageError
from hil.lab.faults import BoardDown
from hil.lab.session import Session
from hil.nodes import NodeComparison, NodeReport
from hil.nodes.selection import tensor_sizes
from hil.protocol.codec import LOCAL, encode
from hil.protocol.evidence import Evidence
from hil.protocol.files import Outputs
from hil.protocol.job import Job
from hil.surgery.tables import LARGEST_FILE

_RULES_VERSION = 2  # Raise this whenever a node's limits change, so that cached results are not reused.
_SECOND_SAMPLE_BELOW = 24 << 20  # Larger models have enough values in one sample, and another would take seconds.
_MOST_SAMPLES = 3
_FUSED_ROUNDING = 3  # Fused nodes skip roundings that the reference makes, which can take an output to twice its limit.


@dataclass(frozen=True)
class FollowUp:
    nodes: NodeReport = field(default_factory=NodeReport)
    why_no_nodes: str = ""
    # The positions of the outputs whose error is only rounding, if all nodes are right.
    explained_by_rounding: tuple[int, ...] = ()
    is_right_when_first: bool = False  # The worst sample is much closer to the reference when it runs first.
    uninitialised: Cause | None = None  # A read of uninitialised memory, looked for only once a node looks wrong.
    is_recalled: bool = field(default=False, metadata=LOCAL)


def why_no_nodes(expectation: ParityExpectation, case: Case) -> str:
    if expectation.nodes is False:
        return "the case has `nodes: false`"
    if not case.board.has_agent:
        return "benchmark_model does not say where each node ran"
    model = case.uncompiled
    if model.is_compiled or any(op.name in OWNERS or op.name in FOREIGN for op in model.operators()):
        return "a compiled graph cannot be tapped. With `compile` in place of the target's `model`, hil can see inside"
    if stale_for(case.base_job, case.model):
        return "the signature names tensors that are not the graph's inputs and outputs"
    return "the file is too large to copy" if case.base_job.model.size > LARGEST_FILE else ""


def needs_board(expectation: ParityExpectation, case: Case, compared: OutputComparison | Incomparable) -> bool:
    if isinstance(compared, Incomparable) and not compared.cause.code.startswith("output-"):
        return False
    return not why_no_nodes(expectation, case) or _sample_to_run_first(compared) is not None


def follow_up(
    expectation: ParityExpectation,
    case: Case,
    seen: Observation,
    compared: OutputComparison | Incomparable,
    run: Callable[[Job], Evidence],
) -> FollowUp:
    found, job = FollowUp(why_no_nodes=why_no_nodes(expectation, case)), seen.job
    if isinstance(compared, OutputComparison) and (sample := _sample_to_run_first(compared)) is not None:
        alone = run(replace(job, samples=(job.samples[sample],)))
        found = replace(
            found, is_right_when_first=alone.status == "ok" and _is_closer(compared, sample, alone.outputs[0])
        )
    if found.why_no_nodes:
        return found
    samples = _samples_to_tap(case, job, compared)
    tapped_job = replace(job, samples=tuple(job.samples[each] for each in samples))
    real = replace(seen.evidence, outputs=[seen.evidence.outputs[each] for each in samples])
    try:
        report, outputs = _compare_nodes(case, tapped_job, real, run)
    except UsageError as error:
        return replace(found, why_no_nodes=str(error))
    found = replace(found, nodes=report)
    # Rounding excuses nothing against golden files or another graph, which differ for reasons of their own.
    if isinstance(compared, Incomparable) or not (
        isinstance(expectation.reference, str) and found.nodes.is_like_the_source
    ):
        return found
    # The tapped run's outputs are no guide if tapping itself made a node go wrong.
    tapped = {} if found.nodes.right_alone else dict(zip(samples, outputs, strict=False))
    return replace(found, explained_by_rounding=_explained(compared, tapped))


def _compare_nodes(
    case: Case, job: Job, real: Evidence, run: Callable[[Job], Evidence]
) -> tuple[NodeReport, list[Outputs]]:
    """Return the report on the nodes, and the model's own outputs as the tapped copy gave them."""
    order = None
    if case.compiler:  # The source is tapped, and each copy of it is compiled.
        view = SourceView(case.uncompiled, case.model, job.signature)
        job, real, order = view.job_for_source(job), view.evidence_for_source(real), view.output_order
        run = through(case.compiler, run)
    comparison = NodeComparison(case.uncompiled, case.source, job, real, run, partial(case.run_on_host, keep=False))
    report, outputs = comparison.run(), comparison.outputs
    if order:
        outputs = [tuple(each[order.index(at)] for at in range(len(order))) for each in outputs]
    return report, outputs


def run_a_copy(session: Session, job: Job) -> Evidence:
    """Run a tapped copy of the model, and retry once if the board goes down.

    The real model has run, so a copy that takes the board down twice is no lab fault. Its nodes are left uncompared.
    """
    for _ in range(2):
        try:
            return session.run(job)
        except BoardDown as fault:
            session.faults_met.append(str(fault))
            evidence = fault.evidence
    return replace(evidence, status="crashed", error=evidence.error or "the board went down")


def recalled(key: str) -> FollowUp | None:
    stored = recall_value("nodes", key, FollowUp)
    return stored and replace(stored, is_recalled=True)


def remembered(key: str, found: FollowUp) -> FollowUp:
    if not found.nodes.had_a_failed_job:
        remember_value("nodes", key, found)
    return found


def cache_key(expectation: ParityExpectation, case: Case, seen: Observation, reference: Sequence[Outputs]) -> str:
    """Hash what the follow-up depends on: the board, its software, the files, the settings and the plain outputs."""
    evidence, board = seen.evidence, case.board
    software = encode([evidence.board, evidence.engine, evidence.placement, board.profile.env, board.config.env])
    settings = [encode(seen.job), expectation.model_dump_json(), str(case.task), case.host_key(case.source_job)]
    digest = hashlib.sha256(json.dumps([_RULES_VERSION, board.identity, software, settings]).encode())
    for side in (evidence.outputs, () if isinstance(reference, HostOutputs) else reference):
        for outputs in side:
            for tensor in outputs:
                digest.update(tensor.data)
    return digest.hexdigest()


def _samples_to_tap(case: Case, job: Job, compared: OutputComparison | Incomparable) -> list[int]:
    """Choose the samples for the node comparison. A fault may depend on the data, so the worst samples go first."""
    wanted = 1 + (sum(tensor_sizes(case.uncompiled, job).values()) < _SECOND_SAMPLE_BELOW)
    if case.uncompiled.is_stateful:  # The steps of a sequence can only be run from its start.
        return list(range(min(len(job.samples), 2)))
    if isinstance(compared, Incomparable):
        return [compared.sample]
    worst = list(dict.fromkeys(each.worst_sample for each in compared.failed))[:_MOST_SAMPLES]
    others = np.argsort(compared.lead.by_sample, kind="stable")[::-1].tolist() if compared.lead else [0]
    samples = list(dict.fromkeys([*worst, *others]))[: max(wanted, len(worst))]
    shapes = [[tensor.shape for tensor in job.samples[each]] for each in samples]
    return [each for each, shape in zip(samples, shapes, strict=True) if shape == shapes[0]]


def _sample_to_run_first(compared: OutputComparison | Incomparable) -> int | None:
    """If only later samples are wrong, return the worst. Running it first tells whether order or data is the cause."""
    if isinstance(compared, Incomparable) or compared.runs.stateful or compared.faults or not compared.failed:
        return None
    # A finding about the whole set gives all samples the same figure.
    is_first_right = all(each.by_sample[0] <= 1 or len(set(each.by_sample)) == 1 for each in compared.failed)
    return (compared.failed[0].worst_sample or None) if is_first_right else None


def _errors(compared: OutputComparison, sample: int, outputs: Outputs, position: int) -> tuple[float, float]:
    """Return the summed error of one output in `outputs`, and its summed error in the plain run."""
    runs = compared.runs
    other, plain = (
        runs.pairing.pairs(sample, runs.reference[sample], each)[position] for each in (outputs, runs.got[sample])
    )
    return float(other.errors.sum()), float(plain.errors.sum())


def _is_closer(compared: OutputComparison, sample: int, outputs: Outputs) -> bool:
    with suppress(Incomparable):
        errors = (_errors(compared, sample, outputs, each.position) for each in compared.failed[0].outputs)
        return any(alone < plain / 2 for alone, plain in errors)
    return False


def _explained(compared: OutputComparison, tapped: dict[int, Outputs]) -> tuple[int, ...]:
    """Return the positions of the outputs whose error rounding explains.

    That holds if an output is not far over its limit, or if the tapped run is at least half as far off.
    """

    def is_explained(finding: ParityFinding) -> bool:
        sample = finding.worst_sample
        with suppress(Incomparable, KeyError):
            other, plain = _errors(compared, sample, tapped[sample], finding.outputs[0].position)
            return finding.over_limit <= _FUSED_ROUNDING or other >= plain / 2
        return finding.over_limit <= _FUSED_ROUNDING

    unexplained = {each.outputs[0].position for each in compared.failed if each.subject and not is_explained(each)}
    return tuple(at for at, method in enumerate(compared.methods) if method.as_tensor and at not in unexplained)
