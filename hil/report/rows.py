"""One row for each case and board: what the terminal, the release page and the Markdown summary all show."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from hil.checks import Change, Verdict
from hil.checks.baseline import UNIT_OF
from hil.checks.registry import BASE_JOB_CHECKS, check_named
from hil.release.describe import MOST_IN_A_CELL, ROUGH_TIME, boards_of, figure_cell
from hil.release.entry import WORDS, WORST_FIRST, Hardware, hardware
from hil.runner.result import Earlier, Entry, State
from hil.runner.snapshots import gross_slowdown, has_baseline, invoke_ms
from hil.suite import Subject
from hil.text import milliseconds


@dataclass(frozen=True)
class CellLine:
    """One figure in a cell of the matrix, beside the earlier one."""

    heading: str
    value: str
    earlier: str = ""
    trend: str = ""  # a Trend, "not compared", or empty for a check that has no baseline


@dataclass(frozen=True)
class CheckDigest:
    """The part of an entry that a row needs. It is small, since an xdist worker sends one with each report."""

    subject: Subject
    state: State
    board: str = ""  # as shown
    board_names: tuple[str, ...] = ()  # the one that answered, or else those that were asked
    hardware: Hardware | None = None
    cause: str = ""
    cell: str = ""
    lines: tuple[CellLine, ...] = ()
    invoke_ms: float | None = None
    earlier_invoke_ms: float | None = None
    change: Change | None = None
    worked_before: bool = False
    slowdown: str = ""  # describes a gross slowdown that no check has judged
    not_compared: str = ""  # why its baseline could not be used; empty if it has none
    untested: str = ""  # the signatures that its pass does not cover
    failed_signature: str = ""

    @property
    def heading(self) -> str:
        return _heading(self.subject)


def digest(entry: Entry) -> CheckDigest:
    result, earlier = entry.result, entry.earlier
    boards = boards_of(result)
    return CheckDigest(
        result.subject,
        entry.state,
        ", ".join(boards.values()),
        tuple(boards),
        hardware(result.board),
        result.verdict.causes[0].code if result.verdict.causes else "",
        figure_cell(result, result.verdict.figures),
        tuple(_cell_lines(entry)),
        invoke_ms(result),
        earlier.invoke_ms if earlier else None,
        entry.change,
        entry.worked_before,
        gross_slowdown(entry),
        entry.not_compared if earlier else "",
        ", ".join(f"'{key}'" for key in result.untested_signatures) if entry.state == "pass" else "",
        result.failed_signature,
    )


def _heading(subject: Subject) -> str:
    return check_named(subject.check).heading or subject.check


def _cell_lines(entry: Entry) -> Iterator[CellLine]:
    result, earlier = entry.result, entry.earlier or Earlier("", {})
    check, heading, figures = check_named(result.subject.check), _heading(result.subject), result.verdict.figures
    trend = entry.change.trend if entry.change else "not compared" if has_baseline(result) else ""
    if cell := check.cell(figures):
        yield CellLine(heading, cell, check.earlier_cell(figures, earlier.figures) if earlier.figures else "", trend)
    elif own := [name for name in result.verdict.declared if name in figures]:
        yield from (_own_figure(result.verdict, name, earlier, trend) for name in own[:MOST_IN_A_CELL])
        if len(own) > MOST_IN_A_CELL:
            yield CellLine(heading, f"and {len(own) - MOST_IN_A_CELL} more")
    elif earlier.figures and (was := check.cell(earlier.figures)):
        yield CellLine(heading, "none", was, trend)
    elif entry.state == "pass" and result.subject.check not in BASE_JOB_CHECKS:
        yield CellLine(heading, "pass", "", trend)


def _own_figure(verdict: Verdict, name: str, earlier: Earlier, trend: str) -> CellLine:
    """A Python test names its own figures, and may have changed a unit since the baseline."""
    figure = verdict.declared[name]
    then = replace(figure, unit=earlier.basis.get(UNIT_OF + name, figure.unit))
    was = then.text(earlier.figures[name]) if name in earlier.figures else ""
    return CellLine(name, figure.text(verdict.figures[name]), was, trend)


@dataclass(frozen=True)
class CaseRow:
    suite: str
    case: str
    target: str
    board: str
    checks: tuple[CheckDigest, ...]

    @property
    def state(self) -> State:
        return min((check.state for check in self.checks), key=WORST_FIRST.index)

    @property
    def board_names(self) -> tuple[str, ...]:
        return self.checks[0].board_names

    @property
    def cells(self) -> dict[str, str]:
        """By heading. Without a latency check, the time is a rough one with no warm-up, and is marked `~`."""
        cells = {ROUGH_TIME: ""}
        for check in self.checks:
            if check.cell:
                cells[check.heading] = cells.get(check.heading) or check.cell
        return cells | {ROUGH_TIME: cells[ROUGH_TIME] or _rough(check.invoke_ms for check in self.checks)}

    @property
    def lines(self) -> Iterator[CellLine]:
        yield from (line for check in self.checks for line in check.lines)
        if self._timed_in_passing:
            now = _rough(check.invoke_ms for check in self.checks)
            trend = self._timed_slowdown.trend if self._timed_slowdown else "not compared"
            yield CellLine(ROUGH_TIME, now, _rough(check.earlier_invoke_ms for check in self.checks), trend)

    @property
    def problems(self) -> str:
        """Such as "delegation, parity: delegate-rollback"."""
        checks = defaultdict(list)
        for check in self.checks:
            if check.state != "pass":
                why = check.cause if check.state == "fail" and check.cause else WORDS[check.state]
                checks[why].append(check.subject.check)
        return "; ".join(f"{', '.join(dict.fromkeys(names))}: {why}" for why, names in checks.items())

    @property
    def changes(self) -> list[Change]:
        return list(dict.fromkeys(c.change for c in self.checks if c.change and c.change.trend != "same"))

    @property
    def slowdown(self) -> str:
        """A case that has a latency check is described by that check, and not by its rough time."""
        counted = (c for c in self.checks if self._timed_in_passing or check_named(c.subject.check).timed)
        return next((check.slowdown for check in counted if check.slowdown and not self._timed_slowdown), "")

    @property
    def comparison(self) -> str:
        """What changed, what was compared and is the same, and what was not compared."""
        same = [check.subject.check for check in self.checks if check.change and check.change.trend == "same"]
        why = {line.heading: f" because {c.not_compared}" for c in self.checks if c.not_compared for line in c.lines}
        left = [
            each.heading + (f" ({each.value}, was {each.earlier})" if each.earlier else "") + why.get(each.heading, "")
            for each in self.lines
            if each.trend == "not compared"
        ]
        parts = [*(change.text for change in self.changes), self.slowdown]
        parts += [f"{title}: {', '.join(names)}" for title, names in (("same", same), ("not compared", left)) if names]
        return "; ".join(filter(None, parts))

    @property
    def got_worse(self) -> bool:
        return bool(self.slowdown) or any(change.trend != "improved" for change in self.changes)

    @property
    def severity(self) -> tuple[int, ...]:
        """A key that sorts the worst row first."""
        broke = any(change.broke for change in self.changes)
        worked_before = any(check.worked_before for check in self.checks)
        return WORST_FIRST.index(self.state), not broke, not worked_before, not self.got_worse

    @property
    def _timed_slowdown(self) -> Change | None:
        """The result of timing a slow-looking case properly. It is one of `changes`, so `slowdown` leaves it out."""
        return next((change for change in self.changes if change.retimed), None)

    @property
    def _timed_in_passing(self) -> bool:
        measured = any(check.cell and check_named(check.subject.check).times_invokes for check in self.checks)
        return not measured and any(check.invoke_ms is not None for check in self.checks)


def _rough(times_ms: Iterable[float | None]) -> str:
    return next((f"~{milliseconds(time_ms)}" for time_ms in times_ms if time_ms is not None), "")


def headings(rows: Sequence[CaseRow]) -> list[str]:
    """The columns that have a figure: placement first, then time, then the checks of outputs, then the rest."""
    places = {ROUGH_TIME: 1}
    for check in (check for row in rows for check in row.checks):
        kind = check_named(check.subject.check)
        places.setdefault(check.heading, 0 if kind.keeps_placement else 2 if kind.compares_outputs else 3)
    filled = dict.fromkeys(heading for row in rows for heading, cell in row.cells.items() if cell)
    return sorted(filled, key=places.__getitem__)


def rows(digests: Iterable[CheckDigest]) -> list[CaseRow]:
    grouped = defaultdict(list)
    for check in digests:
        grouped[check.subject.suite, check.subject.case, check.subject.target, check.board].append(check)
    return [CaseRow(*key, tuple(grouped[key])) for key in sorted(grouped)]


def tally(states: Iterable[State]) -> str:
    """Such as "2 fail, 10 pass"."""
    counts = Counter(states)
    return ", ".join(f"{counts[state]} {WORDS[state]}" for state in WORST_FIRST if counts[state])
