"""One row for each case and board: what the terminal, the release page and the Markdown summary all show."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from hil.release.entry import WORDS, WORST_FIRST, Change, Entry, Hardware, State, board_title, hardware
from hil.runner.result import Subject
from hil.text import milliseconds, percent


@dataclass(frozen=True)
class Digest:
    """The little of an entry that a row needs, small enough to send from a worker with each report."""

    subject: Subject
    state: State
    board: str = ""  # as shown
    hardware: Hardware | None = None
    cause: str = ""
    figures: Mapping[str, float] = field(default_factory=dict)
    invoke_ms: float | None = None
    change: Change | None = None


def digest(entry: Entry) -> Digest:
    result = entry.result
    verdict, evidence = result.verdict, result.evidence
    return Digest(
        result.subject,
        entry.state,
        board_title(result.board),
        hardware(result.board),
        verdict.causes[0].code if verdict.causes else "",
        verdict.figures,
        statistics.median(evidence.invoke_ms) if evidence and evidence.invoke_ms else None,
        entry.change,
    )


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
    def share(self) -> str:
        share = self._figures("delegation").get("share")
        return "" if share is None else percent(share)

    @property
    def latency(self) -> str:
        """A `~` marks a time taken in passing, with no warm-up, for want of a latency check."""
        if (median := self._figures("latency").get("median_ms")) is not None:
            return milliseconds(median)
        rough = [check.invoke_ms for check in self.checks if check.invoke_ms is not None]
        return f"~{milliseconds(rough[0])}" if rough else ""

    @property
    def parity(self) -> str:
        figures = self._figures("parity")
        if "max_steps" in figures:
            return f"{figures['max_steps']:g} step{'' if figures['max_steps'] == 1 else 's'}"
        if "max_abs" in figures:
            return f"{figures['max_abs']:.2g} abs"
        load = figures.get("error_over_limit")
        return "" if load is None else "within limit" if load <= 1 else "over limit"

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
        kinds = ("delegation", "parity", "latency")
        left = [check.subject.check for check in self.checks if check.subject.check in kinds and not check.change]
        return "same as the baseline" + (f"; {', '.join(left)} not compared" if left else "")

    def _figures(self, name: str) -> Mapping[str, float]:
        return next((check.figures for check in self.checks if check.subject.check == name), {})


def rows(digests: Iterable[Digest]) -> list[Row]:
    grouped = defaultdict(list)
    for check in digests:
        grouped[check.subject.suite, check.subject.case, check.subject.target, check.board].append(check)
    return [Row(*key, tuple(grouped[key])) for key in sorted(grouped)]


def tally(states: Iterable[State]) -> str:
    """Such as "2 fail, 10 pass"."""
    counts = Counter(states)
    return ", ".join(f"{counts[state]} {WORDS[state]}" for state in WORST_FIRST if counts[state])
