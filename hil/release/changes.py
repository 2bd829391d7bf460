"""Whether a check got worse between two results."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from hil.checks.latency_change import Figures, compared_ms, cpu_slowdown, latency_change, was_noisy
from hil.protocol.board import BoardInfo
from hil.protocol.evidence import Evidence
from hil.release.entry import Change, Entry, Node
from hil.text import count, milliseconds, percent

# Below these, a difference between two float results is rounding: kernels may add in another order.
_FLOAT_NOISE = 1e-5
_COSINE_NOISE = 1e-4
_MOST_NAMED = 12


@dataclass(frozen=True)
class Snapshot:
    """What is worth remembering of one check's result."""

    figures: Figures
    model: str = ""  # SHA-256 of the file that ran
    machine: str = ""
    off_accelerator: tuple[Node, ...] | None = None
    setup: Mapping[str, str] = field(default_factory=dict)


def snapshot(entry: Entry) -> Snapshot:
    result = entry.result
    return Snapshot(
        result.verdict.figures,
        result.job.model.sha256 if result.job else "",
        _machine(result.board),
        entry.off_accelerator if result.subject.check == "delegation" else None,
        setup(result.board, result.evidence),
    )


def _machine(board: BoardInfo | None) -> str:
    """Cores tell one PC from another. A board that comes up with fewer is the same board, and has regressed."""
    if board is None or not board.fingerprint.machine:
        return ""
    is_pc = board.soc == "host" or board.simulated
    return board.fingerprint.machine + (f", {board.fingerprint.cores} cores" if is_pc else "")


def setup(board: BoardInfo | None, evidence: Evidence | None) -> dict[str, str]:
    """The software that a result came from. What was not collected is left out."""
    facts: dict[str, str | None] = {}
    if board:
        facts = {"BSP": board.fingerprint.bsp, "kernel": board.fingerprint.kernel}
        facts |= {name: digest and digest[:12] for name, digest in sorted(board.fingerprint.hashes.items())}
    if evidence and evidence.engine:
        facts["TFLite"] = f"{evidence.engine.version} ({evidence.engine.kind})"
    return {name: value for name, value in facts.items() if value}


def setup_changes(before: Snapshot, after: Snapshot) -> list[str]:
    old, new = ({**side.setup, "model": side.model[:12]} for side in (before, after))
    return [
        f"{name}: {old.get(name) or 'not collected'} -> {new.get(name) or 'not collected'}"
        for name in {**old, **new}
        if old.get(name) != new.get(name)
    ]


def change(check: str, before: Snapshot, after: Snapshot) -> Change | None:
    """None when the two cannot be compared."""
    return COMPARED[check](before, after) if check in COMPARED else None


def _placement(before: Snapshot, after: Snapshot) -> Change | None:
    if before.off_accelerator is None or after.off_accelerator is None:
        return None
    same_file = before.model == after.model
    if left := _not_in(before.off_accelerator, after.off_accelerator, same_file):
        return Change("regressed", f"{count(len(left), 'node')} left the accelerator: {_named(left, same_file)}")
    old, new = before.figures.get("partitions"), after.figures.get("partitions")
    if joined := _not_in(after.off_accelerator, before.off_accelerator, same_file):
        return Change("improved", f"{count(len(joined), 'node')} joined the accelerator: {_named(joined, same_file)}")
    if old is not None and new is not None and new > old:
        share = f" at a share of {percent(after.figures['share'])}" if "share" in after.figures else ""
        return Change("regressed", f"partitions rose from {old:g} to {new:g}{share}")
    return Change("same")


def _not_in(known: Sequence[Node], nodes: Sequence[Node], same_file: bool) -> list[Node]:
    """Indices mean nothing in another file, so there only the number of each op counts."""
    remaining = Counter(node if same_file else node.op for node in known)
    extra = []
    for node in nodes:
        key = node if same_file else node.op
        remaining[key] -= 1
        if remaining[key] < 0:
            extra.append(node)
    return extra


def _named(nodes: Sequence[Node], same_file: bool) -> str:
    if same_file and len(nodes) <= _MOST_NAMED:
        return ", ".join(f"{n.op} ({f'subgraph {n.subgraph} ' if n.subgraph else ''}node {n.node})" for n in nodes)
    return ", ".join(f"{number} {op}" for op, number in Counter(node.op for node in nodes).most_common())


def _parity(before: Snapshot, after: Snapshot) -> Change | None:
    old, new = before.figures, after.figures
    shared = [name for name in _PARITY if name in old and name in new]
    if not shared:
        return None
    # The last figure moves when a tolerance is edited, so it serves only where there is no other, as for detectors.
    shared = [name for name in shared if name != "error_over_limit"] or shared
    if worse := [name for name in shared if _PARITY[name][1](old[name], new[name])]:
        return Change("regressed", f"parity worsened: {_moved(worse[0], old, new)}")
    if better := [name for name in shared if _PARITY[name][1](new[name], old[name])]:
        return Change("improved", f"parity improved: {_moved(better[0], old, new)}")
    return Change("same")


def _moved(name: str, old: Figures, new: Figures) -> str:
    return f"{_PARITY[name][0]} {old[name]:.6g} -> {new[name]:.6g}"


def _latency(before: Snapshot, after: Snapshot) -> Change | None:
    old, new = compared_ms(before.figures), compared_ms(after.figures)
    if not old or not new or before.machine != after.machine:
        return None
    trend = latency_change(before.figures, after.figures)
    cpu = cpu_slowdown(before.figures, after.figures)
    pace = f"on a CPU that ran {abs(1 / cpu - 1):.0%} {'slower' if cpu > 1 else 'faster'}, " if cpu else ""
    what = "calm latency" if "calm_ms" in {*before.figures, *after.figures} else "latency"
    moved = f"{pace}{what} {milliseconds(old)} -> {milliseconds(new)} ({round(100 * (new / old - 1)):+}%)"
    if trend != "inconclusive":
        return Change(trend, moved)
    doubt = "but the earlier run was disturbed" if was_noisy(before.figures, after.figures) else "too noisy to call"
    return Change(trend, f"{moved}, {doubt}")


_PARITY: dict[str, tuple[str, Callable[[float, float], bool]]] = {
    "max_steps": ("largest error in steps", lambda old, new: new > old * 1.1),
    "max_abs": ("largest error", lambda old, new: new > max(2 * old, _FLOAT_NOISE)),
    "min_cosine": ("cosine", lambda old, new: 1 - new > max(2 * (1 - old), _COSINE_NOISE)),
    "error_over_limit": ("error over its limit", lambda old, new: new > max(2 * old, 0.1)),
}
COMPARED = {"delegation": _placement, "parity": _parity, "latency": _latency}
