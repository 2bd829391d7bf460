"""The result of applying one limit to a whole set of samples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hil.checks.parity.outputs import OutputInfo

_FAR_OVER = 1e6


@dataclass(frozen=True)
class ParityFinding:
    subject: str
    text: str
    over_limit: float
    by_sample: Sequence[float]  # Each sample's error over its limit. The set can fail although none is over 1.
    outputs: tuple[OutputInfo, ...]  # the outputs that the finding covers
    fix: Mapping[str, Any] = field(default_factory=dict)  # the limits that would have passed
    vacuous: bool = False
    is_wide: bool = False  # The result needs a default limit so wide that a ruined result could pass too.
    over_noise: float = 0.0  # the error over the model's own noise, where that was the limit
    distance: float | None = None  # the distance between the decoded answers
    is_lost_class: bool = False

    def __str__(self) -> str:
        return f"{self.subject}: {self.text}" if self.subject else self.text

    @property
    def passed(self) -> bool:
        return self.over_limit <= 1

    @property
    def worst_sample(self) -> int:
        return worst(self.by_sample)


def ratio(error: float, limit: float) -> float:
    return 0.0 if error <= 0 else min(error / limit, _FAR_OVER) if limit > 0 else _FAR_OVER


def worst(values: Sequence[float]) -> int:
    return values.index(max(values))
