"""Merges several runs into one view of a release."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hil.errors import UsageError
from hil.release.checkout import Checkout
from hil.release.entry import Kept, Run, SubjectKey, subject_key
from hil.release.run_problems import LaterRuns, RunProblem, run_problems
from hil.release.staleness import Staleness
from hil.release.standing import Attempt, standing
from hil.runner.result import Entry
from hil.suite import Subject


@dataclass(frozen=True)
class Release:
    label: str
    runs: tuple[Run, ...]  # The runs that later ones have not replaced, oldest first.
    kept: tuple[Kept, ...]
    staleness: Staleness
    run_problems: tuple[RunProblem, ...] = ()
    # Failures that were followed by a change and then a pass, but only on another board.
    mended_elsewhere: tuple[Kept, ...] = ()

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
    def checkout(self) -> Checkout:
        return self.staleness.checkout

    @property
    def root(self) -> Path:
        return self.checkout.root

    def unanswered(self, asked: Iterable[Subject]) -> list[Subject]:
        answered = {subject_key(entry.result.subject) for entry in self.entries}
        return [subject for subject in dict.fromkeys(asked) if subject_key(subject) not in answered]

    def unanswered_by_board(self) -> list[tuple[Subject, str]]:
        answered = {(subject_key(entry.result.subject), entry.pinned_to or entry.board) for entry in self.entries}
        asked = dict.fromkeys(pair for run in self.runs for pair in _plan_by_board(run))
        return [(subject, board) for subject, board in asked if (subject_key(subject), board) not in answered]


def merge(runs: Sequence[Run]) -> Release:
    """Keep one verdict for each item and board. `runs` are oldest first."""
    labels = sorted({run.header.label for run in runs})
    if len(labels) > 1:
        raise UsageError(
            f"these runs have different labels ({', '.join(labels)}) and are not one release. "
            "Choose one with --label, or set two side by side with `hil compare`."
        )
    staleness = Staleness(Checkout(_project_root(runs)), runs)
    later, current, problems = LaterRuns(staleness), [], {}
    for run in reversed(runs):
        problems[run.header.id] = list(run_problems(run, later))
        current.append(_without_dropped_tests(run, later))
        later.add(current[-1])
    kept, mended_elsewhere = _standing_results(current[::-1], staleness)
    counted = _unreplaced_runs(
        current, {run.header.id for run, _ in kept} | {name for name in problems if problems[name]}
    )
    open_problems = tuple(problem for run in counted for problem in problems[run.header.id])
    return Release(labels[0], counted, kept, staleness, open_problems, mended_elsewhere)


def _project_root(runs: Sequence[Run]) -> Path:
    """Return the current folder, unless the suites are only found in a folder that pytest ran in."""
    subjects = (one for run in runs for one in (*run.header.plan, *(entry.result.subject for entry in run.entries)))
    suites = {subject.suite for subject in subjects}
    candidates = (Path.cwd(), *(Path(run.header.root) for run in reversed(runs) if run.header.root))
    return next((root for root in candidates if any((root / suite).is_file() for suite in suites)), Path.cwd())


def _without_dropped_tests(run: Run, later: LaterRuns) -> Run:
    """Return the run without the tests that the project has since dropped, and without its retired boards."""
    if not later.exist:
        return run
    header, checkout = run.header, later.staleness.checkout
    dropped = {subject_key(subject) for subject in header.plan if later.have_dropped(run, subject)}
    items = {entry.item for entry in run.entries if subject_key(entry.result.subject) in dropped}

    def still_asked(subjects: Iterable[Subject]) -> tuple[Subject, ...]:
        return tuple(subject for subject in subjects if subject_key(subject) not in dropped)

    boards = (board for board in header.plan_by_board if not checkout.has_retired(header.inventory, board))
    header = replace(
        header,
        plan=still_asked(header.plan),
        plan_by_board={board: still_asked(header.plan_by_board[board]) for board in boards},
        skipped=tuple(pair for pair in header.skipped if not later.collected_again(pair[0].suite)),
        unmarked=tuple(subject for subject in header.unmarked if not later.collected_again(subject.suite)),
    )
    retired = run.header.plan_by_board.keys() - header.plan_by_board.keys()
    entries = (entry for entry in run.entries if entry.item not in items and entry.pinned_to not in retired)
    return replace(run, header=header, entries=tuple(entries))


def _standing_results(runs: Sequence[Run], staleness: Staleness) -> tuple[tuple[Kept, ...], tuple[Kept, ...]]:
    """Return the values of `Release.kept` and `Release.mended_elsewhere`."""
    attempts: dict[SubjectKey, list[Attempt]] = defaultdict(list)
    on_each: dict[SubjectKey, set[str]] = defaultdict(set)
    for run in runs:
        by_item = defaultdict(list)
        for entry in run.entries:
            by_item[entry.item].append(entry)
        for first, *others in by_item.values():
            attempts[subject_key(first.result.subject)].append(Attempt(run, (first, *others)))
        pinned = ((entry.result.subject, entry.pinned_to) for entry in run.entries if entry.pinned_to)
        for subject, board in (*_plan_by_board(run), *pinned):
            on_each[subject_key(subject)].add(board)
    found = [standing(tries, on_each[asked], staleness) for asked, tries in attempts.items()]
    return tuple(kept for each in found for kept in each.kept), tuple(
        k for each in found for k in each.mended_elsewhere
    )


def _unreplaced_runs(newest_first: Sequence[Run], must_keep: set[str]) -> tuple[Run, ...]:
    """Drop each run that later runs have replaced in full. The latest run and those in `must_keep` always stay."""
    counted: list[Run] = []
    covered: set[object] = set()
    for run in newest_first:
        header = run.header
        own = {*header.plan, *_plan_by_board(run), *header.collected, *header.skipped, *header.unmarked}
        if not counted or header.id in must_keep or not own <= covered:
            counted.append(run)
            covered |= own
    return tuple(reversed(counted))


def _plan_by_board(run: Run) -> Iterator[tuple[Subject, str]]:
    """Yield each subject that --hil-each-board asked of a board, with that board. No other board can stand in."""
    return ((subject, board) for board, subjects in run.header.plan_by_board.items() for subject in subjects)
