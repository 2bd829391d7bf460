"""What a Python test gets as `board`."""

import os
import shlex
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, SupportsFloat

import pytest

from hil.checks import NotCompared
from hil.checks.verdict import Verdict
from hil.config import file_blob
from hil.config.reading import Notes, joined, note
from hil.config.secrets import redact
from hil.diagnosis.cause import Cause
from hil.errors import UsageError
from hil.inputs import InputsConfig, samples_from_arrays
from hil.inputs.given_pictures import as_image, is_picture
from hil.lab.inventory.board import Board
from hil.lab.session import Session
from hil.plugin.board_run import CommandResult, RunResult
from hil.plugin.measured_figures import MeasuredFigures
from hil.plugin.outcomes import CheckFailed, raise_unless_passed
from hil.protocol.evidence import Evidence
from hil.protocol.job import Job
from hil.protocol.tasks import InferTask
from hil.runner.attempts import Attempts, T
from hil.runner.every_signature import EverySignature
from hil.runner.finish import Baseline
from hil.runner.judge import job_failure
from hil.runner.manifest import Manifest, OnBoard, of_software, of_variables
from hil.runner.message import explain_result
from hil.runner.prepared import Prepared
from hil.runner.result import Result
from hil.runner.slowdown import Retime
from hil.suite import Subject
from hil.suite.loader import target_of_keys
from hil.suite.target import Target

AnyPath = str | os.PathLike[str]
Chain = Sequence[str | Mapping[str, Any]] | None


_TAKING_TURNS = (
    "Calls on `board` take turns, so these threads do not load the board at the same time. To run models at once, use "
    "the `contention` check, or start a program in the background with board.shell."
)


class Conclude(Protocol):
    def __call__(self, judge: Callable[[], Result], *, retime: Retime | None = None) -> Result:
        """Finishes and records what `judge` gives."""


class _ModelRun(NamedTuple):
    verdict: Verdict
    job: Job
    evidence: Evidence


