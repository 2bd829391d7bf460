"""`hil pin`: turns what a passing run measured into limits in its suites."""

from typing import Annotated

import typer

from hil.cli.common import Exit, Json, finish
from hil.cli.record_options import REPORTS, Label, Reports, Runs
from hil.errors import UsageError
from hil.release.merge import merge
from hil.release.pinning import pin_suites
from hil.release.runs import load_runs
from hil.report.pin_text import pin_json, pin_lines


def command(
    runs: Runs = None,
    headroom: Annotated[float, typer.Option(metavar="PERCENT", help="How far above the median a limit lies.")] = 25,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the change, and write nothing.")] = False,
    label: Label = None,
    reports: Reports = REPORTS,
    as_json: Json = False,
) -> None:
    """Write what a passing run saw into its suites."""
    if not 1 <= headroom <= 1000:
        raise UsageError(f"--headroom is a percentage from 1 to 1000, such as 25, not {headroom:g}.")
    outcome = pin_suites(merge(load_runs(runs or [], reports, label)), headroom, dry_run=dry_run)
    status = Exit.GOOD if len(outcome.left_out) < len(outcome.pins) else Exit.FINDING
    finish(status, as_json=as_json, data=pin_json(outcome), lines=pin_lines(outcome))
