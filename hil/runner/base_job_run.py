"""Runs a check that judges the base job, which all such checks of a target share."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from hil.checks import Observation
from hil.checks.board_check import BaseJobCheck
from hil.lab.inventory.board import Board
from hil.lab.session import Session
from hil.protocol.board import BoardInfo
from hil.runner.attempts import RetryOutcome, on_first_unless_lost
from hil.runner.check_run import CheckRun, LeaseResult, TargetState
from hil.runner.leased_for_check import JobFailed, LeasedForCheck
from hil.runner.prepared import PreparedCase
from hil.suite import Subject


class BaseJobRun(CheckRun):
    """Runs a `BaseJobCheck`.

    The target's first such check runs the base job. A check leases a board again only if it needs more from it.
    """

    _check: BaseJobCheck[Any, Any, Any]

    def needs_a_board(self) -> bool:
        """Tell whether the check needs a lease. Once the base job has run, this does its slow work on the host."""
        base = self._state.base_job
        return base is None or bool(base.value and not base.value.failure and not self._from_base_job)

    def prepared(self, case: PreparedCase) -> object:
        # Parity makes a tapped copy of the file that the board runs, and each board may have its own.
        return self._prepared_once(case, case)

    @cached_property
    def _from_base_job(self) -> Observation | None:
        """What the check makes of the base job's evidence, or None if it needs the board again."""
        base = self._state.base_job and self._state.base_job.value
        assert base
        seen = replace(base.seen, prepared=self.prepared(base.case)).with_measured(None)
        return self._check.from_base_job(base.case.expectation_of(self._check), seen)

    def _attempts(self, subject: Subject, boards: list[Board]) -> RetryOutcome[LeaseResult]:
        state = self._state
        if state.base_job is None:
            state.base_job = state.attempt(boards, subject.name, partial(_run_base_job, state))
        if not (state.base_job.value and self.needs_a_board()):
            return state.base_job
        # A sibling must not answer for the board that ran the base job, unless that board is lost.
        first = state.base_job.value.case.board
        in_order = [first, *(board for board in boards if board.name != first.name)]
        again = on_first_unless_lost(state.attempt, in_order, subject.name, partial(self._measure, boards))
        return again.after(state.base_job)

    def _observation(self, lease: LeaseResult) -> Observation:
        return self._from_base_job or super()._observation(lease)

    def _siblings_of(self, case: PreparedCase) -> tuple[BoardInfo, ...]:
        return ()

    def _delegates_used(self, case: PreparedCase) -> set[str]:
        """Leave out the delegates of other checks' companion models, which the base job does not load."""
        return {spec.name for spec in case.delegates}


def _run_base_job(state: TargetState, session: Session) -> LeaseResult:
    case = state.case_on(session.board)
    try:
        return LeaseResult(case, LeasedForCheck(session, case, case.base_job, None).run(case.base_job))
    except JobFailed as failure:
        return LeaseResult(case, failure.seen, failure.verdict)
