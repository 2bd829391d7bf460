"""Declares the keys of a suite file."""

import re
from datetime import date
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    create_model,
    model_validator,
)

from hil.answers.decoder import DecoderName
from hil.answers.kinds import TaskName
from hil.checks.delegation import DelegationKeys
from hil.checks.parity import ParityExpectation
from hil.checks.registry import CHECKS, ON_REQUEST
from hil.compiling.command import CompileCommand
from hil.config import BoardPath, HostPath, Name, Push, Strict, soc_name
from hil.config.fields import EnvironmentVariables, Seconds, Text, problem_at
from hil.diagnosis.cause import Code
from hil.inputs.config import AnyCase, InputsConfig
from hil.lab.inventory.delegate_use import DelegateUse
from hil.protocol.job import EngineName

CheckName: Any = Literal[tuple(CHECKS)]


def _iso_date(value: Any) -> Any:
    """Require YYYY-MM-DD, since pydantic would read 20270301 as seconds since 1970."""
    if isinstance(value, str) and not re.match(r"\d{4}-\d\d-\d\d", value):
        raise ValueError(f"write the date as YYYY-MM-DD, not '{value:.40}'.")
    return value


def _sha256(text: str) -> str:
    if not re.fullmatch(r"[0-9a-fA-F]{64}", text):
        raise ValueError(f"expected the 64 digits that sha256sum prints, found '{text:.80}'.")
    return text.lower()


Sha256 = Annotated[str, AfterValidator(_sha256)]


class CustomOpUse(Strict):
    name: Text
    symbol: Text
    library: BoardPath
    host_library: HostPath | None = None

    def on_host(self) -> Push | None:
        """Return the library for the host's reference: `host_library`, or else the one that is pushed to the board."""
        if self.host_library:
            return Push(push=self.host_library)
        return self.library if isinstance(self.library, Push) else None


class _BaseJobExpect(DelegationKeys):
    """The keys under `expect` of the checks that run for every case."""

    ops_resolved: Strict | None = None
    parity: ParityExpectation = Field(default_factory=ParityExpectation)

    def of(self, check: str) -> Any:
        """Return the check's expectation. It is None for an optional check that the case does not ask for."""
        return CHECKS[check].expectation_in(self)

    def asked(self) -> list[str]:
        """Name the checks that have an expectation and are not skipped."""
        return [check for check in CHECKS if self.of(check) is not None and not getattr(self.of(check), "skip", None)]


# `Expect` adds a key for each optional check. It is built at run time, since other packages may add checks.
if TYPE_CHECKING:
    Expect = _BaseJobExpect
else:
    _KEYS = {check: (CHECKS[check].expectation | None, None) for check in ON_REQUEST}
    Expect = create_model("Expect", __base__=_BaseJobExpect, **_KEYS)


class InheritableKeys(Strict):
    """Keys that `defaults`, a case and a target may all give."""

    model: HostPath
    sha256: Sha256 | None = None
    compile: CompileCommand | None = None
    signature: str | None = None
    task: Annotated[TaskName, AnyCase] | None = None  # By default, it is recognised from the model.
    labels: HostPath | None = None
    decoder: DecoderName | None = None
    inputs: InputsConfig = Field(default_factory=InputsConfig)
    engine: Annotated[EngineName, AnyCase] = "tflite"
    delegates: tuple[DelegateUse, ...] | None = None  # By default, the board's profile suggests them.
    threads: Annotated[int, Field(ge=1, le=256)] = 1
    custom_ops: tuple[CustomOpUse, ...] = ()
    env: EnvironmentVariables = Field(default_factory=dict)
    timeout_s: Seconds = 60
    first_invoke_timeout_s: Seconds | None = None
    expect: Expect = Field(default_factory=Expect)


class Settings(InheritableKeys):
    """One case on one target, with everything inherited filled in. `model` is the file that runs."""

    source_model: HostPath | None = None
    source_sha256: Sha256 | None = None

    @model_validator(mode="after")
    def _delegates_agree(self) -> "Settings":
        names = [use.name for use in self.delegates or ()]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise problem_at("delegates", f"'{repeated[0]}' is in the chain twice. Keep one.")
        if self.engine == "litert" and self.custom_ops:
            raise problem_at("custom_ops", "the litert engine cannot load these, which are kernels for TFLite.")
        if self.delegates is not None and (problem := self.expect.unknown_delegate_problem(names)):
            raise problem_at("expect", problem)
        return self


class BoardSelector(Strict):
    """The keys of a target that choose its boards."""

    soc: Annotated[Name, AfterValidator(soc_name)]
    tags: tuple[Name, ...] = ()


class KnownFailure(Strict):
    reason: Text
    target: Name | None = None
    check: CheckName | None = None
    until: Annotated[date, BeforeValidator(_iso_date)] | None = None
    cause: Code | None = None


class KnownFailures(Strict):
    known_failures: tuple[KnownFailure, ...] = ()
