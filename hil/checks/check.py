"""Defines the `Check` protocol, which another package implements to judge the job that every case runs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, Protocol

from typing_extensions import TypeVar

from hil.checks.baseline import Change, Snapshot, compare_figures
from hil.checks.verdict import Figure, Figures, Verdict
from hil.config.fields import paths_in
from hil.model import Model
from hil.protocol.evidence import Evidence
from hil.protocol.job import Job

M = TypeVar("M")
P_co = TypeVar("P_co", covariant=True, default=object)
M_co = TypeVar("M_co", covariant=True, default=object)
_NOTHING: Any = None  # This default is typed as Any, since a field's default cannot depend on a type parameter.


@dataclass(frozen=True)
class Observation(Generic[P_co, M_co]):
    """One job and what the board reported of it. Only a `BoardCheck` fills in the last two fields."""

    job: Job
    evidence: Evidence
    model: Model  # The file that ran.
    source: Model  # The file that it was compiled from, or else the same object.
    prepared: P_co = _NOTHING  # What the check's `prepare` returned.
    measured: M_co = _NOTHING  # What the check's `measure` found besides this job's evidence.

    def with_measured(self, measured: M) -> "Observation[P_co, M]":
        return Observation(self.job, self.evidence, self.model, self.source, self.prepared, measured)


class Recorded(NamedTuple):
    """A result as a run record holds it. The record keeps output tensors only for a failure."""

    verdict: Verdict
    job: Job
    evidence: Evidence
    stamp: str  # The warning that a board is simulated, which every picture must show. Empty for a real board.


class Picture(NamedTuple):
    title: str
    svg: str


E_contra = TypeVar("E_contra", contravariant=True)
O_contra = TypeVar("O_contra", contravariant=True, bound=Observation, default=Observation)


class Check(Protocol[E_contra, O_contra]):
    """Subclass `Check[YourExpectation]`, and give at least `name`, `expectation` and `judge`."""

    name: ClassVar[str]  # The check's key under `expect`, its pytest marker, and the end of its tests' names.
    expectation: ClassVar[object]  # The type of that key's value: a `Strict` class, or any type that pydantic reads.
    figures: ClassVar[Mapping[str, Figure]] = {}  # The numbers that its verdicts may hold.
    heading: ClassVar[str] = ""  # The title of its column in reports, if that is not its name.

    def judge(self, expectation: E_contra, seen: O_contra) -> Verdict:
        """Judge a job that ran without failing. Raise UsageError if the expectation does not fit the model."""

    def compare(self, before: Snapshot, after: Snapshot) -> Change:
        """Compare a result with its baseline. Raise NotCompared if the two have nothing in common."""
        return compare_figures({**self.figures, **after.declared}, before.figures, after.figures)

    def cell(self, figures: Figures) -> str:
        """Summarise the figures in a few characters, for the table of results."""
        shown = (name for name, figure in self.figures.items() if figure.better and name in figures)
        return next((self.figures[name].text(figures[name]) for name in shown), "")

    def pictures(self, result: Recorded) -> Iterable[Picture]:
        """Draw a result for Allure and the release page."""
        return ()

    def files(self, expectation: E_contra) -> Iterable[Path]:
        """Name the files, folders and globs that the check reads. A change to any of them makes its result stale."""
        return paths_in(expectation)
