"""How the results of two releases differ, and how their software and models do."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from hil.checks import Change, NotCompared
from hil.checks.baseline import Trend
from hil.checks.registry import check_named
from hil.errors import UsageError
from hil.release.describe import ROUGH_TIME, figure_cell
from hil.release.entry import WORDS, board_title, hardware
from hil.release.merge import Release
from hil.runner.result import Earlier, Entry, State
from hil.runner.snapshots import compared, gross_slowdown, has_baseline, invoke_ms, setup_changes, snapshot
from hil.suite import Subject
from hil.text import did_you_mean, milliseconds

EntryPair = tuple[Entry, Entry]


@dataclass(frozen=True)
class Difference:
    trend: Trend
    name: str
    board: str
    text: str
    setup: tuple[str, ...]  # How the software, model or environment differs between the two results.


@dataclass(frozen=True)
class UncomparedFigure:
    name: str
    board: str
    why: str
    figures: str  # the earlier and the later figure, if both exist


@dataclass(frozen=True)
class Comparison:
    compared: int  # The number of checks that have a verdict in both releases.
    differences: tuple[Difference, ...]
    setup: dict[str, list[str]]  # Changes of software under the board's name, and of a model under the case's.
    only_before: tuple[str, ...]
    only_after: tuple[str, ...]
    checks: dict[str, int]  # The number of compared results, by the name of the check.
    not_compared: tuple[UncomparedFigure, ...]  # figures that no check could compare


def compare(before: Release, after: Release) -> Comparison:
    pairs = [(old, _held_to(old, new, before.label, with_summary=True)) for old, new in _pairs(before, after)]
    older = {id(new): old for old, new in pairs}
    differences = [found for old, new in pairs if (found := _difference(old, new))]
    unjudged = [
        UncomparedFigure(new.result.subject.name, board_title(new.result.board), new.not_compared, _both(old, new))
        for old, new in pairs
        if new.not_compared
    ]
    for rough, new in timed_in_passing(new for _, new in pairs):
        unjudged.append(rough)
        if slower := gross_slowdown(new):
            differences.append(Difference("inconclusive", rough.name, rough.board, slower, _setup(older[id(new)], new)))
    setup: dict[str, dict[str, None]] = defaultdict(dict)
    for old, new in pairs:
        for line in _setup(old, new):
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
        dict(Counter(new.result.subject.check for _, new in pairs)),
        tuple(unjudged),
    )


def on_board(release: Release, name: str) -> Release:
    """Narrow a release to the results of one board, so that two boards can be compared."""
    boards = {entry.pinned_to or entry.board for entry in release.entries}
    if name not in boards:
        raise UsageError(
            f"'{release.label}' has no result from a board '{name}'. {did_you_mean(name, filter(None, boards))} "
            "With --hil-each-board, pytest runs every check on every board that suits it."
        )
    kept = tuple((run, entry) for run, entry in release.kept if (entry.pinned_to or entry.board) == name)
    if not any(_answered(entry) for _, entry in kept):
        raise UsageError(f"{name} gave no answer in '{release.label}', only lab faults. `hil doctor` says why.")
    return replace(release, label=name, kept=kept)


def compare_boards(before: Release, after: Release) -> Comparison:
    if not {entry.result.subject for entry in before.entries} & {entry.result.subject for entry in after.entries}:
        raise UsageError(
            f"{before.label} and {after.label} have no check in common. "
            "Both must suit the same target, and pytest needs --hil-each-board."
        )
    return compare(before, after)


def against(before: Release, after: Release) -> Release:
    """`after` with each change measured from `before` instead of from its baseline. No verdict changes."""
    label = before.label if before.label != after.label else before.runs[-1].header.id
    # The page shows each verdict's summary and figures by themselves.
    held = {id(new): _held_to(old, new, label, with_summary=False) for old, new in _pairs(before, after)}

    def alone(entry: Entry) -> Entry:
        why = f"'{label}' has no answer to it" if _answered(entry) else "it gave no answer"
        return replace(entry, change=None, earlier=None, not_compared=why if has_baseline(entry.result) else "")

    return replace(after, kept=tuple((run, held.get(id(entry)) or alone(entry)) for run, entry in after.kept))


def _pairs(before: Release, after: Release) -> list[EntryPair]:
    """Pair each later result with the earlier one from the same board, or else from another board of the target."""
    earlier, pairs = defaultdict(list), []
    for entry in filter(_answered, before.entries):
        earlier[entry.result.subject, hardware(entry.result.board)].append(entry)
    for entry in filter(_answered, after.entries):
        if candidates := earlier.get((entry.result.subject, hardware(entry.result.board))):
            match = next((old for old in candidates if old.board == entry.board), candidates[0])
            if match.board == entry.board and len(candidates) > 1:
                candidates.remove(match)  # a Python test may make one check several times: pair them in order
            pairs.append((match, entry))
    if not pairs:
        raise UsageError(
            "the two runs have no result in common. Simulated and real results are never compared with each other."
        )
    return pairs


def _answered(entry: Entry) -> bool:
    return entry.state != "lab-fault"


def _held_to(old: Entry, new: Entry, label: str, with_summary: bool) -> Entry:
    before, verdict, why_not = snapshot(old), new.result.verdict, ""
    try:
        found = compared(check_named(new.result.subject.check), before, snapshot(new))
    except NotCompared as reason:
        found, why_not = None, str(reason)
    was, now = _own_state(old), _own_state(new)
    if was != now or now == "inconclusive":
        trend, text = _trend(was, now), f"{WORDS[was]} -> {WORDS[now]}"
        if found and found.trend == trend:
            text += f": {found.text}"
        elif with_summary:
            text += f": {verdict.summary}" + (f" ({both})" if (both := _both(old, new)) else "")
        job_failed = bool(new.result.evidence and new.result.evidence.status != "ok")
        lost_figures = has_baseline(old.result) and not verdict.figures
        broke = trend == "regressed" and (job_failed or lost_figures or bool(found and found.broke))
        found = Change(trend, text, broke=broke)
    return replace(
        new,
        change=found and replace(found, since=label),
        earlier=Earlier.of(label, before, passed=was == "pass"),
        not_compared=why_not if found is None and has_baseline(new.result) else "",
    )


def _difference(old: Entry, new: Entry) -> Difference | None:
    found = new.change
    if found is None and check_named(new.result.subject.check).timed and (slower := gross_slowdown(new)):
        found = Change("inconclusive", slower)
    if found is None or found.trend == "same":
        return None
    return Difference(found.trend, new.result.subject.name, board_title(new.result.board), found.text, _setup(old, new))


def timed_in_passing(entries: Iterable[Entry]) -> Iterator[tuple[UncomparedFigure, Entry]]:
    """Yield the earlier and later rough time of each case and board that has no latency check."""
    by_case = defaultdict(list)
    for entry in entries:
        by_case[replace(entry.result.subject, check=ROUGH_TIME), entry.board].append(entry)
    for (subject, _), checks in by_case.items():
        if any(check_named(entry.result.subject.check).times_invokes for entry in checks):
            continue
        for entry in checks:
            if entry.earlier and (old := entry.earlier.invoke_ms) and (new := invoke_ms(entry.result)):
                times = f"~{milliseconds(old)} -> ~{milliseconds(new)}"
                yield (
                    UncomparedFigure(subject.name, board_title(entry.result.board), f"no {ROUGH_TIME} check", times),
                    entry,
                )
                break


def _both(old: Entry, new: Entry) -> str:
    cells = [figure_cell(new.result, side.result.verdict.figures) for side in (old, new)]
    return " -> ".join(cells) if all(cells) else ""


def _setup(old: Entry, new: Entry) -> tuple[str, ...]:
    return (*setup_changes(snapshot(old), snapshot(new)), *_env_changes(old, new))


def _env_changes(old: Entry, new: Entry) -> Iterator[str]:
    """A job's `env` is the board's with the case's over it."""
    if old.result.job and new.result.job:
        before, after = old.result.job.env, new.result.job.env
        for name in sorted({*before, *after}):
            if before.get(name) != after.get(name):
                yield f"env {name}: {before.get(name, 'not set')} -> {after.get(name, 'not set')}"


def _own_state(entry: Entry) -> State:
    """The check's outcome without baselines and known failures, since neither is a change in the product."""
    return "pass" if entry.met_expectation else entry.result.verdict.outcome


def _trend(was: State, now: State) -> Trend:
    if now == "fail":
        return "regressed"
    return "improved" if (was, now) == ("fail", "pass") else "inconclusive"


def _unpaired(release: Release, paired: set[Subject]) -> tuple[str, ...]:
    subjects = (entry.result.subject for entry in release.entries)
    return tuple(sorted({subject.name for subject in subjects if subject not in paired}))
