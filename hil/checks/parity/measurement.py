"""Gathers what parity judges: the reference, the noise, the comparison of outputs, and follow-up jobs."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from hil.agent.tasks.graph_cache import without_cache
from hil.answers import Task, recognise
from hil.answers.kinds import BoxFormat
from hil.cache import recall_value, remember_value
from hil.checks import Case, Observation
from hil.checks.parity.cached_start import CachedStart, start_from_the_cache, uses_a_cache
from hil.checks.parity.comparison import OutputComparison, compare
from hil.checks.parity.distances import Metric
from hil.checks.parity.expectation import ParityExpectation
from hil.checks.parity.follow_up import FollowUp, cache_key, follow_up, needs_board, recalled, remembered, why_no_nodes
from hil.checks.parity.heap import try_poisoned_heap, with_heap
from hil.checks.parity.noise import Noise, assumed_noise
from hil.checks.parity.on_host import HostFailed, HostOutputs, noise_of, noise_samples
from hil.checks.parity.outputs import Incomparable, Pairing
from hil.checks.parity.runs import PairedRuns
from hil.checks.parity.wrong_nodes import NodeVerdict
from hil.checks.verdict import Verdict
from hil.diagnosis.cause import Cause
from hil.diagnosis.diagnose import describe_failure
from hil.diagnosis.quantisation import coarse_scores, misread_scales
from hil.errors import UsageError
from hil.inputs.golden import load_golden
from hil.inputs.ranges import better_range
from hil.protocol.evidence import Evidence
from hil.protocol.files import Outputs
from hil.protocol.job import Job


@dataclass(frozen=True)
class HostWork:
    """What parity computes on the host without a board: the reference outputs and the model's noise."""

    case: Case
    metric: Metric
    reference: Sequence[Outputs] = ()  # Empty if the board's CPU makes the reference.
    noise: Noise | None = None  # None when the host cannot run the model.
    failure: Evidence | None = None  # The host's failed run, in that case.
    better_range: str = ""  # Advice on `mean` and `std`, if the model hardly responds to its pictures.
    # Measurements that need follow-up jobs. Their outputs were compared before the second lease, so that the board does
    # not wait while photos are decoded.
    waiting: list["ParityMeasurement"] = field(default_factory=list)


class ParityMeasurement:
    """Compares one run of the base job with its reference, and holds the results of follow-up jobs.

    `on_board` is the reference's run, if the board's own CPU made it.
    """

    def __init__(
        self, expectation: ParityExpectation, seen: Observation[HostWork], on_board: Evidence | None = None
    ) -> None:
        self._expectation, self._seen = expectation, seen
        self._work = seen.prepared
        self.case, self.evidence = self._work.case, seen.evidence
        self.reference = on_board.outputs if on_board else self._work.reference
        self.refusal = _refusal(expectation, self._work, on_board)  # The failed verdict, if no comparison is possible.
        self._key = "" if self.refusal else cache_key(expectation, self.case, seen, self.reference)
        self._follow_up = FollowUp() if self.refusal else recalled(self._key)
        has_cache = not self.refusal and uses_a_cache(seen)
        # This is None while a start from the delegate's graph cache has yet to be tried.
        self.cached_start = recall_value("cached-starts", self._key, CachedStart) if has_cache else CachedStart()

    @cached_property
    def compared(self) -> OutputComparison | Incomparable:
        return self.compare(self.evidence)

    def compare(self, evidence: Evidence) -> OutputComparison | Incomparable:
        """Compare any run of the same samples with the reference."""
        try:
            return compare(self._expectation, _runs(self._work, self.reference, replace(self._seen, evidence=evidence)))
        except HostFailed as failure:  # The host runs again here, to measure the noise of a doubtful sample.
            cause = _no_reference(f"{self.case.source_job.model.name} on the host", failure.evidence).causes[0]
            return Incomparable(cause.code, cause.message, cause.remedy)

    @property
    def needs_board(self) -> bool:
        return self._needs_nodes or self.cached_start is None

    @property
    def _needs_nodes(self) -> bool:
        return self._follow_up is None and needs_board(self._expectation, self.case, self.compared)

    def follow_up(self, run: Callable[[Job], Evidence]) -> None:
        """Try a start from the graph cache and compare the nodes, where needed. `run` runs a job on the board."""
        if self.cached_start is None:
            self.cached_start = start_from_the_cache(self._seen, self.compared, self.compare, run)
            if not self.cached_start.cause:  # A fault is not cached, since deleting the board's graph cache may fix it.
                remember_value("cached-starts", self._key, self.cached_start)
        if self._needs_nodes:
            self._follow_up = remembered(self._key, self._compare_nodes(run))

    def _compare_nodes(self, run: Callable[[Job], Evidence]) -> FollowUp:
        """Compare the nodes. They run with a poisoned heap, so if one looks wrong, test for uninitialised memory."""
        seen = self._seen
        found = follow_up(self._expectation, self.case, seen, self.compared, run)
        cause = try_poisoned_heap(seen, run).cause if found.nodes.wrong or found.nodes.right_alone else None
        # The poisoned heap changed the outputs, and the comparison blamed tapping. Compare again, this time against an
        # untapped run that is poisoned too.
        if cause and found.nodes.right_alone and (real := run(with_heap(without_cache(seen.job)))).status == "ok":
            found = follow_up(self._expectation, self.case, replace(seen, evidence=real), self.compared, run)
        return replace(found, uninitialised=cause)

    @cached_property
    def nodes(self) -> NodeVerdict:
        compared, job = self.compared, self._seen.job
        found = self._follow_up or FollowUp(why_no_nodes=why_no_nodes(self._expectation, self.case))
        # Rounding explains only the base job's error, not that of the cached start.
        if self.cached_start and self.cached_start.cause:
            found = replace(found, explained_by_rounding=())
        outputs = range(len(self.case.source.entry(job.signature).outputs))
        by_default = [at for at in outputs if isinstance(compared, Incomparable) or compared.methods[at].default]
        return NodeVerdict(self._expectation, self.case, job, found, by_default)


