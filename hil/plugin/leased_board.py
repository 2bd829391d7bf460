"""What a Python test gets as `board`."""

import os
import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pytest
from numpy.typing import NDArray

from hil.checks.verdict import Verdict
from hil.errors import UsageError
from hil.inputs import InputsConfig, samples_from_arrays
from hil.inputs.arrays import to_array
from hil.inputs.models import open_model
from hil.lab.inventory.board import Board
from hil.lab.session import Session, ShellResult
from hil.plugin.outcomes import CheckFailed, raise_unless_passed
from hil.protocol.evidence import Evidence
from hil.protocol.job import Job
from hil.protocol.placement import Placement
from hil.runner.attempts import Attempts
from hil.runner.case import CaseRun, Measured
from hil.runner.judge import job_failure
from hil.runner.message import explain_result
from hil.runner.prepared import Prepared
from hil.runner.result import Result
from hil.suite import Subject
from hil.suite.loader import target_of_keys
from hil.suite.target import Target

AnyPath = str | os.PathLike[str]
Conclude = Callable[[Callable[[], Result]], Result]  # finishes and records what the function gives
Chain = Sequence[str | Mapping[str, Any]] | None


@dataclass(frozen=True)
class Run:
    """The evidence of `board.run`."""

    status: str
    engine: str | None
    placement: Placement | None
    unresolved_ops: tuple[str, ...]
    all_outputs: list[list[NDArray[Any]]]  # for each input in turn
    log: str

    @property
    def outputs(self) -> list[NDArray[Any]]:
        """One array for each of the model's outputs, from the last input."""
        return self.all_outputs[-1] if self.all_outputs else []


class LeasedBoard:
    def __init__(self, session: Session, subject: Subject, conclude: Conclude, config: pytest.Config):
        self.name = session.board.name
        self.soc = session.board.soc
        self.vars = session.board.vars
        self.simulated = session.board.simulated
        self._session = session
        self._subject = subject
        self._conclude = conclude
        self._strict: bool = config.option.hil_strict
        self._checks_made = 0
        self._last: tuple[Job, Evidence] | None = None

    def run(
        self,
        model: AnyPath,
        delegates: Chain = None,
        inputs: Any = None,
        threads: int = 1,
        *,
        check: bool = True,
        **keys: Any,
    ) -> Run:
        """Run a model once. Unless `check` is false, a run that fails, crashes or hangs fails the test."""
        __tracebackhide__ = True
        if "expect" in keys:
            raise UsageError("board.run asserts nothing of 'expect'. Call board.check.")
        inputs = {"random": 1} if inputs is None else inputs
        _, prepared = self._case(model, inputs, {"delegates": delegates, "threads": threads, **keys})
        evidence = self._session.run(prepared.base_job)
        self._last = prepared.base_job, evidence
        if check and (failure := job_failure(prepared.base_job, evidence, prepared.model)):
            raise CheckFailed(explain_result(self.result(failure, time.time())))
        outputs = [[to_array(tensor) for tensor in sample] for sample in evidence.outputs]
        engine = evidence.engine.kind if evidence.engine else None
        return Run(evidence.status, engine, evidence.placement, evidence.unresolved_ops or (), outputs, evidence.log)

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
        run = CaseRun(target, self._on_this_board, lambda _board: prepared)
        subjects = [
            replace(self._subject, case=case, check=name) for name in target.checks if not target.skip_reason(name)
        ]
        checks = (partial(run.result, subject, [self._session.board]) for subject in subjects)
        results = [self._conclude(check) for check in checks]
        gravity = ("lab-fault", "fail", "inconclusive", "pass")
        raise_unless_passed(min(results, key=lambda result: gravity.index(result.verdict.outcome)), self._strict)

    def shell(self, command: str | Sequence[AnyPath], timeout_s: float = 60) -> ShellResult:
        """Gives `returncode`, `stdout` and `stderr`. The words of a list are quoted."""
        line = command if isinstance(command, str) else shlex.join(map(str, command))
        return self._session.shell(line, timeout_s)

    def put(self, local: AnyPath, remote: AnyPath) -> None:
        self._session.put(Path(local), os.fspath(remote))

    @property
    def checked(self) -> bool:
        return self._checks_made > 0

    def result(self, verdict: Verdict, started: float) -> Result:
        """The test's own verdict, with the evidence of its last run."""
        result = Result(self._subject, verdict, started, time.time() - started, self._session.info)
        return replace(result, job=self._last[0], evidence=self._last[1]) if self._last else result

    def _case(
        self, model: AnyPath, inputs: Any, keys: dict[str, Any], source: AnyPath | None = None
    ) -> tuple[Target, Prepared]:
        described = isinstance(inputs, Mapping) and set(inputs) <= set(InputsConfig.model_fields)
        own = {"model": os.fspath(model), **keys, **({"inputs": inputs} if described else {})}
        target = target_of_keys(self._subject, own, {"model": os.fspath(source)} if source else {})
        settings = target.settings(self._session.board)
        samples = None
        if inputs is not None and not described:
            samples = samples_from_arrays(
                inputs, open_model(settings.source_model or settings.model)[1], settings.signature
            )
        return target, Prepared(settings, self._session.board, target.error, samples)

    def _on_this_board(
        self, _boards: Sequence[Board], _purpose: str, work: Callable[[Session], Measured]
    ) -> Attempts[Measured]:
        return Attempts(work(self._session), self._session.info, ())
