"""`hil report`."""

from pathlib import Path
from typing import Annotated

import typer

from hil.cli.common import Exit, Json, finish
from hil.cli.record_options import REPORTS, Label, Reports, Runs, Suites
from hil.release import compare
from hil.release.gate import judge
from hil.release.merge import merge
from hil.release.redaction import redacted_gate
from hil.release.runs import load_runs
from hil.release.selection import release_named
from hil.report.dashboard import NoAllure
from hil.report.files import ReportFiles, default_folder
from hil.text import table


def command(
    runs: Runs = None,
    out: Annotated[
        Path | None, typer.Option(help="Default: the latest run's folder, or merged/ beside several that you name.")
    ] = None,
    allure: Annotated[str | None, typer.Option(help="Allure 3's command. Default: `allure`, if it is there.")] = None,
    no_allure: Annotated[bool, typer.Option("--no-allure", help="Write only the page and the summary.")] = False,
    history: Annotated[Path | None, typer.Option(help="Allure's trends. Default: a file beside the runs.")] = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="LABEL", help="Show the changes since this label's latest run, or since a run folder."),
    ] = None,
    label: Label = None,
    suites: Suites = None,
    reports: Reports = REPORTS,
    as_json: Json = False,
) -> None:
    """Write the release page, a Markdown summary and the Allure dashboard."""
    release = merge(load_runs(runs or [], reports, label))
    if against is not None:
        release = compare.against(release_named(against, reports), release)
    gate = redacted_gate(judge(release, suites or []))
    files = ReportFiles(release, gate, reports, out or default_folder(release, bool(runs)), against is not None)
    written, note = files.write_page_and_summary(), None
    if not no_allure:
        try:
            written["allure"] = files.write_dashboard(allure, history)
        except NoAllure as error:
            if allure:
                raise
            note = f"No Allure dashboard: {error}"
    state = "blocked" if gate.blockers else "passed"
    data = {"label": release.label, "simulated": release.simulated, "gate": state, "allure": None, "note": note}
    lines = [f"Release {release.label}{' (SIMULATED)' if release.simulated else ''}; gate {state}: {gate.summary}."]
    lines += [*table(written.items()), *([note] if note else [])]
    finish(Exit.GOOD, as_json=as_json, data=data | {name: str(path) for name, path in written.items()}, lines=lines)
