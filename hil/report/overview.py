"""A release arranged for reading: its rows, and its problems by cause. The worst comes first."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from hil.release.compare import timed_in_passing
from hil.release.describe import ROUGH_TIME, boards_of
from hil.release.entry import WORST_FIRST, Run, hardware
from hil.release.gate import Gate
from hil.release.merge import Release
from hil.report.rows import CaseRow, CheckDigest, digest, rows
from hil.runner.result import Entry, State
from hil.suite import Subject
from hil.text import count


@dataclass(frozen=True)
class Problem:
    """The checks that went wrong in one way: those of a case whose job crashed, or all that a board's fault stopped."""

    run: Run
    entries: tuple[Entry, ...]

    @property
    def entry(self) -> Entry:
        """The gravest entry, whose verdict the card shows."""
        return max(self.entries, key=lambda entry: (bool(entry.change and entry.change.broke), entry.worked_before))

    @property
    def cases(self) -> list[str]:
        subjects = (entry.result.subject for entry in self.entries)
        return list(dict.fromkeys(f"{subject.case} on {subject.target}" for subject in subjects))

    @property
    def checks(self) -> list[str]:
        return list(dict.fromkeys(entry.result.subject.check for entry in self.entries))

    @property
    def title(self) -> str:
        if len(self.cases) > 1:
            return f"{count(len(self.entries), 'check')} of {count(len(self.cases), 'case')}"
        return f"{self.cases[0]}: {', '.join(self.checks)}"

    @property
    def boards(self) -> dict[str, str]:
        return boards_of(self.entry.result)

    @property
    def cause(self) -> str:
        causes = self.entry.result.verdict.causes
        return causes[0].code if causes else ""

    @property
    def broke(self) -> bool:
        return bool(self.entry.change and self.entry.change.broke)


@dataclass(frozen=True)
class CauseGroup:
    """The problems that have one cause."""

    state: State
    worked_before: bool
    cause: str
    problems: tuple[Problem, ...]

    @property
    def extent(self) -> str:
        """Such as "12 checks of 4 cases on 2 boards"."""
        entries = [entry for problem in self.problems for entry in problem.entries]
        cases = {(entry.result.subject.suite, entry.result.subject.case) for entry in entries}
        boards = {name: title for problem in self.problems for name, title in problem.boards.items()}
        where = next(iter(boards.values())) if len(boards) == 1 else count(len(boards), "board")
        return f"{count(len(entries), 'check')} of {count(len(cases), 'case')}" + (f" on {where}" if boards else "")


def groups(release: Release, states: Iterable[State]) -> list[CauseGroup]:
    by_cause = defaultdict(list)
    for problem in _problems(release, set(states)):
        by_cause[problem.entry.state, problem.entry.worked_before, problem.cause].append(problem)
    return sorted((CauseGroup(*key, tuple(found)) for key, found in by_cause.items()), key=_severity)


def _severity(group: CauseGroup) -> tuple[int, ...]:
    broke = any(problem.broke for problem in group.problems)
    only_worse = group.cause == "regression"  # It still meets the case's own limits.
    return WORST_FIRST.index(group.state), not broke, not group.worked_before, only_worse, -len(group.problems)


def _problems(release: Release, states: set[State]) -> list[Problem]:
    alike = defaultdict(list)
    for run, entry in release.kept:
        if entry.state in states:
            subject, boards = entry.result.subject, tuple(boards_of(entry.result))
            case = subject.suite, subject.case, subject.target, entry.result.verdict.summary
            by_board = entry.state == "lab-fault"
            alike[(subject.soc,) if by_board else case, boards, entry.state].append((run, entry))
    ordered = (alike[key] for key in sorted(alike))
    return [Problem(found[0][0], tuple(entry for _, entry in found)) for found in ordered]


def release_rows(release: Release, gate: Gate) -> list[CaseRow]:
    """A check that never ran joins the row of its case's other checks."""
    digests = [digest(entry) for entry in release.entries]
    titles = {d.board_names[0]: d.board for d in digests if len(d.board_names) == 1}
    beside = {(d.subject.suite, d.subject.case, d.subject.target): (d.board, d.board_names) for d in digests}
    pinned = release.unanswered_by_board()
    digests += [CheckDigest(subject, "missing", titles.get(name, name), (name,)) for subject, name in pinned]
    listed = {subject for subject, _ in pinned}
    digests += [
        CheckDigest(subject, "missing", *beside.get((subject.suite, subject.case, subject.target), ("", ())))
        for subject in gate.missing
        if subject not in listed
    ]
    return sorted(rows(digests), key=lambda row: row.severity)


def never_ran(found: Sequence[CaseRow]) -> list[tuple[CaseRow, list[str]]]:
    missing = ((row, [check.subject.check for check in row.checks if check.state == "missing"]) for row in found)
    return [(row, checks) for row, checks in missing if checks]


def changed_quietly(found: Sequence[CaseRow]) -> list[tuple[CaseRow, str, str]]:
    """The changes of the cases that did not fail, each with its trend. Those for the worse come first."""
    found = [row for row in found if row.state != "fail"]
    changes = [(row, "inconclusive", row.slowdown) for row in found if row.slowdown]
    changes += [
        (row, check.change.trend, f"{check.subject.check}: {check.change.text}")
        for row in found
        for check in row.checks
        if check.state == "pass" and check.change and check.change.trend != "same"
    ]
    return sorted(changes, key=lambda change: ("regressed", "inconclusive", "improved").index(change[1]))


class UncomparedCases(NamedTuple):
    checks: tuple[str, ...]
    targets: list[str]
    cases: tuple[str, ...]


def not_compared(release: Release, gate: Gate) -> dict[str, list[Subject]]:
    """The checks and rough times that were not compared with a baseline, grouped by the reason."""
    subjects = {entry.result.subject.name: entry.result.subject for entry in release.entries}
    found = defaultdict(list)
    for note in gate.not_compared:
        found[note.message].append(subjects[note.name])
    for time, entry in timed_in_passing(release.entries):
        found[time.why].append(replace(entry.result.subject, check=ROUGH_TIME))
    return found


def by_case(subjects: Iterable[Subject]) -> list[UncomparedCases]:
    """Names a case once for all its checks and targets where it can, since a list of tests would fill pages."""
    checks: dict[tuple[str, str], set[str]] = defaultdict(set)
    for subject in subjects:
        checks[subject.target, subject.case].add(subject.check)
    cases = defaultdict(list)
    for (target, case), names in sorted(checks.items()):
        cases[tuple(sorted(names)), target].append(case)
    targets = defaultdict(list)
    for (its_checks, target), its_cases in cases.items():
        targets[its_checks, tuple(its_cases)].append(target)
    return [UncomparedCases(key[0], found, key[1]) for key, found in targets.items()]


def about_simulation(release: Release, gate: Gate) -> str:
    """Explains the gate's count of simulated results, which leaves out those that it counts for another reason."""
    total = sum(hardware(entry.result.board) == "simulated" for entry in release.entries)
    counted = sum(blocker.reason == "simulated" for blocker in gate.blockers)
    if not total:
        return ""
    text = (
        f"{total} of {count(len(release.entries), 'result')} came from simulated boards, and only real hardware counts."
    )
    if counted in (0, total):
        return text
    return (
        f'{text} The gate counts {total - counted} of them by what went wrong, and the other {counted} as "simulated".'
    )
