"""Defines the Verdict that a check returns, and the figures in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from hil.diagnosis.cause import Cause
from hil.protocol.codec import LOCAL
from hil.protocol.evidence import Evidence
from hil.protocol.files import Outputs
from hil.protocol.job import Job

Outcome = Literal["pass", "fail", "lab-fault", "inconclusive"]
Figures = Mapping[str, float]


@dataclass(frozen=True)
class Figure:
    """Describes one of a verdict's numbers. A figure with a `better` direction is compared with the baseline."""

    title: str = ""
    unit: str = ""
    better: Literal["lower", "higher"] | None = None
    tolerance: float = 0.0  # A change of up to this fraction of the approved value counts as no change.

    def text(self, value: float) -> str:
        return f"{value:.4g} {self.unit}".rstrip()


@dataclass(frozen=True)
class ClassScore:
    name: str  # no other class of the set has it
    examples: int
    reference: float | None
    score: float


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    summary: str  # A single line.
    causes: tuple[Cause, ...] = ()  # The root cause comes first.
    details: tuple[str, ...] = ()
    figures: Figures = field(default_factory=dict)  # Each must be finite, and declared by the check or in `declared`.
    # Declares figures whose names are known only at run time.
    declared: Mapping[str, Figure] = field(default_factory=dict)
    # A baseline is compared only if it has the same values here, such as {"inputs": HASH}.
    basis: Mapping[str, str] = field(default_factory=dict)
    by_class: Mapping[str, tuple[ClassScore, ...]] = field(default_factory=dict)  # by the name of the figure
    kept: Any = None  # JSON values that are stored in the record, for the check's pictures.
    # Data for the pictures that is not stored, and so exists only during the run.
    live: Any = field(default=None, repr=False, compare=False, metadata=LOCAL)
    # The reference's outputs. They are stored only for a failure, for its pictures and its bundle.
    reference: Sequence[Outputs] = field(default=(), repr=False, metadata=LOCAL)
    # If several boards shared the work, the job of the one at fault. The result is recorded under that board.
    at_fault: tuple[Job, Evidence] | None = field(default=None, repr=False, compare=False, metadata=LOCAL)
