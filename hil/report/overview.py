"""A release arranged for reading: the matrix, and the problems with their causes."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from hil.release.entry import WORST_FIRST, Run, board_title
from hil.release.gate import Gate
from hil.release.merge import Release
from hil.report.rows import Digest, Row, digest, rows
from hil.runner.result import Entry, State


@dataclass(frozen=True)
class Problem:
    """The checks of one case and board that went wrong in the same way, as all do when their job crashes."""

    run: Run
    entry: Entry
    checks: tuple[str, ...]

    @property
    def title(self) -> str:
        subject = self.entry.result.subject
        return f"{subject.case} on {subject.target}: {', '.join(self.checks)}"

    @property
    def board(self) -> str:
        return board_title(self.entry.result.board)


def problems(release: Release, states: Iterable[State]) -> list[Problem]:
    """Worst first."""
    wanted = set(states)
    alike = defaultdict(list)
    for run, entry in release.kept:
        if entry.state in wanted:
            subject, verdict = entry.result.subject, entry.result.verdict
            key = WORST_FIRST.index(entry.state), subject.suite, subject.case, subject.target, entry.board
            alike[(*key, verdict.summary)].append((run, entry))
    ordered = sorted(alike.items(), key=lambda pair: pair[0][:-1])
    return [Problem(*group[0], tuple(e.result.subject.check for _, e in group)) for _, group in ordered]


def release_rows(release: Release, gate: Gate) -> list[Row]:
    """Worst first. A check that never ran joins the row of its case's other checks."""
    digests = [digest(entry) for entry in release.entries]
    boards = {(d.subject.suite, d.subject.case, d.subject.target): d.board for d in digests}
    digests += [Digest(s, "missing", boards.get((s.suite, s.case, s.target), "")) for s in gate.missing]
    return sorted(rows(digests), key=lambda row: WORST_FIRST.index(row.state))
