"""Works out the limits that `hil pin` writes for each target, from the results of a release."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from decimal import ROUND_CEILING, Context
from typing import Any

from hil.checks.delegation import CPU_NODES_OF, DelegateLimits
from hil.checks.placement import cpu_delegates
from hil.config.parser import has_a_variable
from hil.errors import UsageError
from hil.lab.inventory import load_inventory
from hil.protocol.placement import Placement
from hil.protocol.timing import is_disturbed
from hil.release.entry import WORDS, Kept, Run
from hil.release.merge import Release
from hil.runner.result import Entry
from hil.suite import Subject, Target
from hil.suite.schema import Settings

_MOST_SPREAD = 1.1  # A median this far above its interval's low end is too noisy to build a limit on.
# A latency limit is replaced only by one below this fraction of it, or each lucky run would eat into the headroom.
_WORTH_TIGHTENING = 0.9


@dataclass
class TargetPin:
    """The limits to write for one target, or in `refusal` the reason why it gets none."""

    subject: Subject
    at: tuple[str, ...] = ()  # The YAML keys that lead to the target in its suite.
    expect: dict[str, Any] = field(default_factory=dict)  # Only the limits that are new or tighter.
    comments: dict[str, str] = field(default_factory=dict)  # A YAML comment for some keys of `expect`.
    notes: list[str] = field(default_factory=list)
    refusal: str = ""

    @property
    def name(self) -> str:
        return f"{self.subject.case}-{self.subject.target}"


class _NotPinnable(Exception):
    """The results do not support limits for a target. The message says why."""


def pins_of(release: Release, headroom_percent: float) -> Iterator[TargetPin]:
    by_target: dict[tuple[str, str, str], list[Kept]] = defaultdict(list)
    for run, entry in release.kept:
        if not (subject := entry.result.subject).is_python:
            by_target[subject.suite, subject.case, subject.target].append((run, entry))
    for kept in by_target.values():
        subject = kept[0][1].result.subject
        try:
            yield _pin(release, subject, kept, headroom_percent)
        except (_NotPinnable, UsageError) as error:
            yield TargetPin(subject, refusal=str(error))


def _pin(release: Release, subject: Subject, kept: Sequence[Kept], headroom_percent: float) -> TargetPin:
    target = release.checkout.targets(subject.suite).get((subject.case, subject.target))
    if target is None:
        raise _NotPinnable("the suite no longer has it")
    for run, entry in kept:
        _require_usable_result(release, run, entry)
    placed = _passed_delegation_checks(kept)
    _require_literal_limits(target)
    pin = TargetPin(subject, _keys_to(target))
    if real := _on_real_boards(placed):
        placed = real
    elif board := _real_board(release, placed[0][0], target):
        raise _NotPinnable(f"its result is simulated, and the real board {board} serves it")
    else:
        pin.comments["delegation"] = "seen on a simulated board"
        pin.notes.append("simulated, like all of its boards, so no latency is pinned")
    run, entry = placed[0]
    settings = target.settings(
        release.checkout.board(run.header.inventory, entry.board) if target.varies_with_board else None
    )
    pin.expect |= _common_placement_limits(placed, settings)
    if real:
        timed = [entry for _, entry in _on_real_boards(kept) if entry.result.subject.check == "latency"]
        _add_latency(pin, timed, settings, headroom_percent)
    return pin


def _passed_delegation_checks(kept: Sequence[Kept]) -> list[Kept]:
    placed = [(run, entry) for run, entry in kept if entry.result.subject.check == "delegation"]
    if not placed or any(entry.state != "pass" for _, entry in placed):
        raise _NotPinnable("it has no delegation check that passed")
    return placed


def _require_literal_limits(target: Target) -> None:
    """Refuse a target whose limits come from variables, since a pinned number would override them."""
    written = [layer.data.get("expect") or {} for layer in (*target.case_layers, *target.target_layers)]
    if "{board." in repr(written):
        raise _NotPinnable("its limits differ from board to board")
    if any(has_a_variable(expect.get(key)) for expect in written for key in ("delegation", "cpu_ops", "latency")):
        raise _NotPinnable("a variable sets its limits, which a number in the suite would hide")


def _keys_to(target: Target) -> tuple[str, ...]:
    """Return the YAML keys that lead to the target under its case, or where it would be if only `defaults` has it."""
    for layer in target.target_layers:
        if layer.at[0] == "cases":
            return tuple(map(str, layer.at))
    return "cases", target.case, "targets", target.name


def _require_usable_result(release: Release, run: Run, entry: Entry) -> None:
    check = entry.result.subject.check
    if entry.flaky:
        raise _NotPinnable(f"{check} is flaky")
    if release.staleness.since(run, entry).changed:
        raise _NotPinnable(f"the result of {check} is stale. Run pytest again")
    if not entry.good and entry.state != "inconclusive":
        raise _NotPinnable(f"{check} did not pass ({WORDS[entry.state]})")


def _on_real_boards(kept: Sequence[Kept]) -> list[Kept]:
    return [(run, entry) for run, entry in kept if entry.result.board and entry.result.board.real]


def _real_board(release: Release, run: Run, target: Target) -> str | None:
    """Name a real board that suits the target, in the run's inventory or in the project's boards/ folder."""
    paths = [release.root / name for name in (run.header.inventory, "boards") if name]
    inventories = (load_inventory(path) for path in paths if path.is_file() or any(path.glob("*.y*ml")))
    boards = (board for inventory in inventories for board in inventory.boards.values())
    return next((board.name for board in boards if target.runs_on(board) and not board.simulated), None)


def _common_placement_limits(placed: Sequence[Kept], settings: Settings) -> dict[str, Any]:
    first, *others = (_placement_limits(entry, settings) for _, entry in placed)
    if any(other != first for other in others):
        raise _NotPinnable("its boards placed the nodes differently. Give each kind of board a target, with `tags`")
    return first


def _placement_limits(entry: Entry, settings: Settings) -> dict[str, Any]:
    """Return the `delegation` and `cpu_ops` limits that are new, or tighter than those in the suite."""
    job, placement = entry.result.job, entry.result.evidence and entry.result.evidence.placement
    if not job or not placement:
        raise _NotPinnable("its result has no placement")
    if optional := {use.name for use in settings.delegates or () if use.optional}:
        raise _NotPinnable(f"{min(optional)} is optional, so its nodes may run elsewhere")
    limits: dict[str, Any] = {}
    if delegation := _delegation_limits(placement, settings):
        limits["delegation"] = delegation
    # Without an accelerator, `cpu_ops` would list every op of the model.
    has_accelerator = len(cpu_delegates(job, placement)) < len(job.delegates)
    if has_accelerator and (ops := _cpu_ops_limit(entry, settings)) is not None:
        limits["cpu_ops"] = ops
    return limits


def _delegation_limits(placement: Placement, settings: Settings) -> dict[str, dict[str, int]]:
    parts = [part for graph in (placement, *placement.subgraphs) for part in graph.delegates]
    limits = {}
    for name, nodes in placement.nodes_taken().items():
        old = settings.expect.delegation.get(name, DelegateLimits())
        partitions = sum(part.partitions for part in parts if part.name == name)
        new = {"nodes": nodes} if old.nodes is None else {}
        if old.max_partitions is None or partitions < old.max_partitions:
            new["max_partitions"] = partitions
        if new:
            limits[name] = new
    return limits


def _cpu_ops_limit(entry: Entry, settings: Settings) -> list[str] | None:
    """Return the ops that ran off the accelerator, or None if they are unknown or no fewer than the suite allows."""
    # The limit would apply to the model's other signatures too, and the record does not keep their ops.
    has_other_signatures = any(name.startswith(CPU_NODES_OF) for name in entry.result.verdict.figures)
    if has_other_signatures or entry.off_accelerator is None:
        return None
    ops, allowed = sorted({node.op for node in entry.off_accelerator}), settings.expect.cpu_ops
    is_tighter = allowed is None or set(map(str.casefold, ops)) < set(map(str.casefold, allowed))
    return ops if is_tighter else None


def _add_latency(pin: TargetPin, timed: Sequence[Entry], settings: Settings, headroom_percent: float) -> None:
    if not timed:
        pin.notes.append("not timed. For a latency limit, put `latency:` under `expect`, and run pytest again")
        return
    if not all(map(_is_steady, timed)):
        pin.notes.append("its timing was too noisy for a latency limit")
        return
    median = max(entry.result.verdict.figures["median_ms"] for entry in timed)
    limit = float(Context(prec=3, rounding=ROUND_CEILING).create_decimal(repr(median * (1 + headroom_percent / 100))))
    old = settings.expect.of("latency").max_median_ms
    if old is None or limit < old * _WORTH_TIGHTENING:
        pin.expect["latency"] = {"max_median_ms": limit}
        pin.notes.append(f"{limit:g} ms is the median of {median:.3g} ms with {headroom_percent:g}% headroom")


def _is_steady(entry: Entry) -> bool:
    """Whether the timing was quiet enough to base a limit on. A busy board passes a loose limit too."""
    figures = entry.result.verdict.figures
    if entry.state != "pass" or is_disturbed(figures.get("contention")):
        return False
    return figures["median_ms"] <= figures["median_low_ms"] * _MOST_SPREAD
