"""The outcome of `hil gate`, for the terminal and for programs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import groupby
from operator import attrgetter
from typing import Any

from hil.release.gate import Blocker, Gate, Note
from hil.release.merge import Release
from hil.runner.result import Result
from hil.text import count, table

_MOST_FOR_A_REASON = 10


def gate_json(gate: Gate, release: Release) -> dict[str, Any]:
    return {
        "status": _outcome(gate),
        "label": release.label,
        "runs": [run.header.id for run in release.runs],
        "results": len(release.kept),
        "simulated": release.simulated,
        "blockers": [asdict(blocker) for blocker in gate.blockers],
        "known_failures": [
            {"name": each.subject.name, "reason": each.known_failure, "until": each.known_until}
            for each in _known_failures(release)
        ],
        "skipped": [{"name": subject.name, "reason": reason} for subject, reason in gate.waived],
        "baselines": release.baselines,
        "unverified": [asdict(note) for note in gate.unverified],
        "not_compared": [asdict(note) for note in gate.not_compared],
        "gone": [asdict(note) for note in gate.gone],
    }


def gate_lines(gate: Gate, release: Release) -> list[str]:
    run_ids = ", ".join(run.header.id for run in release.runs)
    lines = [f"Release {release.label}: {count(len(release.kept), 'result')} from {run_ids}"]
    rows: list[Iterable[object]] = []
    for reason, blockers in groupby(gate.blockers, attrgetter("reason")):
        rows += _rows(reason, list(blockers))
    rows += [*_rows("unverified", gate.unverified), *_rows("gone", gate.gone)]
    if release.baselines or gate.gone:
        rows += _rows("not compared", gate.not_compared)
    rows += [("known", result.subject.name, "", result.known_failure) for result in _known_failures(release)]
    rows += [("skipped", subject.name, "", reason) for subject, reason in gate.waived]
    lines += table(rows)
    if not release.baselines:
        lines.append("Nothing was compared with a baseline, so a regression within the limits would not show.")
    return [*lines, f"Gate {_outcome(gate)}: {gate.summary}."]


def _outcome(gate: Gate) -> str:
    return "blocked" if gate.blockers else "passed"


def _known_failures(release: Release) -> list[Result]:
    return [entry.result for entry in release.entries if entry.state == "known-failure"]


def _rows(title: str, group: Sequence[Blocker | Note]) -> Iterator[tuple[str, ...]]:
    yield from ((title, one.name, one.board, one.message) for one in group[:_MOST_FOR_A_REASON])
    if rest := group[_MOST_FOR_A_REASON:]:
        yield title, f"and {len(rest)} more", "", "--json lists them all"
