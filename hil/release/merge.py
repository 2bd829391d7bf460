"""Several runs merged into one view of a release."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from hil.errors import UsageError
from hil.release.entry import Run
from hil.runner.result import Entry
from hil.suite import Subject

_NO_ANSWER = ("lab-fault", "inconclusive")
Kept = tuple[Run, Entry]


@dataclass(frozen=True)
class Release:
    label: str
    runs: tuple[Run, ...]
    kept: tuple[Kept, ...]

    @property
    def entries(self) -> list[Entry]:
        return [entry for _, entry in self.kept]

    @property
    def simulated(self) -> bool:
        return any(entry.result.board and entry.result.board.simulated for _, entry in self.kept)

    @property
    def baselines(self) -> list[str]:
        """The labels that results were compared with."""
        return sorted({entry.change.since for entry in self.entries if entry.change})

    @property
    def plan(self) -> list[Subject]:
        return list(dict.fromkeys(subject for run in self.runs for subject in run.header.plan))

    @property
    def plan_by_board(self) -> list[tuple[Subject, str]]:
        """What --hil-each-board asked of one board, for which no other can answer."""
        plans = (pair for run in self.runs for pair in run.header.plan_by_board.items())
        return list(dict.fromkeys((subject, board) for board, subjects in plans for subject in subjects))

    @property
    def root(self) -> Path:
        """The project's folder: this one, unless only the one that pytest ran in has the suites."""
        suites = {subject.suite for subject in self.plan} | {entry.result.subject.suite for entry in self.entries}
        candidates = (Path.cwd(), *(Path(run.header.root) for run in reversed(self.runs)))
        return next((root for root in candidates if any((root / suite).is_file() for suite in suites)), Path.cwd())

    def unanswered(self, asked: Iterable[Subject]) -> list[Subject]:
        answered = {question(entry.result.subject) for entry in self.entries}
        return [subject for subject in dict.fromkeys(asked) if question(subject) not in answered]

    def unanswered_by_board(self) -> list[tuple[Subject, str]]:
        answered = {(question(entry.result.subject), entry.pinned_to or entry.board) for entry in self.entries}
        return [(subject, board) for subject, board in self.plan_by_board if (question(subject), board) not in answered]


def merge(runs: Sequence[Run]) -> Release:
    """One verdict for each item and board. `runs` are oldest first.

    A failure stands, whatever came later. Otherwise the latest answer wins, and any answer replaces a lab fault or an
    inconclusive timing, so a job can be run again for those.
    """
    labels = sorted({run.header.label for run in runs})
    if len(labels) > 1:
        raise UsageError(
            f"these runs have different labels ({', '.join(labels)}) and are not one release. "
            "Choose one with --label, or set two side by side with `hil compare`."
        )
    attempts: dict[tuple[str, ...], list[list[Kept]]] = defaultdict(list)
    for run in runs:
        by_item = defaultdict(list)
        for entry in run.entries:
            by_item[entry.item].append((run, entry))
        for item, attempt in by_item.items():
            first = attempt[0][1]
            # Under --hil-each-board, hil 0.1 noted the board that was asked only in the item's name.
            by_name = run.header.each_board and run.header.account is None
            attempts[(item,) if by_name else question(first.result.subject)].append(attempt)
    return Release(labels[0], tuple(runs), tuple(kept for tries in attempts.values() for kept in _standing(tries)))


def _standing(attempts: list[list[Kept]]) -> list[Kept]:
    answers = [
        attempt for attempt in attempts if _failed(attempt) or not any(e.state in _NO_ANSWER for _, e in attempt)
    ]
    by_board = {attempt[0][1].pinned_to or attempt[0][1].board: attempt for attempt in sorted(answers, key=_failed)}
    # What was asked of one board stays open until that board answers; any other question, until any does.
    latest = {attempt[0][1].pinned_to: attempt for attempt in attempts}
    still_open = [attempt for board, attempt in latest.items() if (board not in by_board if board else not answers)]
    return [kept for attempt in (*by_board.values(), *still_open) for kept in attempt]


def _failed(attempt: list[Kept]) -> bool:
    return any(entry.state == "fail" for _, entry in attempt)


def question(subject: Subject) -> tuple[str, ...]:
    # Which checks a Python test makes is not known before it runs.
    return subject.suite, subject.case, subject.target, "" if subject.is_python else subject.check
