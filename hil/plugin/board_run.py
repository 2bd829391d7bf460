"""The values that `board.run` and `board.shell` return to a Python test."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from hil.answers import real_outputs
from hil.answers.kinds import Answer
from hil.config.secrets import redact
from hil.diagnosis.cause import Cause
from hil.diagnosis.diagnose import fatal_warnings
from hil.diagnosis.explanation import explain
from hil.errors import UsageError
from hil.inputs.arrays import Array, to_array
from hil.inputs.tensor_specs import TensorSpec, find_spec, output_specs
from hil.lab.session import ShellResult
from hil.protocol.evidence import Evidence
from hil.protocol.files import OutputTensor
from hil.protocol.placement import Placement
from hil.runner.prepared import PreparedCase
from hil.text import did_you_mean, printable

_CRASHES = {4: "SIGILL", 6: "SIGABRT", 7: "SIGBUS", 8: "SIGFPE", 11: "SIGSEGV"}  # keyed by Linux's signal numbers


class NamedOutputs(list[Array]):
    """One array for each model output, indexed by position, by tensor name or by name in the signature."""

    def __init__(self, arrays: Iterable[Array] = (), specs: Sequence[TensorSpec] = ()) -> None:
        super().__init__(arrays)
        self._specs = specs[: len(self)]

    def __getitem__(self, key: Any) -> Any:
        __tracebackhide__ = True
        if not isinstance(key, str):
            return super().__getitem__(key)
        if (spec := find_spec(key, self._specs)) is None:
            names = (name for each in self._specs for name in each.names if name)
            raise KeyError(printable(f"the run has no output '{key}'. {did_you_mean(key, names)}"))
        return self[spec.position]


@dataclass(frozen=True)
class RunResult:
    """The result of `board.run`. `outputs`, `dequantised` and `answer` belong to the last input."""

    status: str
    engine: str | None
    placement: Placement | None
    unresolved_ops: tuple[str, ...]
    all_outputs: list[NamedOutputs]  # one entry for each input, in order
    log: str
    _case: PreparedCase = field(repr=False, compare=False)
    _last: Sequence[OutputTensor] = field(repr=False, compare=False)

    @property
    def outputs(self) -> NamedOutputs:
        """The outputs as the model stores them, not dequantised."""
        return self.all_outputs[-1] if self.all_outputs else NamedOutputs()

    @cached_property
    def dequantised(self) -> NamedOutputs:
        return NamedOutputs(real_outputs(self._last), output_specs(self._case.model, self._case.settings.signature))

    @property
    def labels(self) -> tuple[str, ...]:
        return self._case.task.labels

    @cached_property
    def answer(self) -> Answer:
        """Classes, objects, keypoints, a class map or an embedding, according to the model's task."""
        __tracebackhide__ = True
        task = self._case.task
        if not self._last:
            raise UsageError(f"the run has no answer, since its status is '{self.status}'.")
        if task.name == "tensor":
            raise UsageError("the model's task was not recognised. Give board.run `task=`, or read `dequantised`.")
        if not task.fits(real := real_outputs(task.arranged(self._last))):
            raise UsageError("the outputs do not have the shapes that the model states. Run one picture at a time.")
        return task.decode(real)


def run_result(evidence: Evidence, case: PreparedCase) -> RunResult:
    specs = output_specs(case.model, case.settings.signature)
    outputs = [NamedOutputs(map(to_array, sample), specs) for sample in evidence.outputs]
    engine, unresolved = evidence.engine.kind if evidence.engine else None, evidence.unresolved_ops or ()
    last = evidence.outputs[-1] if evidence.outputs else ()
    return RunResult(evidence.status, engine, evidence.placement, unresolved, outputs, evidence.log, case, last)


class CommandResult(ShellResult):
    """The result of `board.shell`, which unpacks to `returncode`, `stdout` and `stderr`."""

    @property
    def log(self) -> str:
        """Both output streams and any fatal signal, with secrets masked.

        Standard output is included because some vendors' drivers print their errors there.
        """
        # a shell reports a signal as 128 + its number
        ending = _CRASHES.get(-self.returncode) or _CRASHES.get(self.returncode - 128, "")
        return redact(f"{self.stdout if isinstance(self.stdout, str) else ''}\n{self.stderr}\n{ending}")

    @cached_property
    def causes(self) -> tuple[Cause, ...]:
        """The faults that the log shows, root cause first.

        If the command succeeded, these are only the warnings that would also fail a job that gave its outputs.
        """
        if self.returncode == 0:
            return fatal_warnings(Evidence(log=self.log))
        found = explain(self.log)
        return found.causes if found.status == "fault" else ()
