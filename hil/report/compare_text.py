"""The outcome of `hil compare`, for the terminal and for programs."""

from collections import Counter
from dataclasses import asdict
from typing import Any

from hil.release.compare import Comparison
from hil.release.merge import Release
from hil.text import count, table


def comparison_json(found: Comparison, old: Release, new: Release) -> dict[str, Any]:
    return {"before": old.label, "after": new.label, "simulated": old.simulated or new.simulated, **asdict(found)}


def comparison_lines(
    found: Comparison, old: Release, new: Release, names: tuple[str, str], *, of_boards: bool
) -> list[str]:
    """`names` are the two sides as the user wrote them, which for a run may be its folder instead of its label."""
    lines = [f"{old.label} -> {new.label}{' (SIMULATED)' if old.simulated or new.simulated else ''}"]
    lines += table((each.trend, each.name, each.board, each.text) for each in found.differences)
    if found.setup:
        lines += ["", "What changed underneath:"]
        lines += table(("", where, line) for where, changes in found.setup.items() for line in changes)
    if found.not_compared:
        lines += ["", "Not compared (~ marks a time taken in passing, with no warm-up):"]
        lines += table(("", each.name, each.board, each.figures, each.why) for each in found.not_compared)
    return [*lines, *_unpaired_lines(found, *names), "", *_total_lines(found, of_boards)]


def _unpaired_lines(found: Comparison, before: str, after: str) -> list[str]:
    unanswered = set(found.only_before) & set(found.only_after)
    groups = (
        (f"Only in {before}", set(found.only_before) - unanswered),
        (f"Only in {after}", set(found.only_after) - unanswered),
        ("With no answer in one of the two", unanswered),
    )
    lines = []
    for title, checks in groups:
        if checks:
            lines += ["", f"{title}: {', '.join(sorted(checks))}"]
    return lines


def _total_lines(found: Comparison, of_boards: bool) -> list[str]:
    checks = ", ".join(f"{number} {check}" for check, number in found.checks.items())
    trends = Counter(difference.trend for difference in found.differences)
    outcome = ", ".join(f"{number} {trend}" for trend, number in trends.items()) or "no change"
    left = f" {count(len(found.not_compared), 'figure')} could not be compared." if found.not_compared else ""
    return [
        f"{'On both boards' if of_boards else 'In both runs'}: {checks}.",
        f"Compared {count(found.compared, 'check')}: {outcome}.{left}",
    ]
