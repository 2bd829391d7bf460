"""A result cut down to what two results are compared by."""

from typing import Any

from hil.checks import Change, Check, NotCompared, Snapshot
from hil.checks.registry import check_named
from hil.protocol.board import BoardInfo
from hil.protocol.evidence import Evidence
from hil.runner.result import Entry, Result


def snapshot(entry: Entry) -> Snapshot:
    result = entry.result
    return Snapshot(
        result.verdict.figures,
        result.job.model.sha256 if result.job else "",
        _machine(result.board),
        entry.off_accelerator if check_named(result.subject.check).keeps_placement else None,
        setup(result.board, result.evidence),
        result.verdict.basis,
        result.verdict.declared,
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


def compared(check: Check[Any], before: Snapshot, after: Snapshot) -> Change:
    """Raises NotCompared."""
    if changed := [what for what, value in before.basis.items() if after.basis.get(what, value) != value]:
        raise NotCompared(f"the {changed[0]} changed")
    if check.timed and before.machine != after.machine:
        raise NotCompared(f"it was timed on {before.machine or 'an unknown machine'}")
    return check.compare(before, after)


def has_baseline(result: Result) -> bool:
    figures = {**check_named(result.subject.check).figures, **result.verdict.declared}
    return result.board is not None and any(figure.better for figure in figures.values())
