"""The release page: one HTML file that loads nothing, and reads the same without its script."""

import base64
import hashlib
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from hil.atomic import write_atomically
from hil.diagnosis.cause import explanation_of
from hil.release.describe import boards_of, class_tables
from hil.release.entry import WORDS, WORST_FIRST
from hil.release.gate import Blocker, Gate, Note
from hil.release.merge import Release
from hil.report.cards import FILE_NAME, FOLDER, Cards
from hil.report.figures import measured
from hil.report.matrix import board_totals, matrix
from hil.report.overview import (
    CauseGroup,
    Problem,
    about_simulation,
    by_case,
    changed_quietly,
    groups,
    never_ran,
    not_compared,
    release_rows,
)
from hil.report.rows import CaseRow, tally
from hil.runner.result import Entry
from hil.text import count, printable

_MOST_UNFOLDED = 20  # A section with more lines than this starts folded.


def write_page(
    path: Path, release: Release, gate: Gate, history: Iterable[Release], after_the_fact: bool, dashboard: str = ""
) -> None:
    """`dashboard` is the name of Allure's file beside the page, if there is one."""
    cards = Cards(after_the_fact)
    write_atomically(path, _render(release, gate, history, after_the_fact, cards, dashboard).encode())
    for name, content in cards.files.items():
        write_atomically(path.parent / name, content)
    for file in (path.parent / FOLDER).glob("*"):
        if FILE_NAME.fullmatch(file.name) and f"{FOLDER}/{file.name}" not in cards.files:  # an earlier page's
            file.unlink()


def _render(
    release: Release, gate: Gate, history: Iterable[Release], after_the_fact: bool, cards: Cards, dashboard: str
) -> str:
    rows = release_rows(release, gate)
    wrong, known = groups(release, ("fail", "lab-fault", "inconclusive")), groups(release, ("known-failure",))
    boards = board_totals(release, rows)
    columns, lines = matrix(rows, boards, each_board=any(run.header.each_board for run in release.runs))
    checks = list(dict.fromkeys(check.subject.check for row in rows for check in row.checks))
    script = files("hil.report").joinpath("templates/release.js").read_text("utf-8")
    earlier_labels = (entry.earlier.label for entry in release.entries if entry.earlier)
    return (
        environment()
        .get_template("release.html")
        .render(
            release=release,
            gate=gate,
            tally=tally(check.state for row in rows for check in row.checks),
            baselines=sorted({*release.baselines, *earlier_labels}),
            after_the_fact=after_the_fact,
            wrong=wrong,
            known=known,
            card_of=cards.card,
            links=_Links([*wrong, *known], rows, release.entries),
            never_ran=never_ran(rows),
            changed=changed_quietly(rows),
            skipped=[Note(subject.name, "", reason) for subject, reason in gate.waived],
            not_compared=not_compared(release, gate),
            simulation=about_simulation(release, gate),
            dashboard=dashboard,
            by_class=[(entry, table) for entry in _worst_first(release) for table in class_tables(entry)],
            retried=_retried(release),
            boards=boards,
            offline={board.name for board in boards if board.is_offline},
            states=[state for state in WORST_FIRST if any(board.states[state] for board in boards)],
            columns=columns,
            lines=lines,
            checks=checks,
            measured=measured(release, history),
            tags=_Tags([board.name for board in boards], checks),
            most_unfolded=_MOST_UNFOLDED,
            script=Markup(script),
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )


class _Links:
    """The ids that lead from a row of the matrix to its worst problem and back, and to a table by class."""

    def __init__(self, found: Sequence[CauseGroup], rows: Sequence[CaseRow], entries: Sequence[Entry]) -> None:
        problems = [problem for group in found for problem in group.problems]
        self._cards = {id(problem): f"problem-{number}" for number, problem in enumerate(problems)}
        self._rows = {(row.suite, row.case, row.target, row.board): f"row-{number}" for number, row in enumerate(rows)}
        self._card_by_row: dict[str, str] = {}
        self._rows_by_card: dict[str, dict[str, None]] = defaultdict(dict)
        self._classes = {id(entry): f"classes-{number}" for number, entry in enumerate(entries)}
        for problem in problems:
            for result in (entry.result for entry in problem.entries):
                subject, card = result.subject, self.card(problem)
                row = self._rows[subject.suite, subject.case, subject.target, ", ".join(boards_of(result).values())]
                self._card_by_row.setdefault(row, card)
                self._rows_by_card[card][row] = None

    def card(self, problem: Problem) -> str:
        return self._cards[id(problem)]

    def row(self, row: CaseRow) -> str:
        return self._rows[row.suite, row.case, row.target, row.board]

    def card_of(self, row: CaseRow) -> str | None:
        return self._card_by_row.get(self.row(row))

    def rows_of(self, problem: Problem) -> list[str]:
        return list(self._rows_by_card[self.card(problem)])

    def classes(self, entry: Entry) -> str:
        return self._classes[id(entry)]


class _Tags:
    """The words by which the page's script filters. Names are numbered, since they may hold any character."""

    def __init__(self, boards: Sequence[str], checks: Sequence[str]) -> None:
        self.board = {name: f"b{number}" for number, name in enumerate(boards)}
        self.check = {name: f"c{number}" for number, name in enumerate(checks)}

    def of(self, boards: Iterable[str], checks: Iterable[Any]) -> str:
        """`checks` are digests or entries. Each has its own flags, so that filters can find "parity failed"."""
        words = [self.board[name] for name in boards]
        for check in checks:
            subject = getattr(check, "result", check).subject
            changed = check.worked_before or (check.change and check.change.trend != "same")
            changed = changed or getattr(check, "slowdown", "")
            flags = "f" * (check.state != "pass") + "c" * bool(changed)
            words.append(f"{self.check[subject.check]}:{flags}")
        return " ".join(dict.fromkeys(words))


def _worst_first(release: Release) -> list[Entry]:
    return sorted(release.entries, key=lambda entry: (WORST_FIRST.index(entry.state), entry.result.subject.name))


def _retried(release: Release) -> list[Note]:
    answered = (entry.result for entry in release.entries if entry.state != "lab-fault")
    return [Note(result.subject.name, "", fault) for result in answered for fault in dict.fromkeys(result.lab_faults)]


def environment() -> Environment:
    made = Environment(
        loader=PackageLoader("hil.report"),
        autoescape=True,
        finalize=_shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.filters.update(when=_when, code=_code, prose=_prose, css=_css, by_message=_by_message, by_case=by_case)
    made.globals.update(words=WORDS, count=count, explanation_of=explanation_of, boards_of=boards_of)
    return made


def _shown(value: Any) -> Any:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _when(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(moment))


def _code(text: str) -> Markup:
    """What a message puts in backticks is shown as code."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(printable(text)))))


def _prose(text: str) -> Markup:
    return _code(text.replace(" -> ", " → "))


def _css(text: str) -> Markup:
    """Escapes text for the inside of a CSS string."""
    return Markup("".join(char if char.isalnum() else f"\\{ord(char):06x} " for char in printable(text)[:100]))


def _by_message(notes: Iterable[Note | Blocker]) -> Mapping[str, list[Note | Blocker]]:
    found = defaultdict(list)
    for note in notes:
        found[note.message].append(note)
    return found
