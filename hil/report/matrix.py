"""Models by board, and each board's totals."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from hil.release.describe import boards_of
from hil.release.merge import Release
from hil.report.rows import CaseRow
from hil.runner.result import State
from hil.runner.snapshots import setup


@dataclass
class BoardTotals:
    name: str
    title: str
    soc: str
    states: Counter[State] = field(default_factory=Counter)
    answered: bool = False
    facts: dict[str, None] = field(default_factory=dict)  # every value seen, since it may have been reflashed

    @property
    def is_offline(self) -> bool:
        return bool(self.title and self.states["lab-fault"] and not self.answered)


@dataclass(frozen=True)
class MatrixColumn:
    soc: str
    boards: tuple[BoardTotals, ...]


@dataclass(frozen=True)
class ModelLine:
    suite: str  # only where two suites have a case of this name
    case: str
    cells: tuple[list[CaseRow], ...]  # one for each column


def board_totals(release: Release, rows: Sequence[CaseRow]) -> list[BoardTotals]:
    """A check that no board answered counts for each board that was asked."""
    boards: dict[str, BoardTotals] = {}
    for result in (entry.result for entry in release.entries):
        for name, title in boards_of(result).items():
            totals = boards.setdefault(name, BoardTotals(name, title, result.subject.soc))
            if board := result.board:
                totals.title, totals.answered = totals.title if totals.answered else title, True
                seen = {"machine": board.fingerprint.machine, **setup(board, result.evidence)}
                totals.facts.update({f"{what} {value}": None for what, value in seen.items() if value})
    for row in rows:
        soc = row.checks[0].subject.soc
        for name in row.board_names or (f" {soc}",):
            totals = boards.setdefault(name, BoardTotals(name, row.board, soc))
            totals.states.update(check.state for check in row.checks)
    return sorted(boards.values(), key=lambda totals: (totals.soc, not totals.title, totals.name))


def _columns(rows: Sequence[CaseRow], boards: Sequence[BoardTotals], each_board: bool) -> list[MatrixColumn]:
    """Sibling boards that shared the cases share a column, or most of the matrix would be empty."""
    names_by_soc: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        names_by_soc[row.checks[0].subject.soc].update(row.board_names)
    named, columns = {board.name: board for board in boards}, []
    for soc, names in sorted(names_by_soc.items()):
        siblings = tuple(named[name] for name in sorted(names))
        shares = [(board,) for board in siblings] if each_board and siblings else [siblings]
        columns += [MatrixColumn(soc, share) for share in shares]
    return columns


def matrix(
    rows: Sequence[CaseRow], boards: Sequence[BoardTotals], each_board: bool
) -> tuple[list[MatrixColumn], list[ModelLine]]:
    columns = _columns(rows, boards, each_board)
    cells: dict[tuple[str, str], tuple[list[CaseRow], ...]] = defaultdict(lambda: tuple([] for _ in columns))
    for row in rows:
        for column, cell in zip(columns, cells[row.suite, row.case], strict=True):
            asked = not row.board_names or any(board.name in row.board_names for board in column.boards)
            if asked and column.soc == row.checks[0].subject.soc:
                cell.append(row)
    suites = Counter(case for _, case in cells)
    return columns, [ModelLine(suite if suites[case] > 1 else "", case, line) for (suite, case), line in cells.items()]
