"""The object that a Python test gets as its `board` fixture."""

import os
import shlex
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, SupportsFloat

import pytest

from hil.checks.verdict import Verdict
from hil.config import file_blob
from hil.config.reading import joined, note
from hil.config.secrets import redact
from hil.errors import UsageError
from hil.inputs import InputsConfig, samples_from_arrays
from hil.inputs.given_pictures import as_image, is_picture
from hil.lab.inventory.board import Board
from hil.lab.session import Session
from hil.plugin.board_run import CommandResult, RunResult, run_result
from hil.plugin.outcomes import CheckFailed, raise_unless_passed
from hil.plugin.python_results import ModelRun, PythonTestResults
from hil.protocol.evidence import Evidence
from hil.protocol.tasks import InferTask
from hil.runner.attempts import RetryOutcome, T
from hil.runner.every_signature import AllSignaturesRun
from hil.runner.judge import job_failure
from hil.runner.manifest import hash_variables
from hil.runner.message import explain_result
from hil.runner.prepared import PreparedCase
from hil.runner.result import Result
from hil.suite import Subject
from hil.suite.loader import target_of_keys
from hil.suite.target import Target

AnyPath = str | os.PathLike[str]
WrittenChain = Sequence[str | Mapping[str, Any]] | None


_THREADS_WARNING = (
    "Calls on `board` take turns, so these threads do not load the board at the same time. To run models at once, use "
    "the `contention` check, or start a program in the background with board.shell."
)


