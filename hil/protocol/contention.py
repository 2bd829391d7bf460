"""The contention task and what it measures. The other models are the job's `companions`."""

from dataclasses import dataclass
from typing import Optional

from hil.protocol.placement import Placement
from hil.protocol.stability import OutputDifference


@dataclass(frozen=True)
class Pace:
    rate_hz: Optional[float] = None  # None is flat out
    repeatable: bool = True  # the model gives the same answer whenever it gets the same input


@dataclass(frozen=True)
class ContentionTask:
    paces: tuple[Pace, ...]  # of the job's own model, and then of each companion
    runs: int = 30  # of each model, alone and again together
    duration_s: float = 1.5  # likewise; more runs are made until this has passed


@dataclass(frozen=True)
class ModelRuns:
    name: str
    placement: Placement
    alone_ms: tuple[float, ...]  # this and the next are in the order taken, and merged when there were thousands
    together_ms: tuple[float, ...]
    overlap: float  # the share of its invokes together during which another model was in an invoke too
    rate_hz: float  # what it reached together
    spans_ms: tuple[tuple[float, float], ...] = ()  # when its invokes began and ended, early in the last round
    waiting: Optional[float] = None  # the share of its time alone in which it waited for a core
    differences: tuple[OutputDifference, ...] = ()  # from its first answers: in the stage `soak` alone, or `together`


@dataclass(frozen=True)
class ContentionMeasurement:
    models: tuple[ModelRuns, ...]
