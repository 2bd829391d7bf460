"""What a check concludes."""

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
    """What one of a verdict's numbers means. Those with a `better` direction are compared with the baseline."""

    title: str = ""
    unit: str = ""
    better: Literal["lower", "higher"] | None = None
    tolerance: float = 0.0  # the share of its approved value by which it may move and still be the same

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
    summary: str  # one line
    causes: tuple[Cause, ...] = ()  # root cause first
    details: tuple[str, ...] = ()
    figures: Figures = field(default_factory=dict)  # finite, and each declared by the check or in `declared`
    declared: Mapping[str, Figure] = field(default_factory=dict)  # figures whose names only the run knows
    basis: Mapping[str, str] = field(default_factory=dict)  # what a baseline must share, such as {"inputs": HASH}
    by_class: Mapping[str, tuple[ClassScore, ...]] = field(default_factory=dict)  # by the name of the figure
    kept: Any = None  # JSON values that the check's pictures need from the record
    live: Any = field(default=None, repr=False, compare=False, metadata=LOCAL)  # what they need only during the run
    # The outputs that the board's were held to. Those of a failure are kept for its pictures and its bundle.
    reference: Sequence[Outputs] = field(default=(), repr=False, metadata=LOCAL)
    # Where several boards shared the work and one is at fault, its own job. The result is recorded under that board.
    at_fault: tuple[Job, Evidence] | None = field(default=None, repr=False, compare=False, metadata=LOCAL)