class LeasedBoard:
    def __init__(self, session: Session, results: PythonTestResults, item: pytest.Item):
        self.name = session.board.name
        self.soc = session.board.soc
        self.vars = session.board.vars
        self.simulated = session.board.simulated
        self._session = session
        self._results = results
        self._subject = results.subject
        self._item = item
        self._strict: bool = item.config.option.hil_strict
        self._in_use = threading.RLock()

    def run(
        self,
        model: AnyPath,
        delegates: WrittenChain = None,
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
        _, prepared = self._prepare_case(model, inputs, {"delegates": delegates, "threads": threads, **keys}, source)
        # `board.run` has no baseline to compare a time with, so the job needs no timed invokes.
        job = replace(prepared.base_job, task=InferTask())
        self._results.delegates |= prepared.delegate_names
        self._results.notes.files = joined(self._results.notes.files, prepared.notes.files)
        with self._one_call_at_a_time():
            evidence = prepared.run(self._session, job)
        failure = job_failure(job, evidence, prepared.model)
        summary = f"{failure.summary}, which the test allowed" if failure else "it ran"
        name = f"{job.model.name} on {'+'.join(spec.name for spec in job.delegates) or 'the CPU'}"
        self._results.runs[name] = ModelRun(failure if failure and check else Verdict("pass", summary), job, evidence)
        if failure and check:
            self._results.causes = failure.causes
            raise CheckFailed(explain_result(self._results.result_of(self._subject, failure, job, evidence)))
        return run_result(evidence, prepared)

    def check(
        self,
        model: AnyPath,
        delegates: WrittenChain = None,
        expect: Mapping[str, Any] | None = None,
        *,
        inputs: Any = None,
        source: AnyPath | None = None,
        **keys: Any,
    ) -> None:
        """Run a suite's checks on a model, and fail the test if one fails.

        If `model` is a compiled model, `source` is the model that it was compiled from.
        """
        __tracebackhide__ = True
        target, prepared = self._prepare_case(model, inputs, {"delegates": delegates, "expect": expect, **keys}, source)
        self._results.checks_made += 1
        case = self._subject.case + (f"#{self._results.checks_made}" if self._results.checks_made > 1 else "")
        run = AllSignaturesRun(target, self._on_this_board, lambda _board: prepared)
        subjects = [
            replace(self._subject, case=case, check=name) for name in target.checks if not target.skip_reason(name)
        ]
        with self._one_call_at_a_time():
            results = [
                self._results.conclude(partial(self._check_result, run, subject), retime=run.retime)
                for subject in subjects
            ]
        severity = ("lab-fault", "fail", "inconclusive", "pass")
        raise_unless_passed(min(results, key=lambda result: severity.index(result.verdict.outcome)), self._strict)

    def shell(
        self, command: str | Sequence[AnyPath], timeout_s: float = 60, *, text: bool = True, check: bool = False
    ) -> CommandResult:
        """Run a command on the board: a shell line, or a list of words, which are quoted.

        If `text` is false, `stdout` is bytes. If `check` is true, a non-zero status or a fault in the output fails the
        test.
        """
        __tracebackhide__ = True
        line = command if isinstance(command, str) else shlex.join(map(str, command))
        with self._one_call_at_a_time():
            done = CommandResult(*self._session.shell(line, timeout_s, text))
        if done.causes or (check and done.returncode):
            program = redact(line).partition("\n")[0][:80] if isinstance(command, str) else os.path.basename(command[0])
            summary = f"`{program}` ended with status {done.returncode}"
            verdict, self._results.causes = Verdict("fail", summary, done.causes), done.causes
            message = explain_result(self._results.result_of(self._subject, verdict, evidence=Evidence(log=done.log)))
            if check:
                raise CheckFailed(message)
            self._item.add_report_section("call", "diagnosis", message)  # pytest shows this only if the test fails
        return done

    def put(self, local: AnyPath, remote: AnyPath) -> None:
        with self._one_call_at_a_time(), self._results.notes.taking():
            note(Path(local))
            self._session.put(Path(local), os.fspath(remote))

    def get(self, remote: AnyPath, local: AnyPath) -> Path:
        """Copy a file from the board, and return the copy's path. If `local` is a folder, the file keeps its name."""
        is_folder = os.fspath(local).endswith("/") or os.path.isdir(local)
        copy = Path(local, os.path.basename(remote)) if is_folder else Path(local)
        with self._one_call_at_a_time():
            self._session.get(os.fspath(remote), copy)
        return copy

    def push(self, local: AnyPath) -> str:
        """Copy a file into the board's cache, unless it is there already, and return the executable copy's path."""
        with self._one_call_at_a_time(), self._results.notes.taking():
            note(Path(local))
            return self._session.path_of(file_blob(Path(local).absolute()))

    def library_path(self) -> str:
        """Return the path on the board of the TFLite C library that jobs use."""
        with self._one_call_at_a_time(), self._results.notes.taking():
            engine = self._session.engine() if self._session.board.has_agent else None
        if not engine or engine.kind != "c":
            raise UsageError(f"board '{self.name}' has no TFLite C library. Name one as its `library`.")
        return engine.library

    def delegate_path(self, name: str) -> str:
        """Return the path on the board of a delegate's library."""
        with self._results.notes.taking():
            library = self._session.board.delegate(name).library
        if library is None:
            raise UsageError(f"board '{self.name}': {name} has no library of its own, but is part of TFLite's.")
        self._results.delegates.add(name)
        with self._one_call_at_a_time():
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
        """Record a figure. The test fails at its end if the figure is worse than the baseline by over `tolerance`."""
        self._results.add_figure(name, value, unit, better, tolerance)

    def _check_result(self, run: AllSignaturesRun, subject: Subject) -> Result:
        """Run one check. Its manifest hashes the board's `vars`, because a Python test has no suite settings."""
        result = run.result(subject, [self._session.board])
        variables = hash_variables(self._session.board)
        boards = {name: replace(each, case=variables) for name, each in result.manifest.boards.items()}
        return replace(result, manifest=replace(result.manifest, boards=boards))

    @contextmanager
    def _one_call_at_a_time(self) -> Iterator[None]:
        if not self._in_use.acquire(blocking=False):
            warnings.warn(pytest.PytestWarning(_THREADS_WARNING), stacklevel=4)
            self._in_use.acquire()
        try:
            yield
        finally:
            self._in_use.release()

    def _prepare_case(
        self, model: AnyPath, inputs: Any, keys: dict[str, Any], source: AnyPath | None = None
    ) -> tuple[Target, PreparedCase]:
        """Build a case from the arguments of `run` or `check`. `inputs` is a suite's `inputs` mapping, or the data."""
        described = isinstance(inputs, Mapping) and set(inputs) <= set(InputsConfig.model_fields)
        given = None if described else inputs
        if described and (given := _pictures_in(inputs.get("files"))):
            inputs = {key: value for key, value in inputs.items() if key != "files"}
        own = {"model": os.fspath(model), **keys, **({"inputs": inputs} if described else {})}
        target = target_of_keys(self._subject, own, {"model": os.fspath(source)} if source else {})
        prepared = PreparedCase(target.settings(self._session.board), self._session.board, target.error)
        if given is not None:
            signature = prepared.settings.signature
            prepared.given_samples = samples_from_arrays(given, prepared.source, signature, lambda: prepared.inputs)
        return target, prepared

    def _on_this_board(self, _boards: Sequence[Board], _purpose: str, work: Callable[[Session], T]) -> RetryOutcome[T]:
        """Stand in for the runner's `attempt`: use the board that the test has leased, and never retry."""
        return RetryOutcome(work(self._session), self._session.info, ())


def _pictures_in(files: Any) -> list[Any] | None:
    """Return one sample for each picture if `files` holds pictures in memory, and otherwise None.

    A test may pass pictures as `files` in order to combine them with keys such as `resize`.
    """
    listed = files if isinstance(files, list | tuple) else [files]
    if listed and all(map(is_picture, listed)):
        return [[as_image(each, f"sample {number}")] for number, each in enumerate(listed)]
    return None
