"""The limits that a release's results support, for each target of its suites."""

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
from hil.protocol.timing import is_disturbed
from hil.release.entry import WORDS, Kept, Run
from hil.release.merge import Release
from hil.runner.result import Entry
from hil.suite import Subject, Target
from hil.suite.schema import Settings

_WIDEST = 1.1  # A median this far above its interval's low end is too noisy to build a limit on.
_WORTH_TIGHTENING = 0.9  # Otherwise each lucky run would take a little more of the headroom.


@dataclass
class Pin:
    subject: Subject
    at: tuple[str, ...] = ()  # The keys that lead to the case's own target.
    expect: dict[str, Any] = field(default_factory=dict)  # Only what is new or tighter.
    comments: dict[str, str] = field(default_factory=dict)  # By key of `expect`.
    notes: list[str] = field(default_factory=list)
    refusal: str = ""

    @property
    def name(self) -> str:
        return f"{self.subject.case}-{self.subject.target}"


class _Refused(Exception):
    """The results say nothing certain about a target."""


def pins_of(release: Release, headroom_percent: float) -> Iterator[Pin]:
    by_target: dict[tuple[str, str, str], list[Kept]] = defaultdict(list)
    for run, entry in release.kept:
        if not (subject := entry.result.subject).is_python:
            by_target[subject.suite, subject.case, subject.target].append((run, entry))
    for kept in by_target.values():
        subject = kept[0][1].result.subject
        try:
            yield _pin(release, subject, kept, headroom_percent)
        except (_Refused, UsageError) as error:
            yield Pin(subject, refusal=str(error))


def _pin(release: Release, subject: Subject, kept: Sequence[Kept], headroom_percent: float) -> Pin:
    target = release.checkout.targets(subject.suite).get((subject.case, subject.target))
    if target is None:
        raise _Refused("the suite no longer has it")
    for run, entry in kept:
        _check_result(release, run, entry)
    placed = [(run, entry) for run, entry in kept if entry.result.subject.check == "delegation"]
    if not placed or any(entry.state != "pass" for _, entry in placed):
        raise _Refused("it has no delegation check that passed")
    if any("{board." in repr(layer.data.get("expect")) for layer in (*target.case_layers, *target.target_layers)):
        raise _Refused("its limits differ from board to board")
    written = (layer.data.get("expect") or {} for layer in (*target.case_layers, *target.target_layers))
    if any(has_a_variable(expect.get(key)) for expect in written for key in ("delegation", "cpu_ops", "latency")):
        raise _Refused("a variable sets its limits, which a number in the suite would hide")
    own = [layer.at for layer in target.target_layers if layer.at[0] == "cases"]
    pin = Pin(subject, tuple(map(str, own[0])) if own else ("cases", target.case, "targets", target.name))
    if real := [(run, entry) for run, entry in placed if _is_real(entry)]:
        placed = real
    elif board := _real_board(release, placed[0][0], target):
        raise _Refused(f"its result is simulated, and the real board {board} serves it")
    else:
        pin.comments["delegation"] = "seen on a simulated board"
        pin.notes.append("simulated, like all of its boards, so no latency is pinned")
    run, entry = placed[0]
    settings = target.settings(
        release.checkout.board(run.header.inventory, entry.board) if target.varies_with_board else None
    )
    first, *others = (_placement_limits(entry, settings) for _, entry in placed)
    if any(other != first for other in others):
        raise _Refused("its boards placed the nodes differently. Give each kind of board a target, with `tags`")
    pin.expect |= first
    if real:
        timed = [entry for _, entry in kept if entry.result.subject.check == "latency" and _is_real(entry)]
        _add_latency(pin, timed, settings, headroom_percent)
    return pin


def _check_result(release: Release, run: Run, entry: Entry) -> None:
    check = entry.result.subject.check
    if entry.flaky:
        raise _Refused(f"{check} is flaky")
    if release.staleness.since(run, entry).changed:
        raise _Refused(f"the result of {check} is stale. Run pytest again")
    if not entry.good and entry.state != "inconclusive":
        raise _Refused(f"{check} did not pass ({WORDS[entry.state]})")


def _is_real(entry: Entry) -> bool:
    return bool(entry.result.board and entry.result.board.real)


def _real_board(release: Release, run: Run, target: Target) -> str | None:
    """A run may have used an inventory of stand-ins, so the project's usual one counts too."""
    paths = [release.root / name for name in (run.header.inventory, "boards") if name]
    inventories = (load_inventory(path) for path in paths if path.is_file() or any(path.glob("*.y*ml")))
    boards = (board for inventory in inventories for board in inventory.boards.values())
    return next((board.name for board in boards if target.runs_on(board) and not board.simulated), None)


def _placement_limits(entry: Entry, settings: Settings) -> dict[str, Any]:
    job, placement = entry.result.job, entry.result.evidence and entry.result.evidence.placement
    if not job or not placement:
        raise _Refused("its result has no placement")
    optional = {use.name for use in settings.delegates or () if use.optional}
    if optional:
        raise _Refused(f"{min(optional)} is optional, so its nodes may run elsewhere")
    parts = [part for graph in (placement, *placement.subgraphs) for part in graph.delegates]
    delegation = {}
    for name, nodes in placement.nodes_taken().items():
        old = settings.expect.delegation.get(name, DelegateLimits())
        partitions = sum(part.partitions for part in parts if part.name == name)
        new = {"nodes": nodes} if old.nodes is None else {}
        if old.max_partitions is None or partitions < old.max_partitions:
            new["max_partitions"] = partitions
        if new:
            delegation[name] = new
    limits: dict[str, Any] = {"delegation": delegation} if delegation else {}
    # Without an accelerator the list would be the whole model. It also binds other signatures, whose ops are not kept.
    has_accelerator = len(cpu_delegates(job, placement)) < len(job.delegates)
    has_signatures = any(name.startswith(CPU_NODES_OF) for name in entry.result.verdict.figures)
    if has_accelerator and not has_signatures and entry.off_accelerator is not None:
        ops, allowed = sorted({node.op for node in entry.off_accelerator}), settings.expect.cpu_ops
        if allowed is None or {op.casefold() for op in ops} < {op.casefold() for op in allowed}:
            limits["cpu_ops"] = ops
    return limits


def _add_latency(pin: Pin, timed: Sequence[Entry], settings: Settings, headroom_percent: float) -> None:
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
    """A loose limit is met on a busy board too, so a pass alone does not show this."""
    figures = entry.result.verdict.figures
    if entry.state != "pass" or is_disturbed(figures.get("contention")):
        return False
    return figures["median_ms"] <= figures["median_low_ms"] * _WIDEST
