"""What the runner gives a `BoardCheck` to work with: the case, and the board while it is leased."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

from typing_extensions import TypeVar

from hil.answers import Task
from hil.answers.kinds import TaskName
from hil.checks.check import Check, Observation
from hil.compiling import Compiler
from hil.inputs import InputsConfig
from hil.lab.drivers import SampleFeed
from hil.lab.inventory.board import Board
from hil.lab.inventory.delegate_use import DelegateUse
from hil.lab.session import Session
from hil.model import Model
from hil.protocol.evidence import Evidence
from hil.protocol.job import DelegateSpec, Job

E = TypeVar("E")
P_co = TypeVar("P_co", covariant=True, default=object)


class CaseKeys(Protocol):
    """The keys of a case that checks read, as the suite wrote them."""

    signature: str | None
    task: TaskName | None
    labels: Path | None
    delegates: tuple[DelegateUse, ...] | None


class Case(Protocol):
    """A case of a suite, with its settings resolved for one board."""

    board: Board
    model: Model  # The file that runs.
    source: Model  # The file that it was compiled from, or else the same object.
    compiler: Compiler | None  # The case's `compile` command.
    uncompiled: Model  # The file that `compiler` was given. Without a compiler, the same object as `model`.

    @property
    def settings(self) -> CaseKeys: ...

    @property
    def task(self) -> Task:
        """What the source model's outputs mean."""

    @property
    def inputs(self) -> InputsConfig:
        """How files are made into inputs, with the model's own pre-processing filled in."""

    @property
    def base_job(self) -> Job:
        """The plain inference that every case runs: the model with the case's inputs and delegates."""

    @property
    def source_job(self) -> Job:
        """The same inference with the source model and no delegates."""

    @property
    def needs_xnnpack(self) -> bool:
        """Whether the source model has ops that only XNNPACK runs. The host then uses it without being asked."""

    def expectation_of(self, check: Check[E, Any]) -> E:
        """Return what the case expects of one of its checks."""

    def chain_for(self, model: Model, uses: Sequence[DelegateUse] | None) -> tuple[DelegateSpec, ...]:
        """Resolve the delegates for another model on this board: those in `uses`, or else the case's own."""

    def run_on_host(self, job: Job, xnnpack: bool = False, keep: bool = True) -> Evidence:
        """Run the job's model and inputs on this machine's CPU. With `keep`, the evidence is cached by content."""

    def stream_on_host(self, job: Job, feed: SampleFeed, xnnpack: bool = False) -> Evidence:
        """Run a job with a `StreamTask` on this machine's CPU. Nothing is cached."""

    def host_key(self, job: Job, xnnpack: bool = False) -> str:
        """Make a key for `hil.cache` from everything that the host's outputs for the job depend on."""


class HeldBoard(Protocol[P_co]):
    """A board that is leased for one check."""

    session: Session
    case: Case
    job: Job  # What the check's `job` returned for this board.

    @property
    def prepared(self) -> P_co:
        """What the check's `prepare` returned."""

    def run(self, job: Job) -> Observation[P_co, None]:
        """Run a job. The check fails at once if the job fails, logs a fault or is not delegated as expected."""

    def accept(self, job: Job, evidence: Evidence) -> Observation[P_co, None]:
        """Test evidence in the same way as `run`, for a job that the check ran on the session by itself."""

    def siblings(self, work: "SiblingWork", is_wanted: Callable[[], bool]) -> AbstractContextManager[None]:
        """While the block lasts, have idle boards of the same kind do `work` on threads. This needs xdist."""


# Its arguments are the idle board, and a function that returns true once that board must be given back.
SiblingWork = Callable[[HeldBoard, Callable[[], bool]], None]
