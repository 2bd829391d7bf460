"""What changed between two releases, beside what changed under them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from hil.checks import Change, NotCompared
from hil.checks.baseline import Trend
from hil.checks.registry import check_named
from hil.errors import UsageError
from hil.release.entry import WORDS, board_title, hardware
from hil.release.merge import Release
from hil.runner.result import Entry, State
from hil.runner.snapshots import compared, setup_changes, snapshot
from hil.suite import Subject


@dataclass(frozen=True)
class Difference:
    trend: Trend
    name: str
    board: str
    text: str
    setup: tuple[str, ...]  # what else differs between the two results


@dataclass(frozen=True)
class Comparison:
    compared: int
    differences: tuple[Difference, ...]
    setup: dict[str, list[str]]  # by board, or by case for a model
    only_before: tuple[str, ...]
    only_after: tuple[str, ...]


def compare(before: Release, after: Release) -> Comparison:
    pairs = list(_pairs(before, after))
    if not pairs:
        raise UsageError(
            "the two runs have no result in common. Simulated and real results are never compared with each other."
        )
    differences = [found for old, new in pairs if (found := _difference(old, new))]
    setup: dict[str, dict[str, None]] = defaultdict(dict)
    for old, new in pairs:
        for line in setup_changes(snapshot(old), snapshot(new)):
            subject = new.result.subject
            where = f"{subject.case}-{subject.target}" if line.startswith("model:") else board_title(new.result.board)
            setup[where][line] = None
    paired = {new.result.subject for _, new in pairs}
    return Comparison(
        len(pairs),
        tuple(sorted(differences, key=lambda found: (found.trend != "regressed", found.name))),
        {where: list(lines) for where, lines in setup.items()},
        _unpaired(before, paired),
        _unpaired(after, paired),
    )


def _pairs(before: Release, after: Release) -> Iterator[tuple[Entry, Entry]]:
    """Each later result with the same board's earlier one, or else a sibling's."""
    earlier = defaultdict(list)
    for entry in filter(_answered, before.entries):
        earlier[entry.result.subject, hardware(entry.result.board)].append(entry)
    for entry in filter(_answered, after.entries):
        if candidates := earlier.get((entry.result.subject, hardware(entry.result.board))):
            match = next((old for old in candidates if old.board == entry.board), candidates[0])
            if match.board == entry.board and len(candidates) > 1:
                candidates.remove(match)  # a Python test may make one check several times: pair them in order
            yield match, entry


def _answered(entry: Entry) -> bool:
    return entry.state != "lab-fault"


def _difference(old: Entry, new: Entry) -> Difference | None:
    before, after = snapshot(old), snapshot(new)
    try:
        found = compared(check_named(new.result.subject.check), before, after)
    except NotCompared:
        found = None
    was, now = _own_state(old), _own_state(new)
    if was != now or now == "inconclusive":
        trend = _trend(was, now)
        why = found.text if found and found.trend == trend else new.result.verdict.summary
        found = Change(trend, f"{WORDS[was]} -> {WORDS[now]}: {why}")
    if found is None or found.trend == "same":
        return None
    name, board = new.result.subject.name, board_title(new.result.board)
    return Difference(found.trend, name, board, found.text, tuple(setup_changes(before, after)))


def _own_state(entry: Entry) -> State:
    """Leaves out what a baseline said, and whether a failure was known: neither is a change in the product."""
    return "pass" if entry.met_expectation else entry.result.verdict.outcome


def _trend(was: State, now: State) -> Trend:
    if now == "fail":
        return "regressed"
    return "improved" if (was, now) == ("fail", "pass") else "inconclusive"


def _unpaired(release: Release, paired: set[Subject]) -> tuple[str, ...]:
    subjects = (entry.result.subject for entry in release.entries)
    return tuple(sorted({subject.name for subject in subjects if subject not in paired}))
