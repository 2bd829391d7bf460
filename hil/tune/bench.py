"""Runs candidates on the board: times them, checks their parity, and excludes the nodes that they get wrong."""

from dataclasses import dataclass, replace
from pathlib import Path

from hil.checks.parity import CHECK as PARITY
from hil.checks.timed import TimingConditions
from hil.diagnosis import bisection
from hil.diagnosis.exclusions import Chain, full_precision, with_cache_as_in
from hil.errors import UsageError
from hil.lab.inventory.board import Board
from hil.lab.session import Session
from hil.model.ops import RANDOM_OPS
from hil.nodes.values import are_alike
from hil.protocol.job import DelegateSpec
from hil.protocol.timing import LatencyMeasurement, LatencyTask
from hil.runner.adhoc import names_a_file
from hil.runner.bisecting import BisectionRunner
from hil.runner.judge import job_failure
from hil.runner.prepared import PreparedCase
from hil.suite.lookup import targets_named
from hil.tune.candidates import TuningCandidate
from hil.tune.trial import TuningTrial

_TURN_MS = 100
_REPEATS = 16
_FEWEST_RUNS, _MOST_RUNS = 10, 100


def timing_conditions(case: Path, board: Board) -> TimingConditions:
    """Return the cores, governor and cooling of the case's `latency` check, whose limit the result must meet."""
    targets = () if names_a_file(case) else targets_named(str(case), Path())
    asked = (target.settings(board).expect.of("latency") for target in targets if target.runs_on(board))
    return next(filter(None, asked), TimingConditions())


class TuningBench:
    """Runs candidates for one case. All of them are compared with that case's reference outputs."""

    def __init__(self, session: Session, case: PreparedCase, steadying: TimingConditions) -> None:
        self.case, self._session, self._steadying = case, session, steadying
        self.parity = BisectionRunner(session, case, PARITY.prepare(case.settings.expect.parity, case))
        self.not_set: dict[str, None] = {}  # The timing conditions that the board could not set.
        self._absent: set[str] = set()  # Delegates that could not be created, each with the options that it had.

    @property
    def cores(self) -> int:
        return len(self._steadying.cores) or self._session.info.fingerprint.cores or 1

    def chain(self, candidate: TuningCandidate) -> Chain:
        """Raises UsageError for one that the board or the engine does not allow."""
        return self.case.chain_for(self.case.model, candidate.uses)

    def lacks_a_delegate_of(self, candidate: TuningCandidate) -> bool:
        return any(_identity(spec) in self._absent for spec in self.chain(candidate))

    def time(self, trial: TuningTrial) -> tuple[float, ...]:
        """Time the candidate for one round. If it fails, return no timings and record the reason in the trial."""
        base, candidate = self.case.base_job, trial.candidate
        job = replace(base, samples=base.samples[:1], delegates=self.chain(candidate), threads=candidate.threads)
        runs = min(_MOST_RUNS, max(_FEWEST_RUNS, round(_TURN_MS / (trial.quick_ms or _TURN_MS))))
        # With a duration, each turn might wait long for a core of its own. Taking turns shares that noise out instead.
        job = self._steadying.timed_job(job, LatencyTask(runs, duration_s=0))
        evidence = self.case.run(self._session, job)
        self.not_set |= dict.fromkeys(evidence.state.not_set if evidence.state else ())
        absent = {each.name for each in evidence.delegates if each.state == "not-created"}
        self._absent |= {_identity(spec) for spec in job.delegates if spec.name in absent and not spec.optional}
        taken, placement = evidence.measurement, evidence.placement
        if failure := job_failure(job, evidence, self.case.model):
            trial.drop("failed", failure.summary)
        elif not (isinstance(taken, LatencyMeasurement) and taken.samples_ms and placement):
            trial.drop("failed", "the board reported no timings, or not where the nodes ran")
        elif trial.placement and trial.placement != placement:
            trial.drop("failed", "its nodes ran elsewhere when it was loaded again")
        else:
            trial.placement = placement
            trial.contentions.append(taken.contention or 0.0)
            return taken.samples_ms
        return ()

    def check(self, trial: TuningTrial) -> None:
        try:
            found = self.parity.run(self.chain(trial.candidate), True, trial.candidate.threads)
        except UsageError as error:
            trial.drop("failed", str(error))
            return
        if found.problem:
            trial.drop("wrong" if found.evidence.status == "ok" else "failed", found.problem)
        elif self._changes_its_answer(trial):
            trial.drop("wrong", f"its outputs for one input change within {_REPEATS} invokes")
        elif self.parity.compares:
            trial.result = "right"

    def _changes_its_answer(self, trial: TuningTrial) -> bool:
        """Invoke many times on one input, since parity may invoke only twice and timed invokes return no outputs."""
        case, candidate = self.case, trial.candidate
        if case.model.is_stateful or any(op.name in RANDOM_OPS for op in case.uncompiled.operators()):
            return False
        samples = case.base_job.samples[:1] * _REPEATS
        job = replace(case.base_job, samples=samples, delegates=self.chain(candidate), threads=candidate.threads)
        evidence = case.run(self._session, job)
        return evidence.status != "ok" or not all(map(are_alike, evidence.outputs[-1], evidence.outputs[0]))

    def mended(self, trial: TuningTrial) -> TuningCandidate | None:
        """Bisect a wrong candidate, and return it with the exclusions, precision or cache setting that fix it."""
        case, candidate = self.case, trial.candidate
        given, engine = self.chain(candidate), case.settings.engine
        if not given or self.lacks_a_delegate_of(candidate):
            return None
        precise = candidate
        for position, spec in enumerate(given):
            precise = precise.with_options(position, full_precision(spec, engine))
        graph = case.model.graph(case.settings.signature)
        try:
            found = bisection.bisect(
                given, graph, _CandidateRunner(self.parity, candidate.threads, self.chain(precise))
            )
        except UsageError as error:
            trial.why += f"; {error}"
            return None
        if not (found.working and found.culprits):
            return None
        if found.culprits[0].kind == "precision":
            return precise
        uses = (
            with_cache_as_in(use, spec, was).model_copy(update={"exclude_nodes": spec.exclude_nodes})
            for use, spec, was in zip(candidate.uses, found.working, given, strict=True)
        )
        return replace(candidate, uses=tuple(uses))


def _identity(spec: DelegateSpec) -> str:
    return repr((spec.name, spec.options))


@dataclass(frozen=True)
class _CandidateRunner:
    """Runs a bisection with a candidate's thread count and chain, instead of the case's."""

    parity: BisectionRunner
    threads: int
    precise: Chain

    def run(self, chain: Chain, with_nodes: bool) -> bisection.ChainTrial:
        return self.parity.run(chain, with_nodes, self.threads)

    def at_full_precision(self, chain: Chain) -> Chain:
        return self.precise

    def look_inside(self, chain: Chain, failed: bisection.ChainTrial) -> tuple[int, ...]:
        return ()  # No delegate setting can exclude a node inside a compiled graph.
