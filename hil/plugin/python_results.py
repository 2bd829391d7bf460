"""Gathers what a Python test does with `board`, and turns it into results for the run record."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Protocol

from hil.checks import NotCompared
from hil.checks.registry import PYTHON_FIGURES
from hil.checks.verdict import Verdict
from hil.config.reading import Notes, joined
from hil.diagnosis.cause import Cause
from hil.errors import UsageError
from hil.lab.session import Session
from hil.plugin.measured_figures import MeasuredFigures
from hil.protocol.evidence import Evidence
from hil.protocol.job import Job
from hil.runner.finish import Baseline
from hil.runner.manifest import BoardHashes, Manifest, hash_software, hash_variables
from hil.runner.result import Result
from hil.runner.slowdown import Retime
from hil.suite import Subject


class Conclude(Protocol):
    def __call__(self, judge: Callable[[], Result], *, retime: Retime | None = None) -> Result:
        """Call `judge`, compare its result with the baseline, and record it."""


class ModelRun(NamedTuple):
    verdict: Verdict
    job: Job
    evidence: Evidence


class PythonTestResults:
    def __init__(self, session: Session, subject: Subject, conclude: Conclude, baseline: Baseline) -> None:
        self._session = session
        self.subject = subject
        self.conclude = conclude
        self._baseline = baseline
        self.checks_made = 0
        self.runs: dict[str, ModelRun] = {}  # the last run of each model with each chain
        self.causes: tuple[Cause, ...] = ()  # the causes of the last run or command that failed
        self._figures: MeasuredFigures | None = MeasuredFigures()  # None once the figures are recorded
        self.notes = Notes()  # the files that the test has run or sent
        self.delegates: set[str] = set()

    def add_figure(self, name: str, value: Any, unit: str, better: Any, tolerance: float) -> None:
        if self._figures is None:
            raise UsageError("board.measure comes too late in a fixture's teardown. Call it before the test ends.")
        self._figures.add(name, value, unit, better, tolerance)

    def record_figures(self, is_complete: bool) -> Result | None:
        """Record the figures of `board.measure` as one result, on the first call only.

        A test that ended early may have had more to report, so its result is inconclusive. A complete test with no
        figures gets a result if the baseline has some, so that their loss is noticed.
        """
        figures, self._figures = self._figures, None
        if figures is None:
            return None
        verdict = figures.verdict()
        if not is_complete:
            verdict = replace(verdict, outcome="inconclusive", summary=f"{verdict.summary}; the test ended early")
        measured = partial(self.result_of, replace(self.subject, check=PYTHON_FIGURES), verdict)
        if verdict.figures or (is_complete and _is_approved(self._baseline, measured())):
            return self.conclude(measured)
        return None

    def record_runs(self) -> None:
        """If the test ran several models, record a result for each, so that none shows another's latency."""
        for name, run in self.runs.items() if len(self.runs) > 1 else ():
            self.conclude(partial(self.result_of, replace(self.subject, case=f"{self.subject.case}: {name}"), *run))

    @property
    def used_files(self) -> bool:
        """Whether the test used files or delegates outside `board.check`, whose results list their own."""
        return bool(self.notes.files or self.delegates)

    def own_result(self, verdict: Verdict, started: float) -> Result:
        """Make the result for the test's own assertions. It carries evidence if the test ran exactly one model."""
        if verdict.outcome == "fail" and not verdict.causes:
            verdict = replace(verdict, causes=self.causes)
        (_, job, evidence), *others = self.runs.values() or [(None, None, None)]
        result = self.result_of(self.subject, verdict, *(() if others else (job, evidence)))
        return replace(result, started=started, duration_s=time.time() - started)

    def result_of(
        self, subject: Subject, verdict: Verdict, job: Job | None = None, evidence: Evidence | None = None
    ) -> Result:
        board, delegates = self._session.board, tuple(sorted(self.delegates))
        on_board = BoardHashes(hash_variables(board), hash_software(board, delegates), delegates)
        manifest = Manifest({board.name: on_board}, files=joined(self.notes.files))
        result = Result(subject, verdict, time.time(), board=self._session.info, job=job, evidence=evidence)
        return replace(result, manifest=manifest)


def _is_approved(baseline: Baseline, result: Result) -> bool:
    try:
        baseline.approved(result)
    except NotCompared:
        return False
    except UsageError:  # `finish` reports a baseline that cannot be read
        pass
    return True
