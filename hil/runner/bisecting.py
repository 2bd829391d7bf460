"""Runs chains of delegates for a bisection, and judges them as the parity check does."""

from dataclasses import replace

from hil.checks import Observation
from hil.checks.parity import CHECK as PARITY
from hil.checks.parity.heap import with_heap
from hil.checks.parity.measurement import HostWork, ParityMeasurement
from hil.compiling import SourceView
from hil.diagnosis.bisection import ChainTrial
from hil.diagnosis.diagnose import diagnose
from hil.diagnosis.exclusions import Chain, delegates_line, full_precision, why_no_fence, with_cache_as_in
from hil.diagnosis.quantisation import misread_scales
from hil.errors import UsageError
from hil.lab.inventory.delegate_use import DelegateUse
from hil.lab.session import Session
from hil.nodes import NodeResult
from hil.protocol.evidence import Evidence
from hil.protocol.job import DelegateSpec
from hil.runner.inside_compiled import nodes_that_do_not_run
from hil.runner.judge import job_failure, judge
from hil.runner.prepared import PreparedCase
from hil.runtime.engines.wheel import needs_c_library
from hil.runtime.errors import FenceError


class BisectionRunner:
    """Implements `ChainRunner` on a leased board.

    `compares` is false if there is no reference for the outputs. `note` tells the user that, or names the reference if
    it is not the one that the case asks for.
    """

    def __init__(self, session: Session, case: PreparedCase, host_work: HostWork) -> None:
        self._session, self._case, self._host_work = session, case, host_work
        self._expectation = case.settings.expect.parity
        self._board_reference: Evidence | None = None
        self.compares, self.note = True, ""
        self._first_problem: str | None = None
        self._has_wheel = False
        # Once a run has read uninitialised memory, poison the heap, so that no later run is right by luck.
        self._needs_poison = False
        if self._expectation.reference == "board-cpu":
            self._board_reference = session.run(case.source_job)
        elif not host_work.reference:
            self._find_another_reference()
        elif case.needs_xnnpack:
            self.note = "The reference is XNNPACK on the host, since plain kernels cannot run the model."

    def run(self, chain: Chain, with_nodes: bool, threads: int | None = None) -> ChainTrial:
        case = self._case
        job = replace(case.base_job, delegates=chain, threads=threads or case.base_job.threads)
        job = with_heap(job) if self._needs_poison else job
        if reason := self._why_no_fence(chain):
            raise UsageError(f"cannot bisect on {self._session.board.name}: {reason} As given: {self._first_problem}")
        evidence = case.run(self._session, job)
        if evidence.error_type == FenceError.__name__:
            raise UsageError(f"cannot bisect on {self._session.board.name}: {evidence.error}")
        if failure := job_failure(job, evidence, case.model):
            trial = ChainTrial(evidence, failure.summary, failure.causes)
        else:
            trial = self._judged(Observation(job, evidence, case.model, case.source, self._host_work), with_nodes)
        self._needs_poison |= any(cause.code == "uninitialised-memory" for cause in trial.causes)
        self._first_problem = self._first_problem or trial.problem
        self._has_wheel = self._has_wheel or bool(evidence.engine and evidence.engine.kind == "wheel")
        return trial

    def at_full_precision(self, chain: Chain) -> Chain:
        board, engine = self._case.board, self._case.settings.engine
        uses = (self._use_of(spec, full_precision(spec, engine)) for spec in chain)
        return tuple(board.delegate(**dict(use), engine=engine) for use in uses)

    def look_inside(self, chain: Chain, failed: ChainTrial) -> tuple[int, ...]:
        """Find the source nodes that make a compiled model fail to run."""
        case = self._case
        if case.compiler is None or failed.evidence.status == "ok":
            return ()
        job = replace(case.base_job, delegates=chain)
        return nodes_that_do_not_run(case.uncompiled, case.compiler, job, failed.evidence, self._session.run)

    def line_for(self, chain: Chain) -> str:
        """Write the chain as a `delegates:` line that can be pasted into a suite's target."""
        given, engine = {spec.name: spec for spec in self._case.delegates}, self._case.settings.engine
        raised = {spec.name for spec in chain if spec.options.items() - given[spec.name].options.items()}
        uses = [self._use_of(spec, full_precision(spec, engine) if spec.name in raised else {}) for spec in chain]
        return delegates_line(chain, list(map(with_cache_as_in, uses, chain, self._case.delegates)))

    def _use_of(self, spec: DelegateSpec, options: dict[str, str]) -> DelegateUse:
        """Return the delegate as the case wrote it, with `options` added."""
        written = (use for use in self._case.settings.delegates or () if use.name == spec.name)
        use = next(written, DelegateUse(name=spec.name))
        return use.model_copy(update={"options": use.options | options})

    def _why_no_fence(self, chain: Chain) -> str:
        """Say why this board cannot apply the chain's new `exclude_nodes`. Return "" if it can."""
        fenced = [
            ours
            for ours, given in zip(chain, self._case.delegates, strict=False)
            if ours.exclude_nodes != given.exclude_nodes
        ]
        if fenced and not self._case.board.has_agent:
            return "benchmark_model cannot keep a delegate off a node."
        if self._has_wheel and any(spec.kind == "xnnpack" and spec.library is None for spec in fenced):
            return str(needs_c_library("fence XNNPACK off with exclude_nodes"))
        return next((f"{reason}." for spec in fenced if (reason := why_no_fence(spec))), "")

    def _judged(self, seen: Observation[HostWork], with_nodes: bool) -> ChainTrial:
        # Diagnose even a chain that works, since a delegate that took no node gives right answers too.
        works = ChainTrial(seen.evidence, None, diagnose(seen.job, seen.evidence, seen.model))
        if not self.compares:
            return works
        expectation = self._expectation if with_nodes else self._expectation.model_copy(update={"nodes": False})
        measurement = ParityMeasurement(expectation, seen, self._board_reference)
        if with_nodes:
            measurement.follow_up(self._session.run)
        verdict = judge(PARITY, expectation, replace(seen, measured=measurement))
        if verdict.causes and verdict.causes[0].code in ("reference-constant", "reference-failed"):
            if with_nodes:
                self.compares = False
                self.note = f"Outputs were not compared: {verdict.causes[0].message} Try --inputs."
            return works
        if verdict.outcome == "pass":
            return works
        if measurement.refusal:
            return ChainTrial(seen.evidence, verdict.summary, verdict.causes)
        nodes = measurement.nodes
        wrong, inside = tuple(nodes.wrong), tuple[NodeResult, ...]()
        if wrong and (case := self._case).compiler:
            # Parity numbers the nodes as in the uncompiled model. Renumber those that the compiler kept, and set apart
            # those that it merged into a compiled graph.
            kept = SourceView(case.uncompiled, case.model, seen.job.signature).kept
            inside = tuple(each for each in wrong if each.node not in kept)
            wrong = tuple(replace(each, node=kept[each.node]) for each in wrong if each.node in kept)
        return ChainTrial(seen.evidence, verdict.summary, verdict.causes, wrong, nodes.are_all_right, inside)

    def _find_another_reference(self) -> None:
        """The host's plain kernels failed, so try XNNPACK on the host, and then the chain's first delegate alone."""
        case, chain = self._case, self._case.delegates
        if any(spec.kind != "xnnpack" for spec in chain):
            self._host_work = PARITY.prepare(self._expectation.model_copy(update={"reference": "host-xnnpack"}), case)
            if self._host_work.reference:
                self.note = "The reference is XNNPACK on the host, since plain kernels cannot run the model."
                return
        why = "the host's plain kernels cannot run the model. A compiled graph is opaque: give --source to check it."
        if misread := next(misread_scales(case.source), None):
            why = f"{misread.message} {misread.remedy}"
        if len(chain) > 1 and case.source is case.model:
            self._board_reference = case.run(self._session, replace(case.base_job, delegates=chain[:1]))
            if self._board_reference.status == "ok":
                self.note = f"Outputs were compared only with those of {chain[0].name} alone, since {why}"
                return
        self.compares, self.note = False, f"Outputs were not compared, since {why}"
