"""`hil approve`."""

import os
from fnmatch import fnmatchcase
from itertools import compress
from pathlib import Path
from typing import Annotated

import typer

from hil.cli.common import Exit, Json, finish
from hil.cli.record_options import REPORTS, Label, Reports, Runs
from hil.errors import UsageError
from hil.release.baselines import Baselines
from hil.release.checkout import Checkout
from hil.release.entry import WORDS
from hil.release.merge import merge
from hil.release.runs import load_runs
from hil.runner.snapshots import has_baseline
from hil.text import count, table


def command(
    runs: Runs = None,
    only: Annotated[list[str] | None, typer.Option(help="Only checks named like this, as 'detector-*'.")] = None,
    baselines: Annotated[Path | None, typer.Option(help="Default: the folder that the run compared with.")] = None,
    label: Label = None,
    reports: Reports = REPORTS,
    as_json: Json = False,
) -> None:
    """Make a run's results the baseline of its label."""
    release = merge(load_runs(runs or [], reports, label))
    if (latest := release.runs[-1].header).never_began and not release.entries:
        raise UsageError(f"run {latest.id} ended before it used a board. Name an earlier run, or run pytest again.")
    store = Baselines(
        baselines or release.root / release.runs[-1].header.baselines, release.label, Checkout(release.root)
    )
    entries = [entry for entry in release.entries if has_baseline(entry.result)]
    for pattern in only or []:
        if not any(fnmatchcase(entry.result.subject.name, pattern) for entry in entries):
            raise UsageError(f"--only '{pattern}' matches no check that has baselines. Try 'CASE-*'.")
    entries = [e for e in entries if any(fnmatchcase(e.result.subject.name, pattern) for pattern in only or ["*"])]
    # What failed only against the old baseline is approved: that is how a change is accepted.
    # What was only inconclusive against it must be named, since either of the two may be the noisy one.
    taken = [
        e.met_expectation and (e.state != "inconclusive" or e.result.subject.name in (only or ())) for e in entries
    ]
    good = list(compress(entries, taken))
    left_out = [(e.result.subject.name, WORDS[e.state]) for e, kept in zip(entries, taken, strict=True) if not kept]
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
    advice = "Review and commit the files; later runs are compared with them." if written else "No file changed."
    if not entries:
        cut_short = f"Run {latest.id} was killed or interrupted, or is still running. " * (latest.finished is None)
        advice = f"{cut_short}No check that has baselines gave a result."
    lines.append(f"Approved {count(len(good), 'check')} as baseline '{release.label}'{simulated}. {advice}")
    finish(Exit.GOOD if good else Exit.FINDING, as_json=as_json, data=data, lines=lines)