def prepare(expectation: ParityExpectation, case: Case) -> HostWork:
    kind, xnnpack = expectation.reference, expectation.reference == "host-xnnpack"
    work = HostWork(case, _metric(expectation, case))
    if not isinstance(kind, str):
        work = replace(work, reference=load_golden(kind.files, case.source, case.source_job.signature))
    try:
        on_host = HostOutputs(case, xnnpack)
        noise = noise_of(case, xnnpack, work.metric, on_host)
    except HostFailed as failure:
        return replace(work, failure=failure.evidence)
    job = case.source_job
    advice = better_range(
        job.samples, case.inputs, lambda other: case.run_on_host(replace(job, samples=other), xnnpack)
    )
    work = replace(work, better_range=advice)
    return replace(work, noise=noise, reference=on_host if kind in ("host", "host-xnnpack") else work.reference)


def _refusal(expectation: ParityExpectation, work: HostWork, on_board: Evidence | None) -> Verdict | None:
    """Return a failed verdict if the model or the reference rules out a comparison."""
    case = work.case
    misread = misread_scales(case.source) if isinstance(expectation.reference, str) else ()
    if causes := (*misread, *(tuple(coarse_scores(case.source)) or coarse_scores(case.model))):
        return Verdict("fail", causes[0].message, causes)
    if not work.reference and (failure := on_board or work.failure) and failure.status != "ok":
        return _no_reference(f"{case.source_job.model.name} on {expectation.reference}", failure)
    nodes = len(case.uncompiled.graph(case.base_job.signature).operators)
    if beyond := [node for node in (expectation.nodes.ignore if expectation.nodes else ()) if node >= nodes]:
        name = os.path.basename(case.uncompiled.name)
        raise UsageError(f"parity's nodes.ignore has {beyond[0]}, but {name} has nodes 0 to {nodes - 1}.")
    return None


def _metric(expectation: ParityExpectation, case: Case) -> Metric:
    asked = (limits.detections for limits in (expectation, *expectation.outputs.values()))
    detections = next(filter(None, asked), None)
    if detections is None:
        return Metric(case.task)
    return Metric(_as_detector(case, detections.format), detections.min_score)


def _as_detector(case: Case, box_format: BoxFormat | None) -> Task:
    """Read the model as a detector because the case gives `detections`, even if its shapes do not suggest one."""
    if box_format is None and (case.task.name in ("detect", "instances", "pose") or case.settings.task):
        return case.task
    try:
        found = recognise(
            case.source, case.source_job.signature, task=None if box_format else "detect", box_format=box_format
        )
    except UsageError:  # The comparison then says which limit does not suit which output.
        return recognise(case.source, case.source_job.signature, task="tensor")
    return replace(found, labels=case.task.labels or found.labels)


def _runs(work: HostWork, reference: Sequence[Outputs], seen: Observation) -> PairedRuns:
    case, job = work.case, work.case.source_job
    pairing = Pairing(case.source, seen.model, job.signature)
    first = noise_samples(job.samples[: len(reference)], case.source.is_stateful) if reference else []
    noise = work.noise or assumed_noise(work.metric, Pairing(case.source, case.source, job.signature), reference, first)
    real_inputs = bool(case.inputs.files)
    return PairedRuns(
        job.samples, reference, seen.evidence.outputs, pairing, work.metric, noise, real_inputs, case.source.is_stateful
    )


def _no_reference(what: str, evidence: Evidence) -> Verdict:
    summary = f"the reference ({what}) {describe_failure(evidence)}"
    remedy = (
        "Make the case's `model` the file from before compilation, with the compiled one under its target. Or choose "
        "another reference: host-xnnpack, board-cpu or {files: GLOB}. A custom op needs its `host_library`."
    )
    cause = Cause("reference-failed", summary, remedy, tuple(evidence.error.splitlines()[:5]))
    return Verdict("fail", summary, (cause,))
