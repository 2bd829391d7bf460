"""`hil approve`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from hil.cli.common import Exit, Json, finish
from hil.cli.record_options import REPORTS, Label, Reports, Runs
from hil.release.approval import choose
from hil.release.baselines import Baselines
from hil.release.merge import merge
from hil.release.runs import load_runs
from hil.text import count, table


def command(
    runs: Runs = None,
    only: Annotated[list[str] | None, typer.Option(help="Only checks named like this, as 'detector-*'.")] = None,
    baselines: Annotated[Path | None, typer.Option(help="Default: the folder that the run compared with.")] = None,
    label: Label = None,
    reports: Reports = REPORTS,
    as_json: Json = False,
) -> None:
    """Make the results of a label's runs its baseline."""
    release = merge(load_runs(runs or [], reports, label))
    approval, latest = choose(release, only or []), release.runs[-1].header
    good, left_out, accepted = approval.taken, approval.left_out, approval.accepted_changes
    store = Baselines(baselines or release.root / latest.baselines, release.label, release.checkout)
    files = store.approve(good, approval.also_passed)
    written = [os.path.relpath(path) for path, changed in files.items() if changed]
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
    if not good and not left_out:
        cut_short = f"Run {latest.id} was killed or interrupted, or is still running. " * (latest.finished is None)
        advice = f"{cut_short}No check that has baselines gave a result."
    lines.append(f"Approved {count(len(good), 'check')} as baseline '{release.label}'{simulated}. {advice}")
    finish(Exit.GOOD if good else Exit.FINDING, as_json=as_json, data=data, lines=lines)
