"""The stability task and what it measures."""

from dataclasses import dataclass


@dataclass(frozen=True)
class StabilityTask:
    runs: int = 500


@dataclass(frozen=True)
class StabilityMeasurement:
    runs: int
