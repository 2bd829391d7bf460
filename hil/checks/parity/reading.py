"""One limit held against one output."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import Any

_FAR_OVER = 1e6


@dataclass(frozen=True)
class Reading:
    text: str  # about the worst sample
    loads: Sequence[float]  # for each sample, the error over the limit; above 1 fails
    fix: Mapping[str, Any] = field(default_factory=dict)  # the limits that would have passed
    vacuous: bool = False  # the reference holds nothing for this limit to look at

    @property
    def load(self) -> float:
        return max(self.loads)

    @property
    def passed(self) -> bool:
        return self.load <= 1


def load(error: float, limit: float) -> float:
    return 0.0 if error <= 0 else min(error / limit, _FAR_OVER) if limit > 0 else _FAR_OVER


def worst(values: Sequence[float]) -> int:
    return values.index(max(values))


def round_up(value: float, digits: int = 2) -> float:
    return float(Context(digits, ROUND_CEILING).plus(Decimal(value)))


def round_down(value: float, digits: int = 2) -> float:
    return float(Context(digits, ROUND_FLOOR).plus(Decimal(value)))
