"""The `Check` protocol, and what the runner hands to a check at each step."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

from hil.answers import Task
from hil.checks.baseline import Change, Snapshot, compare_figures
from hil.checks.verdict import Figure, Figures, Verdict
from hil.compiling import Compiler
from hil.config.fields import paths_in
from hil.inputs import InputsConfig
from hil.lab.drivers import SampleFeed
from hil.lab.inventory.board import Board
from hil.lab.inventory.delegate_use import DelegateUse
from hil.lab.session import Session
from hil.model import Model
from hil.protocol.evidence import Evidence
from hil.protocol.job import DelegateSpec, Job

E_contra = TypeVar("E_contra", contravariant=True)


class Case(Protocol):
    """A case as it stands for one board."""

    settings: Any  # its keys, as in hil/suite/schema.py
    board: Board
    model: Model  # the file that runs
    source: Model  # what it was compiled from; otherwise the same object
    compiler: Compiler | None  # the case's `compile`
    uncompiled: Model  # what `compiler` was given; without one, the same object as `model`

    @property
    def task(self) -> Task:
        """What the source model's outputs mean."""

    @property
    def inputs(self) -> InputsConfig:
        """How files are made into inputs, with the model's own pre-processing filled in."""

    @property
    def base_job(self) -> Job:
        """The model with the case's inputs and delegates."""

    @property
    def source_job(self) -> Job:
        """The source model on plain kernels."""

    @property
    def needs_xnnpack(self) -> bool:
        """Whether the source model has ops that only XNNPACK runs. The host then uses it without being asked."""

    def chain_for(self, model: Model, uses: Sequence[DelegateUse] | None) -> tuple[DelegateSpec, ...]:
        """The delegates for another model on this board: those named, or else the case's own."""

    def run_on_host(self, job: Job, xnnpack: bool = False, keep: bool = True) -> Evidence:
        """Runs the job's model and inputs on this machine's CPU. With `keep`, the evidence is cached by content."""

    def stream_on_host(self, job: Job, feed: SampleFeed, xnnpack: bool = False) -> Evidence:
        """The same for a job with a `StreamTask`. Nothing is cached."""

    def host_key(self, job: Job, xnnpack: bool = False) -> str:
        """Stands for all that those outputs depend on, as a key for `hil.cache`."""


@dataclass(frozen=True)
class Observation:
    job: Job
    evidence: Evidence
    model: Model
    source: Model
    prepared: Any = None  # what the check's `prepare` gave
    measured: Any = None  # whatever else its `measure` found


class HeldBoard(Protocol):
    session: Session
    case: Case
    job: Job  # what the check's `job` gave for this board
    prepared: Any

    def run(self, job: Job) -> Observation:
        """Ends the check with a failure unless the job ran, logged no fault and was delegated as the case expects."""

    def accept(self, job: Job, evidence: Evidence) -> Observation:
        """The same test, for evidence that the check got from a session by itself."""

    def siblings(self, work: "SiblingWork", is_wanted: Callable[[], bool]) -> AbstractContextManager[None]:
        """Under xdist, idle boards of the same kind do `work` on threads of their own while the block lasts."""


# It is given the board, and a function that turns true once the board must be given back.
SiblingWork = Callable[[HeldBoard, Callable[[], bool]], None]


class Recorded(NamedTuple):
    """A result as a run record has it. Tensors are there during the run, and afterwards only for a failure."""

    verdict: Verdict
    job: Job
    evidence: Evidence
    stamp: str  # the warning for a board that is not real, which every picture must carry


class Picture(NamedTuple):
    title: str
    svg: str


class Check(Protocol[E_contra]):
    """Subclass it, and give at least `name`, `expectation` and `judge`. Any step may raise UsageError."""

    name: ClassVar[str]  # its key under `expect`, its marker, and the end of its tests' names
    expectation: ClassVar[Any]  # the type of that key's value: a `Strict` class, or any other that pydantic reads
    figures: ClassVar[Mapping[str, Figure]] = {}
    heading: ClassVar[str] = ""  # of its column in reports, when that is not its name
    timed: ClassVar[bool] = False  # compared only on a machine of the same kind, and measured again if it regressed
    compares_outputs: ClassVar[bool] = False  # generated inputs are then searched for some that the model responds to
    keeps_placement: ClassVar[bool] = False  # its baseline lists the nodes that are off the accelerator
    times_invokes: ClassVar[bool] = False  # reports then leave out the rough time that other checks take in passing
    # Why Android's benchmark_model cannot serve a key of the expectation, or under "*" the check: "...which REASON."
    android_cannot: ClassVar[Mapping[str, str]] = {}

    def expectation_in(self, expect: Any) -> Any:
        """Its part of a case's `expect`."""
        return getattr(expect, self.name)

    def prefers(self, board: Board) -> bool:
        """The check is given a board that it prefers, if the target has any."""
        return True

    def job(self, expectation: E_contra, case: Case) -> Job:
        """Called before a board is held. The base job runs only once, however many checks ask for it."""
        return case.base_job

    def prepare(self, expectation: E_contra, case: Case) -> Any:
        """Slow work on the host. It is done once, and while no board is held."""
        return None

    def from_shared_job(self, expectation: E_contra, seen: Observation) -> Observation | None:
        """Only for the checks that always run. None asks for the same board once more, for `measure`."""
        return seen

    def measure(self, expectation: E_contra, board: HeldBoard) -> Observation:
        """After a lab fault it is called again, with another board and the same `prepared`."""
        return board.run(board.job)

    def judge(self, expectation: E_contra, seen: Observation) -> Verdict: ...

    def compare(self, before: Snapshot, after: Snapshot) -> Change:
        """May raise NotCompared."""
        return compare_figures({**self.figures, **after.declared}, before.figures, after.figures)

    def cell(self, figures: Figures) -> str:
        """A few characters for the table of results."""
        shown = (name for name, figure in self.figures.items() if figure.better and name in figures)
        return next((self.figures[name].text(figures[name]) for name in shown), "")

    def pictures(self, result: Recorded) -> Iterable[Picture]:
        return ()

    def files(self, expectation: E_contra) -> Iterable[Path]:
        """The files, folders and globs that a check of another package reads. A change to any makes a result stale."""
        return paths_in(expectation)
