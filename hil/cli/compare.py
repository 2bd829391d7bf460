"""`hil compare`: what changed between two runs, or between two boards."""

from typing import Annotated

import typer

from hil.cli.common import Exit, Json, finish
from hil.cli.record_options import REPORTS, Reports
from hil.errors import UsageError
from hil.release.compare import Comparison, compare, compare_boards
from hil.release.selection import release_named, results_of_two_boards
from hil.report.compare_text import comparison_json, comparison_lines

Side = Annotated[str | None, typer.Argument(help="A run folder, a folder of runs, or a label for its latest run.")]
TwoBoards = Annotated[
    list[str] | None,
    typer.Option("--board", help="Give it twice to compare two boards: in the latest run, or in those that are named."),
]


def command(
    before: Side = None, after: Side = None, board: TwoBoards = None, reports: Reports = REPORTS, as_json: Json = False
) -> None:
    """Show what changed between two runs or two boards, beside what changed in BSP, firmware, library or model."""
    if board:
        old, new = results_of_two_boards(board, before, after, reports)
        found, names = compare_boards(old, new), (old.label, new.label)
    elif before and after:
        old, new = release_named(before, reports), release_named(after, reports)
        found, names = compare(old, new), (before, after)
    else:
        raise UsageError("name two runs, or two boards of one run with --board A --board B.")
    lines = comparison_lines(found, old, new, names, of_boards=bool(board))
    finish(_status(found), as_json=as_json, data=comparison_json(found, old, new), lines=lines)


def _status(found: Comparison) -> Exit:
    trends = {difference.trend for difference in found.differences}
    if "regressed" in trends:
        return Exit.FINDING
    return Exit.INCONCLUSIVE if "inconclusive" in trends else Exit.GOOD
