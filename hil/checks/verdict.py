"""What a check concludes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from hil.diagnosis.cause import Cause

Outcome = Literal["pass", "fail", "lab-fault", "inconclusive"]


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    summary: str  # one line
    causes: tuple[Cause, ...] = ()  # root cause first
    details: tuple[str, ...] = ()
    figures: Mapping[str, float] = field(default_factory=dict)  # finite; baselines and reports read them by name
