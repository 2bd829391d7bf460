"""`hil approve`."""

import os
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

import typer

from hil.cli.common import Exit, Json, finish
from hil.errors import UsageError
from hil.report.baselines import Baselines, comparable
from hil.report.options import REPORTS, Label, Reports, Runs
from hil.report.release import merge
from hil.report.rows import WORDS
from hil.report.runs import load_runs
from hil.text import count, table


def command(
    runs: Runs = None,
    only: Annotated[list[str] | None, typer.Option(help="Only checks named like this, as 'detector-*'.")] = None,
    baselines: Annotated[Path | None, typer.Option(help="Default: the folder that the run compared with.")] = None,
    label: Label = None,
    reports: Reports = REPORTS,
    as_json: Json = False,
) -> None:
    """Make a run's placement, parity and latency the baseline of its label."""
    release = merge(load_runs(runs or [], reports, label))
    store = Baselines(baselines or release.root / release.runs[-1].header.baselines, release.label)
    entries = [entry for entry in release.entries if comparable(entry)]
    for pattern in only or []:
        if not any(fnmatchcase(entry.result.subject.name, pattern) for entry in entries):
            raise UsageError(f"--only '{pattern}' matches no delegation, parity or latency check. Try 'CASE-*'.")
    entries = [e for e in entries if any(fnmatchcase(e.result.subject.name, pattern) for pattern in only or ["*"])]
    # What failed only against the old baseline is approved: that is how a change is accepted.
    good = [entry for entry in entries if entry.met_expectation and entry.state != "inconclusive"]
    left_out = [
        (e.result.subject.name, WORDS[e.state]) for e in entries if not e.met_expectation or e.state == "inconclusive"
    ]
    accepted = [(e.result.subject.name, e.change.text) for e in good if e.change and e.change.trend == "regressed"]
    written = [os.path.relpath(path) for path, changed in store.approve(good).items() if changed]
    data = {
        "label": release.label,
        "simulated": release.simulated,
        "approved": len(good),
        "written": written,
        "accepted": dict(accepted),
        "left_out": dict(left_out),
    }
    lines = [f"wrote {path}" for path in written]
    lines += table([*(("accepted", *pair) for pair in accepted), *(("left out", *pair) for pair in left_out)])
    simulated = " (simulated results serve simulated boards only)" if release.simulated else ""
    advice = "Review and commit the files." if written else "No file changed."
    lines.append(f"Approved {count(len(good), 'check')} as baseline '{release.label}'{simulated}. {advice}")
    finish(Exit.GOOD if good else Exit.FINDING, as_json=as_json, data=data, lines=lines)
