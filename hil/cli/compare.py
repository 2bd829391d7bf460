"""`hil compare`."""

from collections import Counter
from dataclasses import asdict
from typing import Annotated

import typer

from hil.cli.common import Exit, Json, finish
from hil.cli.record_options import REPORTS, Reports, release_named
from hil.release.compare import compare
from hil.text import count, table

Side = Annotated[str, typer.Argument(help="A run folder, a folder of runs, or a label for its latest run.")]


def command(before: Side, after: Side, reports: Reports = REPORTS, as_json: Json = False) -> None:
    """Show what changed between two runs, beside what changed in BSP, firmware, library or model."""
    old, new = release_named(before, reports), release_named(after, reports)
    found = compare(old, new)
    trends = Counter(difference.trend for difference in found.differences)
    simulated = old.simulated or new.simulated
    lines = [f"{old.label} -> {new.label}{' (SIMULATED)' if simulated else ''}"]
    lines += table((d.trend, d.name, d.board, d.text) for d in found.differences)
    if found.setup:
        lines += ["", "What changed underneath:"]
        lines += table(("", where, line) for where, changes in found.setup.items() for line in changes)
    if found.not_compared:
        lines += ["", "Not compared (~ marks a time taken in passing, with no warm-up):"]
        lines += table(("", each.name, each.board, each.figures, each.why) for each in found.not_compared)
    unanswered = set(found.only_before) & set(found.only_after)
    for title, names in (
        (f"Only in {before}", set(found.only_before) - unanswered),
        (f"Only in {after}", set(found.only_after) - unanswered),
        ("With no answer in one of the two", unanswered),
    ):
        if names:
            lines += ["", f"{title}: {', '.join(sorted(names))}"]
    outcome = ", ".join(f"{number} {trend}" for trend, number in trends.items()) or "no change"
    left = f" {count(len(found.not_compared), 'figure')} could not be compared." if found.not_compared else ""
    lines += ["", f"In both runs: {', '.join(f'{number} {check}' for check, number in found.checks.items())}."]
    lines += [f"Compared {count(found.compared, 'check')}: {outcome}.{left}"]
    status = Exit.FINDING if trends["regressed"] else Exit.INCONCLUSIVE if trends["inconclusive"] else Exit.GOOD
    data = {"before": old.label, "after": new.label, "simulated": simulated, **asdict(found)}
    finish(status, as_json=as_json, data=data, lines=lines)
