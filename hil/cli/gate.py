"""`hil gate`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import groupby
from operator import attrgetter

from hil.cli.common import Exit, Json, finish
from hil.cli.record_options import REPORTS, Label, Reports, Runs, Suites
from hil.release.gate import Blocker, Gate, Note, judge
from hil.release.merge import merge
from hil.release.runs import load_runs
from hil.text import count, table

_MOST_FOR_A_REASON = 10


def command(
    runs: Runs = None, label: Label = None, suites: Suites = None, reports: Reports = REPORTS, as_json: Json = False
) -> None:
    """Exit 0 only if everything that the suites ask for passed on real hardware."""
    release = merge(load_runs(runs or [], reports, label))
    gate = judge(release, suites or [])
    known = [entry.result for entry in release.entries if entry.state == "known-failure"]
    run_ids = [run.header.id for run in release.runs]
    data = {
        "status": "blocked" if gate.blockers else "passed",
        "label": release.label,
        "runs": run_ids,
        "results": len(release.kept),
        "simulated": release.simulated,
        "blockers": [asdict(blocker) for blocker in gate.blockers],
        "known_failures": [{"name": r.subject.name, "reason": r.known_failure, "until": r.known_until} for r in known],
        "skipped": [{"name": subject.name, "reason": reason} for subject, reason in gate.waived],
        "baselines": release.baselines,
        "unverified": [asdict(note) for note in gate.unverified],
        "not_compared": [asdict(note) for note in gate.not_compared],
        "gone": [asdict(note) for note in gate.gone],
    }
    lines = [f"Release {release.label}: {count(len(release.kept), 'result')} from {', '.join(run_ids)}"]
    excused = [("known", result.subject.name, "", result.known_failure) for result in known]
    excused += [("skipped", subject.name, "", reason) for subject, reason in gate.waived]
    rows: list[Iterable[object]] = [
        row for reason, group in groupby(gate.blockers, attrgetter("reason")) for row in _rows(reason, list(group))
    ]
    rows += [*_rows("unverified", gate.unverified), *_rows("gone", gate.gone)]
    rows += _rows("not compared", gate.not_compared if release.baselines or gate.gone else ())
    lines += table([*rows, *excused])
    if not release.baselines:
        lines.append("Nothing was compared with a baseline, so a regression within the limits would not show.")
    lines.append(f"Gate {data['status']}: {gate.summary}.")
    finish(_status(gate), as_json=as_json, data=data, lines=lines)


def _rows(title: str, group: Sequence[Blocker | Note]) -> Iterator[tuple[str, ...]]:
    yield from ((title, one.name, one.board, one.message) for one in group[:_MOST_FOR_A_REASON])
    if rest := group[_MOST_FOR_A_REASON:]:
        yield title, f"and {len(rest)} more", "", "--json lists them all"


def _status(gate: Gate) -> Exit:
    reasons = {blocker.reason for blocker in gate.blockers}
    if reasons - {"lab-fault", "inconclusive"}:
        return Exit.FINDING
    return Exit.LAB_FAULT if "lab-fault" in reasons else Exit.INCONCLUSIVE if reasons else Exit.GOOD
