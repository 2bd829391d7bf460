"""Runs the checks of one target, and turns each into a Result."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial

from hil.checks import Observation, Verdict
from hil.checks.registry import BASE_JOB_CHECKS, CHECKS, ON_REQUEST
from hil.errors import LabFault, UsageError
from hil.lab.inventory.board import Board
from hil.protocol.board import BoardInfo
from hil.protocol.job import Job
from hil.runner.attempts import RunWithRetries
from hil.runner.base_job_run import BaseJobRun
from hil.runner.check_run import CheckRun, TargetState
from hil.runner.judge import bad_input, check_crashed, lab_fault, took_a_board_down
from hil.runner.prepared import PreparedCase
from hil.runner.result import Result
from hil.runner.siblings import Siblings
from hil.runner.slowdown import time_properly
from hil.suite import Subject, Target


class CaseRun:
    """Runs one target's checks on one graph of its model.

    `prepare` resolves the case for a board. By default, it uses the target's own settings.
    """

    def __init__(
        self,
        target: Target,
        attempt: RunWithRetries,
        prepare: Callable[[Board], PreparedCase] | None = None,
        siblings: Siblings | None = None,
    ) -> None:
        self.target = target
        prepare = prepare or (lambda board: PreparedCase(target.settings(board), board, target.error))
        self._state = state = TargetState(target, attempt, prepare, siblings)
        self._on_base_job = {name: BaseJobRun(check, state) for name, check in BASE_JOB_CHECKS.items()}
        self._runs = self._on_base_job | {name: CheckRun(CHECKS[name], state) for name in ON_REQUEST}

    def case_on(self, board: Board) -> PreparedCase:
        return self._state.case_on(board)

    def result(self, subject: Subject, boards: Sequence[Board]) -> Result:
        """Run a check on one of the boards. The baseline and known failures are not applied yet."""
        started, clock = time.time(), time.monotonic()
        try:
            result = self._runs[subject.check].result(subject, boards)
        except UsageError as error:
            result = Result(subject, bad_input(error))
        except LabFault as fault:  # The host itself failed while it made the reference.
            result = Result(subject, lab_fault((str(fault),)))
        except Exception as error:  # Without a result, reports would show only the case's other checks.
            result = Result(subject, check_crashed(error))
        if result.board is None:
            result = replace(result, meant_for=unreached_boards(boards))
        return replace(result, started=started, duration_s=time.monotonic() - clock)

    def retime(self, result: Result) -> Verdict | None:
        """Measure the model's latency on the board that gave the result.

        Return None if no board answered, or if one of the case's checks already measures latency.
        """
        if result.board is None or any(CHECKS[check].times_invokes for check in self.target.checks):
            return None
        case, purpose = self._state.cases[result.board.name], f"timing {result.subject.name}"
        attempts = self._state.attempt([case.board], purpose, partial(time_properly, case, result))
        if attempts.took_down:
            seen = Observation(case.base_job, attempts.took_down.evidence, case.model, case.source)
            return took_a_board_down(seen, attempts.faults)
        return attempts.value or lab_fault(attempts.faults)

    def ready_to_judge(self, checks: Collection[str]) -> bool:
        """Tell whether these checks can be judged without a board. Finding out does their slow work on the host."""
        if self._state.base_job is None or not self._on_base_job.keys() >= set(checks):
            return False
        return not any(run.needs_a_board() for run in self._base_job_runs(checks))

    def prepare(self, checks: Collection[str], board: Board) -> None:
        """Do the work on the host for those of the checks that judge the base job."""
        for run in self._base_job_runs(checks):
            run.prepared(self.case_on(board))

    def untimed_job(self, check: str, boards: Sequence[Board]) -> Job | None:
        """Return the job that `result` would send to the first board, so that it can be sent ahead.

        Return None unless the check judges the base job. Any other job might be timed, and a busy host could disturb
        it.
        """
        run = self._on_base_job.get(check)
        if run is None or any(self.case_on(board).blockers for board in run.boards_in_order(boards)):
            return None
        return self.case_on(boards[0]).job(check)

    def _base_job_runs(self, checks: Collection[str]) -> list[BaseJobRun]:
        wanted = (check for check in checks if not self.target.skip_reason(check))
        return [self._on_base_job[check] for check in wanted if check in self._on_base_job]


def unreached_boards(boards: Sequence[Board]) -> tuple[BoardInfo, ...]:
    """Describe the boards from the inventory alone, for a result that none of them answered."""
    return tuple(BoardInfo(board.name, board.soc, board.simulated) for board in sorted(boards, key=lambda b: b.name))
