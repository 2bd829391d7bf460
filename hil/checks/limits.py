"""Compares a measurement that has an interval with limits and baselines. Only a miss beyond the noise fails."""

from collections.abc import Mapping, Sequence
from typing import Annotated, NamedTuple

from pydantic import Field

from hil.checks.baseline import Change, NotCompared, Trend
from hil.checks.statistics import CROWDING, Interval
from hil.checks.verdict import Figure, Figures, Verdict
from hil.diagnosis.cause import Cause, Code

Positive = Annotated[float, Field(gt=0)] | None


class LimitResult(NamedTuple):
    """How a measurement compares with one limit. If its interval spans the limit, it has neither met nor missed it."""

    what: str
    text: str
    met: bool
    missed: bool


def at_most(figure: Figure, found: Interval, limit: float) -> LimitResult:
    text = (
        f"{figure.title} {figure.text(found.value)} ({found.low:.4g} to {found.high:.4g}), limit {figure.text(limit)}"
    )
    return LimitResult(figure.title, text, found.high <= limit, found.low > limit)


def judge_limits(summary: str, limits: Sequence[LimitResult], disturbed: bool, code: Code, remedy: str) -> Verdict:
    """Fail for a missed limit, and be inconclusive if noise leaves one open. `disturbed` means a busy machine."""
    if missed := [limit.text for limit in limits if limit.missed]:
        return Verdict("fail", "; ".join(missed), (Cause(code, "; ".join(missed), remedy),))
    if unsettled := [limit.text for limit in limits if not limit.met]:
        return Verdict("inconclusive", f"too noisy to judge: {'; '.join(unsettled)}")
    if disturbed and not limits:  # With no limit, a pass could only serve as a baseline, and a poor one.
        return Verdict("inconclusive", f"too noisy, as other work kept the cores busy: {summary}")
    return Verdict("pass", summary)


def with_interval_ends(declared: Mapping[str, Figure]) -> dict[str, Figure]:
    """Add NAME_low and NAME_high for each figure that baselines compare."""
    ends = (f"{name}_{end}" for name, figure in declared.items() if figure.better for end in ("low", "high"))
    return {**declared, **dict.fromkeys(ends, Figure())}


def interval_figures(name: str, found: Interval) -> dict[str, float]:
    return {name: found.value, f"{name}_low": found.low, f"{name}_high": found.high}


def compare_intervals(declared: Mapping[str, Figure], before: Figures, after: Figures) -> Change:
    """Compare figures that are better when lower. A change is a gap between intervals that exceeds the tolerance."""
    moved: dict[Trend, list[str]] = {"regressed": [], "inconclusive": [], "improved": [], "same": []}
    for name, figure in declared.items():
        if figure.better and name in before and name in after:
            old, new = _interval(before, name), _interval(after, name)
            trend = _trend(old, new, 1 + figure.tolerance)
            doubt = ", too noisy to call" if trend == "inconclusive" else ""
            moved[trend].append(f"{figure.title} {figure.text(old.value)} -> {figure.text(new.value)}{doubt}")
    for trend, texts in moved.items():
        if texts:
            return Change(trend, "; ".join(texts))
    raise NotCompared("the two results have no figure in common")


def _trend(old: Interval, new: Interval, allowed: float) -> Trend:
    if new.low > old.high * allowed:
        return "regressed"
    if old.low > new.high * allowed:
        return "improved"
    # A baseline that was taken on a busy machine is too high, and could hide a regression.
    may_hide_one = old.value > old.low * CROWDING and new.low > old.low * allowed
    return "same" if new.value <= old.value * allowed and not may_hide_one else "inconclusive"


def _interval(figures: Figures, name: str) -> Interval:
    value = figures[name]
    return Interval(figures.get(f"{name}_low", value), value, figures.get(f"{name}_high", value))
