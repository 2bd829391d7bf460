"""Runs one check of one target: does its work on the host, leases a board, and builds its Result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from hil.checks import Observation, Verdict
from hil.checks.registry import AnyCheck
from hil.config.reading import Notes, joined, note
from hil.lab.inventory.board import Board
from hil.lab.session import Session
from hil.protocol.board import BoardInfo
from hil.protocol.energy import EnergyMeasurement
from hil.protocol.job import Job
from hil.runner.attempts import RetryOutcome, RunWithRetries
from hil.runner.judge import judge, lab_fault, misplacement, took_a_board_down
from hil.runner.leased_for_check import JobFailed, LeasedForCheck
from hil.runner.manifest import BoardHashes, Manifest, external_code_hash, hash_case_settings, hash_meter, hash_software
from hil.runner.prepared import PreparedCase
from hil.runner.result import Result
from hil.runner.siblings import Siblings
from hil.suite import Subject, Target


@dataclass
class LeaseResult:
    """What a check observed during one lease of a board."""

    case: PreparedCase
    seen: Observation
    failure: Verdict | None = None  # Set if a job did not run as it should. The check is then not judged.

    @cached_property
    def misplaced(self) -> Verdict | None:
        """The failed verdict, if the job ran but missed the limits of the case's `delegation`."""
        return None if self.failure else misplacement(self.case, self.seen)


@dataclass
class TargetState:
    """The state that all the checks of one target share."""

    target: Target
    attempt: RunWithRetries
    prepare: Callable[[Board], PreparedCase]
    siblings: Siblings | None
    base_job: RetryOutcome[LeaseResult] | None = None  # None until the base job has been tried.
    cases: dict[str, PreparedCase] = field(default_factory=dict)  # The keys are the boards' names.

    def case_on(self, board: Board) -> PreparedCase:
        if board.name not in self.cases:
            self.cases[board.name] = self.prepare(board)
        return self.cases[board.name]


