"""A summary short enough for a comment on a pull request."""

import re
from collections.abc import Iterator

from hil.release.entry import WORDS
from hil.release.gate import Gate
from hil.release.merge import Release
from hil.report.overview import Problem, about_simulation, changed_quietly, groups, never_ran, release_rows
from hil.report.rows import CaseRow, headings, tally
from hil.runner.result import State
from hil.text import printable

# Six lists of this size fit in GitHub's 65,536 characters for a comment.
_MOST_FOR_A_LIST = 10_000
_LONGEST_TEXT = 400
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])")
# Escaping does not stop a forge from linking these, or from notifying whoever they name. A zero-width space does.
_LINKED = re.compile(r"[@#]|!(?=\d)|:(?=//|\w+:)|www(?=\.)", re.IGNORECASE)
_COMMAND = re.compile(r"(?<!\\)\\`([\w ./=-]+)\\`")  # as `plain` leaves it


def render_markdown(release: Release, gate: Gate) -> str:
    rows = release_rows(release, gate)
    lines = [f"## Release {plain(release.label)}: gate {'blocked' if gate.blockers else 'passed'}", ""]
    if release.simulated:
        lines += ["> **Simulated.** Results from boards marked simulated say nothing about real hardware.", ""]
    lines += [
        f"Gate: {gate.summary}. Checks: {tally(check.state for row in rows for check in row.checks) or 'none'}.",
        *filter(None, [about_simulation(release, gate)]),
        "",
    ]
    wrong = [f"- **{b.reason}** {plain(b.name)}: {prose(b.message)}" for b in gate.remarks if b.reason != "missing"]
    wrong += _problems(release, ("fail", "lab-fault", "inconclusive"))
    wrong += [f"- **not run** {_where(row)}: {plain(', '.join(checks))}" for row, checks in never_ran(rows)]
    changed = [f"- {_where(row)}: {plain(text)}" for row, _, text in changed_quietly(rows)]
    waived = [f"- {plain(subject.name)}: {plain(reason)}" for subject, reason in gate.waived]
    unverified = [f"- {plain(note.name)}: {prose(note.message)}" for note in gate.unverified]
    for title, items in (
        ("What went wrong", wrong),
        ("What the gate could not verify", unverified),
        ("Passed, but changed", changed),
        ("Known failures", _problems(release, ("known-failure",))),
        ("Skipped by the suites", waived),
    ):
        if items:
            lines += [f"### {title}", "", *_limited(items), ""]
    lines += ["<details><summary>Models by board</summary>", ""]
    figures, compared = headings(rows), any(entry.change or entry.earlier for entry in release.entries)
    titles = ["Model", "Target", "Board", "Verdict", *map(str.capitalize, figures), "Since the baseline"]
    lines += [f"| {' | '.join(titles)} |", "|---" * len(titles) + "|"]
    return "\n".join([*lines, *_limited([_row(row, figures, compared) for row in rows]), "", "</details>", ""])


def plain(text: str) -> str:
    """Text that stays text, on one line."""
    line = " ".join(printable(text).split())
    line = line if len(line) <= _LONGEST_TEXT else f"{line[:_LONGEST_TEXT]}…"
    return _LINKED.sub("\\g<0>\u200b", _MARKUP.sub(r"\\\g<0>", line))


def prose(text: str) -> str:
    """The same, but a command in backticks is shown as code."""
    return _COMMAND.sub(r"`\1`", plain(text))


def _problems(release: Release, states: tuple[State, ...]) -> list[str]:
    return [_problem(problem) for group in groups(release, states) for problem in group.problems]


def _where(row: CaseRow) -> str:
    return plain(f"{row.case} on {row.target}, {row.board}".removesuffix(", "))


def _problem(problem: Problem) -> str:
    result = problem.entry.result
    cause = f"`{result.verdict.causes[0].code}` " if result.verdict.causes else ""
    known = f" (known: {plain(result.known_failure)})" if result.known_failure else ""
    where = plain(", ".join([problem.title, *problem.boards.values()]))
    state = WORDS[problem.entry.state] + ", worked before" * problem.entry.worked_before
    return f"- **{state}** {where}: {cause}{prose(result.verdict.summary)}{known}"


def _row(row: CaseRow, figures: list[str], compared: bool) -> str:
    since = row.comparison if compared else ""
    cells = row.case, row.target, row.board, WORDS[row.state], *(row.cells.get(name, "") for name in figures), since
    return f"| {' | '.join(map(plain, cells))} |"


def _limited(lines: list[str]) -> Iterator[str]:
    room = _MOST_FOR_A_LIST
    for shown, line in enumerate(lines):
        room -= len(line) + 1
        if room < 0:
            yield f"\nAnd {len(lines) - shown} more on the release page."
            return
        yield line
