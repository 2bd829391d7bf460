"""One row for each case and board: what the terminal, the release page and the Markdown summary all show."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from hil.checks import Change, Verdict
from hil.checks.registry import check_named
from hil.release.entry import WORDS, WORST_FIRST, Hardware, board_title, hardware
from hil.runner.result import Entry, State
from hil.runner.snapshots import has_baseline
from hil.suite import Subject
from hil.text import milliseconds

_USUAL_HEADINGS = ("share", "latency", "parity")
_MOST_IN_A_CELL = 3


@dataclass(frozen=True)
class Digest:
    """The little of an entry that a row needs, small enough to send from a worker with each report."""

    subject: Subject
    state: State
    board: str = ""  # as shown
    hardware: Hardware | None = None
    cause: str = ""
    cell: str = ""
    invoke_ms: float | None = None
    change: Change | None = None
    has_baseline: bool = False  # its check is one that baselines hold


def digest(entry: Entry) -> Digest:
    result = entry.result
    verdict, evidence = result.verdict, result.evidence
    return Digest(
        result.subject,
        entry.state,
        board_title(result.board),
        hardware(result.board),
        verdict.causes[0].code if verdict.causes else "",
        _declared_cell(verdict)
        if result.subject.check == "measure"
        else check_named(result.subject.check).cell(verdict.figures),
        statistics.median(evidence.invoke_ms) if evidence and evidence.invoke_ms else None,
        entry.change,
        has_baseline(result),
    )


def _declared_cell(verdict: Verdict) -> str:
    """For the figures of `board.measure`, which have no check to describe them."""
    texts = [f"{name} {figure.text(verdict.figures[name])}" for name, figure in verdict.declared.items()]
    return ", ".join(texts[:_MOST_IN_A_CELL]) + ", ..." * (len(texts) > _MOST_IN_A_CELL)


@dataclass(frozen=True)
class Row:
    suite: str
    case: str
    target: str
    board: str
    checks: tuple[Digest, ...]

    @property
    def state(self) -> State:
        return min((check.state for check in self.checks), key=WORST_FIRST.index)

    @property
    def cells(self) -> dict[str, str]:
        """By heading. A `~` marks a time taken in passing, with no warm-up, for want of a latency check."""
        cells = dict.fromkeys(_USUAL_HEADINGS, "")
        for check in self.checks:
            if check.cell:
                heading = check_named(check.subject.check).heading or check.subject.check
                cells[heading] = cells.get(heading) or check.cell
        rough = (f"~{milliseconds(check.invoke_ms)}" for check in self.checks if check.invoke_ms is not None)
        return cells | {"latency": cells["latency"] or next(rough, "")}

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
        return [check.change for check in self.checks if check.change and check.change.trend != "same"]

    @property
    def has_baseline(self) -> bool:
        return any(check.change for check in self.checks)

    @property
    def unchanged(self) -> str:
        """What to say of a row with a baseline and no changes. Another machine's latency, for one, is not compared."""
        left = [check.subject.check for check in self.checks if check.has_baseline and not check.change]
        return "same as the baseline" + (f"; {', '.join(left)} not compared" if left else "")


def headings(rows: Iterable[Row]) -> list[str]:
    return list(dict.fromkeys([*_USUAL_HEADINGS, *(heading for row in rows for heading in row.cells)]))


def rows(digests: Iterable[Digest]) -> list[Row]:
    grouped = defaultdict(list)
    for check in digests:
        grouped[check.subject.suite, check.subject.case, check.subject.target, check.board].append(check)
    return [Row(*key, tuple(grouped[key])) for key in sorted(grouped)]


def tally(states: Iterable[State]) -> str:
    """Such as "2 fail, 10 pass"."""
    counts = Counter(states)
    return ", ".join(f"{counts[state]} {WORDS[state]}" for state in WORST_FIRST if counts[state])
