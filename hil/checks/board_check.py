"""Extends `Check` with what hil's own checks need: jobs of their own, work on the host, and hints for the runner."""

from collections.abc import Mapping
from typing import ClassVar, Generic, cast

from pydantic import BaseModel
from typing_extensions import TypeVar

from hil.checks.case import Case, HeldBoard
from hil.checks.check import Check, Observation
from hil.checks.verdict import Figures
from hil.lab.inventory.board import Board
from hil.protocol.job import Job

E = TypeVar("E")  # The expectation.
P = TypeVar("P", default=None)  # What `prepare` returns.
M = TypeVar("M", default=None)  # What `measure` finds besides the evidence of its job.


class BoardCheck(Check[E, Observation[P, M]], Generic[E, P, M]):
    """A check that may run jobs of its own on a board.

    The runner calls `job`, `prepare`, `measure` and `judge`, in that order. Each may raise UsageError.
    """

    # Set if the figures are times. A baseline must then come from the same kind of machine, and a regression is
    # confirmed by a second run.
    timed: ClassVar[bool] = False
    # Set if the check compares outputs. The runner then searches for generated inputs that the model responds to.
    compares_outputs: ClassVar[bool] = False
    # Set if the check judges where nodes ran. Its baseline then lists the nodes that are off the accelerator.
    keeps_placement: ClassVar[bool] = False
    # Set if the check measures latency. Reports then leave out the rough time that the base job gives.
    times_invokes: ClassVar[bool] = False
    # Why Android's benchmark_model cannot serve a key of the expectation, or under "*" the whole check.
    # Each reason completes the sentence "Android boards use benchmark_model, which ...".
    android_cannot: ClassVar[Mapping[str, str]] = {}

    def expectation_in(self, expect: BaseModel) -> E:
        """Pick the check's part out of a case's `expect`."""
        return cast(E, getattr(expect, self.name))

    def prefers(self, board: Board) -> bool:
        """If the check prefers some of the target's boards, it runs only on those."""
        return True

    def job(self, expectation: E, case: Case) -> Job:
        """Build the job, before a board is leased. The base job runs only once, however many checks ask for it."""
        return case.base_job

    def prepare(self, expectation: E, case: Case) -> P:
        """Do slow work on the host. This is called once, while no board is leased."""
        return cast(P, None)

    def measure(self, expectation: E, board: HeldBoard[P]) -> Observation[P, M]:
        """Run jobs on the board. After a lab fault this is called again, with the same `prepared`."""
        return cast(Observation[P, M], board.run(board.job))

    def earlier_cell(self, figures: Figures, earlier: Figures) -> str:
        """Gives what follows "was" after the cell of `figures`. It is in that cell's unit, or else empty."""
        return self.cell(earlier)


class BaseJobCheck(BoardCheck[E, P, M]):
    """A check that every case runs. All such checks judge one run of the base job, and so share one lease."""

    def from_base_job(self, expectation: E, seen: Observation[P, None]) -> Observation[P, M] | None:
        """Make the observation from the base job alone, or return None to have `measure` called on the same board."""
        return cast(Observation[P, M], seen)

    def keys_for_another_signature(self, expectation: E, delegates: list[str]) -> Mapping[str, object]:
        """Return the keys under `expect` that still apply when a case for the main graph runs another signature."""
        return {}
