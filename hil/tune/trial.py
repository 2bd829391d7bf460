"""What became of one candidate, and how those that were timed rank."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from hil.checks.latency.change import RUN_TO_RUN
from hil.checks.statistics import Interval, quantile_interval
from hil.protocol.placement import Placement
from hil.tune.candidates import TuningCandidate

TrialOutcome = Literal["right", "slow", "wrong", "failed", "redundant", "not-compared"]
NEGLIGIBLE_MS = 0.02  # Waking a thread costs as much, so less is no reason to choose a chain.


@dataclass(eq=False)
class TuningTrial:
    candidate: TuningCandidate
    result: TrialOutcome = "not-compared"
    why: str = ""
    placement: Placement | None = None
    quick_ms: float | None = None  # The fastest invoke of a first look, which noise can only lengthen.
    rounds_ms: list[float] = field(default_factory=list)  # The median of each turn.
    contentions: list[float] = field(default_factory=list)

    @property
    def latency(self) -> Interval:
        return quantile_interval(self.rounds_ms)

    @property
    def plain_nodes(self) -> int:
        graphs = (self.placement, *self.placement.subgraphs) if self.placement else ()
        return sum(len(graph.undelegated) for graph in graphs)

    def drop(self, result: TrialOutcome, why: str) -> None:
        self.result, self.why = result, why


def is_slower(time_ms: float, other_ms: float, factor: float = RUN_TO_RUN) -> bool:
    return time_ms > max(other_ms * factor, other_ms + NEGLIGIBLE_MS)


def ranked(trials: Sequence[TuningTrial]) -> list[TuningTrial]:
    return sorted((each for each in trials if each.result == "right"), key=lambda each: each.latency.value)


def fastest(trials: Sequence[TuningTrial]) -> list[TuningTrial]:
    """Those that no other is clearly faster than, with the one to use first.

    That is the one with the fewest nodes on plain kernels, and then the earliest, which is nearest to the case.
    """
    right = [each for each in trials if each.result == "right"]
    bound = min((each.latency.high for each in right), default=0.0)
    return sorted((each for each in right if not is_slower(each.latency.low, bound)), key=lambda each: each.plain_nodes)
