"""Wraps a leased board for a check's `measure`, and stops the check as soon as one of its jobs goes wrong."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

from hil.checks import Case, Observation, Verdict
from hil.checks.case import SiblingWork
from hil.lab.inventory.board import Board
from hil.lab.session import Session
from hil.protocol.board import BoardInfo
from hil.protocol.evidence import Evidence
from hil.protocol.job import Job
from hil.runner.judge import job_failure, misplacement
from hil.runner.siblings import Siblings

P = TypeVar("P")


@dataclass
class JobFailed(Exception):
    """Ends a check's `measure` with a verdict, because a job failed or was not delegated as the case expects."""

    verdict: Verdict
    seen: Observation


@dataclass
class LeasedForCheck(Generic[P]):
    """The runner's implementation of `HeldBoard`, which documents the methods."""

    session: Session
    case: Case
    job: Job
    prepared: P
    base_seen: Observation | None = None  # The base job's run on this board, which `run` then reuses.
    other_boards: Mapping[Board, Case] = field(default_factory=dict)  # The boards that may help, each with its case.
    helpers: Siblings | None = None
    answered: dict[str, BoardInfo] = field(default_factory=dict)  # `accept` adds each board that gives evidence.

    def run(self, job: Job) -> Observation[P, None]:
        if job is not self.case.base_job:
            return self.accept(job, self.session.run(job))
        self.base_seen = self.base_seen or self.accept(job, self.session.run(job))
        return self._observed(job, self.base_seen.evidence)

    def accept(self, job: Job, evidence: Evidence) -> Observation[P, None]:
        self.answered[self.session.board.name] = evidence.board or self.session.info
        seen = self._observed(job, evidence)
        failure = job_failure(job, evidence, seen.model)
        # A misplaced base job fails only the delegation check, so that the other checks can still judge it.
        if not failure and job is not self.case.base_job:
            failure = misplacement(self.case, seen)
        if failure:
            raise JobFailed(failure, seen)
        return seen

    def siblings(self, work: SiblingWork, is_wanted: Callable[[], bool]) -> AbstractContextManager[None]:
        def on_sibling(session: Session, must_leave: Callable[[], bool]) -> None:
            case = self.other_boards[session.board]
            job = replace(case.base_job, samples=self.job.samples, task=self.job.task)
            work(LeasedForCheck(session, case, job, self.prepared, answered=self.answered), must_leave)

        file = self.job.model.sha256
        alike = [board for board, case in self.other_boards.items() if case.base_job.model.sha256 == file]
        return self.helpers.helping(self.session, alike, on_sibling, is_wanted) if self.helpers else nullcontext()

    def _observed(self, job: Job, evidence: Evidence) -> Observation[P, None]:
        return Observation(job, evidence, self.case.model, self.case.source, self.prepared, None)
