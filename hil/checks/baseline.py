"""What a check is given to compare two results, and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from hil.checks.placement import Node
from hil.checks.verdict import Figure, Figures

Trend = Literal["regressed", "inconclusive", "improved", "same"]
ScoresByClass = Mapping[str, Mapping[str, float]]  # by the name of the figure, and then of the class
UNIT_OF = "unit of "  # in a basis, before the name of a figure that a Python test holds to its baseline


class NotCompared(Exception):
    """Says why two results cannot be compared, as in "the inputs changed"."""


@dataclass(frozen=True)
class Snapshot:
    """The part of a check's result that a baseline keeps."""

    figures: Figures
    model: str = ""  # SHA-256 of the file that ran
    machine: str = ""
    off_accelerator: tuple[Node, ...] | None = None
    setup: Mapping[str, str] = field(default_factory=dict)
    basis: Mapping[str, str] = field(default_factory=dict)
    declared: Mapping[str, Figure] = field(default_factory=dict)  # only of the later result
    runtime: tuple[str, str] | None = None  # the kind of engine, and its version
    invoke_ms: float | None = None  # the median of the job's own invokes, taken in passing with no warm-up
    by_class: ScoresByClass = field(default_factory=dict)


@dataclass(frozen=True)
class Change:
    trend: Trend
    text: str = ""
    since: str = ""  # the baseline's label, which the runner fills in
    broke: bool = False  # the worst kind of regression: the model no longer runs, or no longer on the accelerator
    retimed: bool = False  # it comes from timing a case properly, because its rough time looked far slower


def compare_figures(declared: Mapping[str, Figure], before: Figures, after: Figures) -> Change:
    """Any figure that got worse by more than its tolerance is a regression."""
    moved: dict[Trend, list[str]] = {"regressed": [], "improved": []}
    shared = [name for name, figure in declared.items() if figure.better and name in before and name in after]
    if not shared:
        raise NotCompared("the two results have no figure in common")
    for name in shared:
        figure, old, new = declared[name], before[name], after[name]
        if abs(new - old) > figure.tolerance * abs(old) + 1e-7 * abs(old):  # a baseline keeps eight digits
            trend: Trend = "improved" if (new < old) == (figure.better == "lower") else "regressed"
            moved[trend].append(f"{figure.title or name} {figure.text(old)} -> {figure.text(new)}")
    return next((Change(trend, ", ".join(texts)) for trend, texts in moved.items() if texts), Change("same"))