class LeasedBoard:
    def __init__(self, session: Session, subject: Subject, conclude: Conclude, baseline: Baseline, item: pytest.Item):
        self.name = session.board.name
        self.soc = session.board.soc
        self.vars = session.board.vars
        self.simulated = session.board.simulated
        self._session = session
        self._subject = subject
        self._conclude = conclude
        self._baseline = baseline
        self._item = item
        self._strict: bool = item.config.option.hil_strict
        self._checks_made = 0
        self._runs: dict[str, _ModelRun] = {}  # the last run of each model with each chain
        self._causes: tuple[Cause, ...] = ()  # of the last run or command that failed
        self._figures: MeasuredFigures | None = MeasuredFigures()  # None once they have been recorded
        self._notes = Notes()  # of the files that the test has run or sent
        self._delegates: set[str] = set()
        self._in_use = threading.RLock()

    def run(
        self,
        model: AnyPath,
        delegates: Chain = None,
        inputs: Any = None,
        threads: int = 1,
        *,
        check: bool = True,
        source: AnyPath | None = None,
        **keys: Any,
    ) -> RunResult:
        """Run a model once. Unless `check` is false, a run that fails, crashes or hangs fails the test."""
        __tracebackhide__ = True
        if "expect" in keys:
            raise UsageError("board.run asserts nothing of 'expect'. Call board.check.")
        inputs = {"random": 1} if inputs is None else inputs
        _, prepared = self._case(model, inputs, {"delegates": delegates, "threads": threads, **keys}, source)
        job = replace(prepared.base_job, task=InferTask())  # It has no baseline, so it needs no invoke to be timed.
        self._delegates |= prepared.delegate_names
        self._notes.files = joined(self._notes.files, prepared.notes.files)
        with self._taking_turns():
            evidence = prepared.run(self._session, job)
        failure = job_failure(job, evidence, prepared.model)
        summary = f"{failure.summary}, which the test allowed" if failure else "it ran"
        name = f"{job.model.name} on {'+'.join(spec.name for spec in job.delegates) or 'the CPU'}"
        self._runs[name] = _ModelRun(failure if failure and check else Verdict("pass", summary), job, evidence)
        if failure and check:
            self._causes = failure.causes
            raise CheckFailed(explain_result(self._result(self._subject, failure, job, evidence)))
        return RunResult.of(evidence, prepared)

    def check(
        self,
        model: AnyPath,
        delegates: Chain = None,
        expect: Mapping[str, Any] | None = None,
        *,
        inputs: Any = None,
        source: AnyPath | None = None,
        **keys: Any,
    ) -> None:
        """Assert as a suite would. `source` is the model that a compiled one was made from."""
        __tracebackhide__ = True
        target, prepared = self._case(model, inputs, {"delegates": delegates, "expect": expect, **keys}, source)
        self._checks_made += 1
        case = self._subject.case + (f"#{self._checks_made}" if self._checks_made > 1 else "")
        run = EverySignature(target, self._on_this_board, lambda _board: prepared)
        subjects = [
            replace(self._subject, case=case, check=name) for name in target.checks if not target.skip_reason(name)
        ]
        with self._taking_turns():
            results = [self._conclude(partial(self._checked, run, subject), retime=run.retime) for subject in subjects]
        severity = ("lab-fault", "fail", "inconclusive", "pass")
        raise_unless_passed(min(results, key=lambda result: severity.index(result.verdict.outcome)), self._strict)

    def shell(
        self, command: str | Sequence[AnyPath], timeout_s: float = 60, *, text: bool = True, check: bool = False
    ) -> CommandResult:
        """The words of a list are quoted. Without `text`, `stdout` is bytes. With `check`, a failure is raised."""
        __tracebackhide__ = True
        line = command if isinstance(command, str) else shlex.join(map(str, command))
        with self._taking_turns():
            done = CommandResult(*self._session.shell(line, timeout_s, text))
        if done.causes or (check and done.returncode):
            program = redact(line).partition("\n")[0][:80] if isinstance(command, str) else os.path.basename(command[0])
            summary = f"`{program}` ended with status {done.returncode}"
            verdict, self._causes = Verdict("fail", summary, done.causes), done.causes
            message = explain_result(self._result(self._subject, verdict, evidence=Evidence(log=done.log)))
            if check:
                raise CheckFailed(message)
            self._item.add_report_section("call", "diagnosis", message)  # which pytest shows if the test fails
        return done

    def put(self, local: AnyPath, remote: AnyPath) -> None:
        with self._taking_turns(), self._notes.taking():
            note(Path(local))
            self._session.put(Path(local), os.fspath(remote))

    def get(self, remote: AnyPath, local: AnyPath) -> Path:
        """Returns the path of the copy. If `local` is a folder, the file keeps its name there."""
        is_folder = os.fspath(local).endswith("/") or os.path.isdir(local)
        copy = Path(local, os.path.basename(remote)) if is_folder else Path(local)
        with self._taking_turns():
            self._session.get(os.fspath(remote), copy)
        return copy

    def push(self, local: AnyPath) -> str:
        """Returns the path of an executable copy in the board's cache. A file that is there already is not sent."""
        with self._taking_turns(), self._notes.taking():
            note(Path(local))
            return self._session.path_of(file_blob(Path(local).absolute()))

    def library_path(self) -> str:
        """The TFLite C library that jobs use on this board, as a program there would open it."""
        with self._taking_turns(), self._notes.taking():
            engine = self._session.engine() if self._session.board.has_agent else None
        if not engine or engine.kind != "c":
            raise UsageError(f"board '{self.name}' has no TFLite C library. Name one as its `library`.")
        return engine.library

    def delegate_path(self, name: str) -> str:
        """A delegate's library, as a program on the board would open it."""
        with self._notes.taking():
            library = self._session.board.delegate(name).library
        if library is None:
            raise UsageError(f"board '{self.name}': {name} has no library of its own, but is part of TFLite's.")
        self._delegates.add(name)
        with self._taking_turns():
            return self._session.path_of(library)

    def measure(
        self,
        name: str,
        value: SupportsFloat | str,
        unit: str = "",
        better: Literal["lower", "higher"] | None = "lower",
        *,
        tolerance: float = 0.1,
    ) -> None:
        """Records a figure. If it is worse than the baseline's by more than `tolerance`, the test fails at its end."""
        if self._figures is None:
            raise UsageError("board.measure comes too late in a fixture's teardown. Call it before the test ends.")
        self._figures.add(name, value, unit, better, tolerance)

    def record_figures(self, is_complete: bool) -> Result | None:
        """A test that has not come to its end may have had more to report, so its figures are only shown."""
        figures, self._figures = self._figures, None
        if figures is None:
            return None
        verdict = figures.verdict()
        if not is_complete:
            verdict = replace(verdict, outcome="inconclusive", summary=f"{verdict.summary}; the test ended early")
        measured = partial(self._result, replace(self._subject, check="measure"), verdict)
        if verdict.figures or (is_complete and _is_approved(self._baseline, measured())):
            return self._conclude(measured)
        return None

    def record_runs(self) -> None:
        """A test with several models gets a result for each, so that none shows another's latency."""
        for name, run in self._runs.items() if len(self._runs) > 1 else ():
            self._conclude(partial(self._result, replace(self._subject, case=f"{self._subject.case}: {name}"), *run))

    @property
    def checked(self) -> bool:
        return self._checks_made > 0

    @property
    def used_files(self) -> bool:
        """Whether the test used files outside `check`, whose results list their own."""
        return bool(self._notes.files or self._delegates)

    def result(self, verdict: Verdict, started: float) -> Result:
        """The test's own verdict. If it ran just one model, this has the evidence."""
        if verdict.outcome == "fail" and not verdict.causes:
            verdict = replace(verdict, causes=self._causes)
        (_, job, evidence), *others = self._runs.values() or [(None, None, None)]
        result = self._result(self._subject, verdict, *(() if others else (job, evidence)))
        return replace(result, started=started, duration_s=time.time() - started)

    def _checked(self, run: EverySignature, subject: Subject) -> Result:
        result = run.result(subject, [self._session.board])
        variables = of_variables(self._session.board)
        boards = {name: replace(each, case=variables) for name, each in result.manifest.boards.items()}
        return replace(result, manifest=replace(result.manifest, boards=boards))

    def _result(
        self, subject: Subject, verdict: Verdict, job: Job | None = None, evidence: Evidence | None = None
    ) -> Result:
        board, delegates = self._session.board, tuple(sorted(self._delegates))
        on_board = OnBoard(of_variables(board), of_software(board, delegates), delegates)
        manifest = Manifest({board.name: on_board}, files=joined(self._notes.files))
        result = Result(subject, verdict, time.time(), board=self._session.info, job=job, evidence=evidence)
        return replace(result, manifest=manifest)

    @contextmanager
    def _taking_turns(self) -> Iterator[None]:
        if not self._in_use.acquire(blocking=False):
            warnings.warn(pytest.PytestWarning(_TAKING_TURNS), stacklevel=4)
            self._in_use.acquire()
        try:
            yield
        finally:
            self._in_use.release()

    def _case(
        self, model: AnyPath, inputs: Any, keys: dict[str, Any], source: AnyPath | None = None
    ) -> tuple[Target, Prepared]:
        described = isinstance(inputs, Mapping) and set(inputs) <= set(InputsConfig.model_fields)
        given = None if described else inputs
        if described and (given := _pictures_in(inputs.get("files"))):
            inputs = {key: value for key, value in inputs.items() if key != "files"}
        own = {"model": os.fspath(model), **keys, **({"inputs": inputs} if described else {})}
        target = target_of_keys(self._subject, own, {"model": os.fspath(source)} if source else {})
        prepared = Prepared(target.settings(self._session.board), self._session.board, target.error)
        if given is not None:
            signature = prepared.settings.signature
            prepared.given_samples = samples_from_arrays(given, prepared.source, signature, lambda: prepared.inputs)
        return target, prepared

    def _on_this_board(self, _boards: Sequence[Board], _purpose: str, work: Callable[[Session], T]) -> Attempts[T]:
        return Attempts(work(self._session), self._session.info, ())


def _pictures_in(files: Any) -> list[Any] | None:
    """Pictures may stand in the place of `files`, so that keys such as `resize` can go with them."""
    listed = files if isinstance(files, list | tuple) else [files]
    if listed and all(map(is_picture, listed)):
        return [[as_image(each, f"sample {number}")] for number, each in enumerate(listed)]
    return None


def _is_approved(baseline: Baseline, result: Result) -> bool:
    try:
        baseline.approved(result)
    except NotCompared:
        return False
    except UsageError:  # `finish` reports a baseline that cannot be read
        pass
    return True
