"""The checks of one target, from its settings to their results."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from datetime import date
from typing import Any

from hil.checks.registry import ALWAYS
from hil.checks.verdict import Verdict
from hil.diagnosis.cause import Cause
from hil.diagnosis.diagnose import diagnose
from hil.errors import LabFault, UsageError
from hil.lab.inventory.board import Board
from hil.lab.session import Session
from hil.protocol.job import Job
from hil.runner.attempts import Attempts
from hil.runner.judge import Ran, bad_input, judge
from hil.runner.known import with_known_failures
from hil.runner.prepared import Prepared
from hil.runner.result import Result, Subject
from hil.suite import Target

Attempt = Callable[[Sequence[Board], str, Callable[[Session], Ran]], Attempts[Ran]]


class CaseRun:
    """Remembers the job that three checks share. `attempt` finds a board among those given and does the work on it."""

    def __init__(self, target: Target, attempt: Attempt, prepare: Callable[[Board], Prepared] | None = None) -> None:
        self.target = target
        self._attempt = attempt
        self._prepare = prepare or (lambda board: Prepared(target.settings(board), board, target.error))
        self._prepared: dict[str, Prepared] = {}
        self._shared: Attempts[Ran] | None = None

    def result(self, subject: Subject, boards: Sequence[Board]) -> Result:
        started, clock = time.time(), time.monotonic()
        try:
            result = self._result(subject, self._fit(boards, subject.check))
        except UsageError as error:
            result = Result(subject, bad_input(error))
        except LabFault as fault:  # the host's own, while it made the reference
            result = Result(subject, lab_fault((str(fault),)))
        result = replace(result, started=started, duration_s=time.monotonic() - clock)
        return with_known_failures(result, self.target.known_failures, date.today())

    def has_evidence_for(self, check: str) -> bool:
        return check in ALWAYS and self._shared is not None

    def settle(self, checks: Collection[str]) -> None:
        """Do now what could make judging these checks take long, since a board may be held while they are judged."""
        ran = self._shared and self._shared.value
        if "parity" in checks and not self.target.skip_reason("parity") and ran and not ran.failure:
            _ = ran.reference

    def untimed_job(self, check: str, boards: Sequence[Board]) -> Job | None:
        """What `result` would send to the first of the boards, if it can run while the host is busy."""
        if check not in ALWAYS or any(self._prepared[board.name].blockers for board in self._fit(boards, check)):
            return None
        return self._prepared[boards[0].name].job(check)

    def _fit(self, boards: Sequence[Board], check: str) -> list[Board]:
        """Every board that might be given the job must be able to take it, or the verdict would depend on luck."""
        for board in boards:
            if board.name not in self._prepared:
                self._prepared[board.name] = self._prepare(board)
        self._prepared[boards[0].name].job(check)  # finds bad inputs, and makes the reference, before a board is held
        last = self._shared and self._shared.board and self._shared.board.name
        return sorted(boards, key=lambda board: board.name != last)

    def _result(self, subject: Subject, boards: list[Board]) -> Result:
        for board in boards:  # each may have a compiled file of its own
            prepared = self._prepared[board.name]
            if blocked := prepared.blockers:
                verdict = Verdict("fail", f"not sent to a board: {blocked[0].message}", blocked)
                return Result(subject, verdict, source_model=prepared.source_file, job=prepared.base_job)
        attempts = self._attempts(subject, boards)
        known: dict[str, Any] = {"board": attempts.board, "lab_faults": attempts.faults}
        if ran := attempts.value:
            verdict, known["reference"] = judge(ran, subject.check)
        elif attempts.took_down and attempts.board:
            prepared = self._prepared[attempts.board.name]
            ran = Ran(prepared, prepared.job(subject.check), attempts.took_down.evidence)
            verdict = _took_down(ran, attempts.faults)
        else:
            return Result(subject, lab_fault(attempts.faults), **known)
        known["board"] = ran.evidence.board or attempts.board
        return Result(
            subject, verdict, source_model=ran.prepared.source_file, job=ran.job, evidence=ran.evidence, **known
        )

    def _attempts(self, subject: Subject, boards: list[Board]) -> Attempts[Ran]:
        shared = self._shared
        # A model that did not run would only fail again, perhaps after another long wait.
        if shared and (subject.check in ALWAYS or shared.took_down or (shared.value and shared.value.failure)):
            return shared
        attempts = self._attempt(boards, subject.name, lambda session: self._run(session, subject.check))
        if subject.check in ALWAYS:
            self._shared = attempts
        return attempts

    def _run(self, session: Session, check: str) -> Ran:
        prepared = self._prepared[session.board.name]
        job = prepared.job(check)
        evidence = session.run(job)
        wanted = check in ALWAYS and prepared.settings.expect.parity.reference == "board-cpu"
        return Ran(
            prepared, job, evidence, session.run(prepared.source_job) if wanted and evidence.status == "ok" else None
        )


def lab_fault(faults: tuple[str, ...]) -> Verdict:
    remedy = "The model is not to blame. `hil doctor` checks the boards, and `hil boards` shows who holds them."
    return Verdict("lab-fault", faults[-1], (Cause("lab-fault", faults[-1], remedy),), faults[:-1])


def _took_down(ran: Ran, faults: tuple[str, ...]) -> Verdict:
    summary = f"took a board down twice, in {ran.evidence.phase}"
    remedy = "Send the console log and a reproduction bundle (`hil bundle`) to the board's vendor."
    seen = (cause for cause in diagnose(ran.job, ran.evidence, ran.prepared.model) if cause.code != "board-down")
    return Verdict("fail", summary, (Cause("board-down", f"The case {summary}.", remedy, faults), *seen))
