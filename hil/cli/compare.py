"""`hil compare`."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from hil.cli.common import Exit, Json, finish
from hil.cli.record_options import REPORTS, Reports
from hil.release.compare import compare
from hil.release.merge import Release, merge
from hil.release.runs import load_runs
from hil.text import count, table

Side = Annotated[str, typer.Argument(help="A run folder, a folder of runs, or a label for its latest run.")]


def command(before: Side, after: Side, reports: Reports = REPORTS, as_json: Json = False) -> None:
    """Show what changed between two runs, beside what changed in BSP, firmware, library or model."""
    old, new = _release(before, reports), _release(after, reports)
    found = compare(old, new)
    trends = Counter(difference.trend for difference in found.differences)
    simulated = old.simulated or new.simulated
    lines = [f"{old.label} -> {new.label}{' (SIMULATED)' if simulated else ''}"]
    lines += table((d.trend, d.name, d.board, d.text) for d in found.differences)
    if found.setup:
        lines += ["", "What changed underneath:"]
        lines += table(("", where, line) for where, changes in found.setup.items() for line in changes)
    for side, names in ((before, found.only_before), (after, found.only_after)):
        if names:
            lines += ["", f"Only in {side}, or with no answer in the other: {', '.join(names)}"]
    outcome = ", ".join(f"{number} {trend}" for trend, number in trends.items()) or "no change"
    lines += ["", f"Compared {count(found.compared, 'check')}: {outcome}."]
    status = Exit.FINDING if trends["regressed"] else Exit.INCONCLUSIVE if trends["inconclusive"] else Exit.GOOD
    data = {"before": old.label, "after": new.label, "simulated": simulated, **asdict(found)}
    finish(status, as_json=as_json, data=data, lines=lines)


def _release(side: str, reports: Path) -> Release:
    is_path = Path(side).exists() or (reports / side).exists() or not reports.is_dir()
    return merge(load_runs([Path(side)], reports) if is_path else load_runs([], reports, side))
