"""A score by class as a table, for a failure's message, the release page and Allure."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hil.checks.verdict import ClassScore


class ClassTable(NamedTuple):
    title: str  # It says what the rows are ordered by.
    headings: list[str]
    rows: list[list[str]]


def class_table(
    metric: str, scores: Sequence[ClassScore], label: str = "", earlier: Mapping[str, float] | None = None
) -> ClassTable:
    """`earlier` has the scores of the baseline or the run called `label`."""
    reference = {each.name: each.reference for each in scores if each.reference is not None}
    others = [(name, theirs) for name, theirs in ((label, earlier), ("reference", reference)) if theirs]
    first = others[0][1] if others else {}

    def worst_first(each: ClassScore) -> tuple[float, float, int]:
        return round(each.score - first.get(each.name, each.score), 3), each.score, -each.examples

    rows = []
    for each in sorted(scores, key=worst_first):
        beside = (cell for _, theirs in others for cell in _beside(each.score, theirs.get(each.name)))
        rows.append([each.name, str(each.examples), f"{each.score:.3f}", *beside])
    order = f"largest drop from {label if earlier else 'the reference'} first" if others else "lowest first"
    headings = ["class", "examples", metric, *(heading for name, _ in others for heading in (name, "change"))]
    return ClassTable(f"{metric} by class, {order}", headings, rows)


def _beside(score: float, other: float | None) -> tuple[str, str]:
    # Adding zero turns -0.0 into 0.0, since a baseline's rounded score must not look like a drop.
    return ("", "") if other is None else (f"{other:.3f}", f"{round(score - other, 3) + 0.0:+.3f}")