class CheckRun:
    """Runs a check that leases a board for itself."""

    def __init__(self, check: AnyCheck, state: TargetState) -> None:
        self._check, self._state = check, state
        self._files_read = Notes()  # The files that this check reads beyond those of the case.
        self._boards_answered: dict[str, BoardInfo] = {}
        # What the check's `prepare` returned. The key is None if one value serves every board.
        self._host_work: dict[PreparedCase | None, object] = {}

    def job(self, case: PreparedCase) -> Job:
        """Return the check's job, and note the files that were read to make it."""
        with self._files_read.taking():
            # hil cannot see what another package reads, so the check must say.
            if external_code_hash(self._check.name):
                for path in self._check.files(case.expectation_of(self._check)):
                    note(path / "**" / "*" if path.is_dir() else path)
            return case.job(self._check.name)

    def boards_in_order(self, boards: Sequence[Board]) -> list[Board]:
        """Put the board that ran the base job first. Bad settings raise UsageError here, before any lease."""
        # The case must suit every board that might get the job, or the verdict would depend on which one is free.
        cases = [self._state.case_on(board) for board in boards]
        self.job(cases[0])
        base = self._state.base_job
        return sorted(boards, key=lambda board: not (base and base.board and base.board.name == board.name))

    def result(self, subject: Subject, boards: Sequence[Board]) -> Result:
        boards = self.boards_in_order(boards)
        for case in map(self._state.case_on, boards):  # Each board may have a compiled file of its own.
            if case.blockers:
                verdict = Verdict("fail", f"not sent to a board: {case.blockers[0].message}", case.blockers)
                return Result(subject, verdict, source_model=case.source_file, job=case.base_job)
        attempts, misplaced = self._attempts(subject, boards), None
        if lease := attempts.value:
            verdict, seen = self._judged(lease)
            # A sibling that helped may be the board that failed.
            case = self._state.cases[seen.evidence.board.name] if seen.evidence.board else lease.case
            misplaced = lease.misplaced if seen.job is case.base_job else None
        elif attempts.took_down and attempts.board:
            case = self._state.cases[attempts.board.name]
            seen = Observation(self.job(case), attempts.took_down.evidence, case.model, case.source)
            verdict = took_a_board_down(seen, attempts.faults)
        else:
            return Result(subject, lab_fault(attempts.faults), board=attempts.board, lab_faults=attempts.faults)
        if misplaced and self._check.keeps_placement and verdict.outcome == "pass":
            verdict = misplaced  # The model's first load was delegated as expected, but a later one was not.
        return Result(
            subject,
            verdict,
            board=seen.evidence.board or attempts.board,
            source_model=case.source_file,
            job=seen.job,
            evidence=seen.evidence,
            lab_faults=attempts.faults,
            manifest=self._manifest(case, seen),
            misplaced=misplaced.summary if misplaced else "",
        )

    def prepared(self, case: PreparedCase) -> object:
        """Do the check's work on the host, only once, so that a retry on another board can continue from it."""
        return self._prepared_once(None, case)

    def _prepared_once(self, key: PreparedCase | None, case: PreparedCase) -> object:
        if key not in self._host_work:
            with case.errors_at("expect", self._check.name), self._files_read.taking():
                self._host_work[key] = self._check.prepare(case.expectation_of(self._check), case)
        return self._host_work[key]

    def _attempts(self, subject: Subject, boards: list[Board]) -> RetryOutcome[LeaseResult]:
        base = self._state.base_job
        # A model that did not run would only fail again, perhaps after another long wait.
        if base and (base.took_down or (base.value and base.value.failure)):
            return base
        self.prepared(self._state.case_on(boards[0]))
        return self._state.attempt(boards, subject.name, partial(self._measure, boards))

    def _measure(self, boards: Sequence[Board], session: Session) -> LeaseResult:
        state, case = self._state, self._state.case_on(session.board)
        base = state.base_job and state.base_job.value
        board = LeasedForCheck(
            session,
            case,
            self.job(case),
            self.prepared(case),
            base_seen=base.seen if base and base.case is case and not self._check.timed else None,
            other_boards={each: state.case_on(each) for each in boards if each.name != session.board.name},
            helpers=state.siblings,
            answered=self._boards_answered,
        )
        try:
            return LeaseResult(case, self._check.measure(case.expectation_of(self._check), board))
        except JobFailed as failure:
            return LeaseResult(case, failure.seen, failure.verdict)

    def _judged(self, lease: LeaseResult) -> tuple[Verdict, Observation]:
        if lease.failure:
            return lease.failure, lease.seen
        seen = self._observation(lease)
        verdict = judge(self._check, lease.case.expectation_of(self._check), seen)
        if verdict.at_fault:
            seen = replace(seen, job=verdict.at_fault[0], evidence=verdict.at_fault[1])
        return verdict, seen

    def _observation(self, lease: LeaseResult) -> Observation:
        return replace(lease.seen, prepared=self.prepared(lease.case))

    def _manifest(self, case: PreparedCase, seen: Observation) -> Manifest:
        siblings = self._siblings_of(case)
        cases = [case, *(self._state.cases[info.name] for info in siblings)]
        is_metered = isinstance(seen.evidence.measurement, EnergyMeasurement)
        return Manifest(
            {each.board.name: self._on_board(each, is_metered) for each in cases},
            siblings,
            joined(*(each.notes.files for each in cases), self._files_read.files),
            joined(self._files_read.labelled_set),
            case.model_file.sha256 if case.compiler else "",
            external_code_hash(self._check.name),
        )

    def _on_board(self, case: PreparedCase, is_metered: bool) -> BoardHashes:
        settings = hash_case_settings(self._state.target, case.settings, self._check.name)
        delegates = tuple(sorted(self._delegates_used(case)))
        meter = hash_meter(case.board) if is_metered else None
        return BoardHashes(settings, hash_software(case.board, delegates), delegates, meter)

    def _siblings_of(self, case: PreparedCase) -> tuple[BoardInfo, ...]:
        """Return the other boards whose evidence went into the result."""
        return tuple(info for name, info in self._boards_answered.items() if name != case.board.name)

    def _delegates_used(self, case: PreparedCase) -> set[str]:
        return case.delegate_names
