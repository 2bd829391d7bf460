"""The release page: one HTML file with no script, which loads nothing."""

import base64
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from hil.release.describe import logs
from hil.release.entry import WORDS, board_title
from hil.release.gate import Gate
from hil.release.merge import Release
from hil.release.runs import restored
from hil.report.overview import Problem, problems, release_rows
from hil.report.pictures import pictures
from hil.report.rows import Row, tally
from hil.runner.snapshots import setup
from hil.text import printable

_MOST_ILLUSTRATED = 40
_MOST_BEFORE_THE_MATRIX = 8
_LOG_TAIL = 4000


@dataclass
class _Column:
    soc: str
    boards: set[str] = field(default_factory=set)


def render_page(release: Release, gate: Gate) -> str:
    found = problems(release, ("fail", "lab-fault", "inconclusive"))
    rows = release_rows(release, gate)
    columns, matrix = _matrix(rows, each_board=any(run.header.each_board for run in release.runs))
    environment = Environment(
        loader=PackageLoader("hil.report"),
        autoescape=True,
        finalize=_shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["when"] = lambda moment: time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(moment))
    return environment.get_template("release.html").render(
        release=release,
        gate=gate,
        tally=tally(check.state for row in rows for check in row.checks),
        baselines=release.baselines,
        problems=[(problem, _pictures(problem) if i < _MOST_ILLUSTRATED else []) for i, problem in enumerate(found)],
        unfolded=_MOST_BEFORE_THE_MATRIX,
        known=problems(release, ("known-failure",)),
        anchors={_row_key(problem): i for i, problem in reversed(list(enumerate(found)))},
        columns=columns,
        matrix=matrix,
        ambiguous={case for case, suites in Counter(case for _, case in matrix).items() if suites > 1},
        boards=_boards(release),
        log_tails=lambda entry: {title: text[-_LOG_TAIL:] for title, text in logs(entry).items()},
        words=WORDS,
    )


def _shown(value: Any) -> Any:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _matrix(
    rows: list[Row], each_board: bool
) -> tuple[dict[tuple[str, str], _Column], dict[tuple[str, str], dict[tuple[str, str], list[Row]]]]:
    """Sibling boards that shared the cases share a column, or most of the matrix would be empty."""
    columns: dict[tuple[str, str], _Column] = {}
    matrix: dict[tuple[str, str], dict[tuple[str, str], list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        soc = row.checks[0].subject.soc
        key = soc, row.board if each_board else ""
        columns.setdefault(key, _Column(soc)).boards.update(row.board for check in row.checks if check.hardware)
        matrix[row.suite, row.case][key].append(row)
    return dict(sorted(columns.items())), matrix


def _row_key(problem: Problem) -> tuple[str, ...]:
    subject = problem.entry.result.subject
    return subject.suite, subject.case, subject.target, problem.board


def _pictures(problem: Problem) -> list[tuple[str, str]]:
    """As images, in which a browser runs no script whatever they hold."""
    drawn = pictures(restored(problem.run, problem.entry))
    return [(p.title, f"data:image/svg+xml;base64,{base64.b64encode(p.svg.encode()).decode()}") for p in drawn]


def _boards(release: Release) -> dict[str, list[str]]:
    """Every value seen, since a board may have been reflashed between two of the merged runs."""
    facts: dict[str, dict[str, None]] = defaultdict(dict)
    for result in (entry.result for entry in release.entries):
        if board := result.board:
            seen = {"SoC": board.soc, "machine": board.fingerprint.machine, **setup(board, result.evidence)}
            facts[board_title(board)].update({f"{name} {value}": None for name, value in seen.items() if value})
    return {name: list(facts[name]) for name in sorted(facts)}
