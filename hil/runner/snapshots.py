"""A result cut down to what two results are compared by."""

import statistics
from contextlib import suppress
from dataclasses import replace

from hil.checks import Change, Figure, NotCompared, Snapshot
from hil.checks.baseline import UNIT_OF
from hil.checks.registry import BASE_JOB_CHECKS, PYTHON_FIGURES, AnyCheck, check_named
from hil.protocol.board import BoardInfo
from hil.protocol.evidence import Evidence
from hil.runner.result import Entry, Result
from hil.text import milliseconds

_GROSS_FACTOR = 3.0  # a busy machine alone can double a time
_GROSS_LEAST_MS = 1.0
_RUNTIMES = {"c": "the C library", "wheel": "the Python wheel", "litert": "LiteRT"}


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
        (engine.kind, engine.version) if result.evidence and (engine := result.evidence.engine) else None,
        invoke_ms(result),
        {figure: {each.name: each.score for each in scores} for figure, scores in result.verdict.by_class.items()},
    )


def invoke_ms(result: Result) -> float | None:
    return statistics.median(result.evidence.invoke_ms) if result.evidence and result.evidence.invoke_ms else None


def is_gross(old_ms: float, new_ms: float) -> bool:
    """Whether a time grew by more than noise explains, however roughly it was taken."""
    return new_ms >= max(old_ms * _GROSS_FACTOR, old_ms + _GROSS_LEAST_MS)


def gross_slowdown(entry: Entry) -> str:
    """Describes a time that is far longer than before, if no check has compared the two. Otherwise it is empty."""
    earlier, figures = entry.earlier, entry.result.verdict.figures
    check = check_named(entry.result.subject.check)
    if earlier is None:
        return ""
    if not check.timed:
        old, new = earlier.invoke_ms, invoke_ms(entry.result)
        if old and new and is_gross(old, new):
            return f"far slower: an invoke took ~{milliseconds(old)} and now takes ~{milliseconds(new)}"
    elif entry.change is None:
        for name, figure in check.figures.items():
            old, new = earlier.figures.get(name), figures.get(name)
            if (figure.unit, figure.better) == ("ms", "lower") and old and new and is_gross(old, new):
                moved = f"{figure.title or name} {milliseconds(old)} -> {milliseconds(new)}"
                return f"far slower: {moved}, but {entry.not_compared}"
    return ""


def _machine(board: BoardInfo | None) -> str:
    """Only a PC's name includes its cores. A board that boots with fewer must still be compared, and fail."""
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
    changed = (name for name in {**old, **new} if old.get(name) != new.get(name))
    lines = {
        name: f"{name}: {old.get(name) or 'not collected'} -> {new.get(name) or 'not collected'}" for name in changed
    }
    if before.runtime and after.runtime and before.runtime[0] != after.runtime[0]:
        was, now = (f"{_RUNTIMES.get(kind, kind)} ({version})" for kind, version in (before.runtime, after.runtime))
        lines["TFLite"] = f"runtime: {was} was replaced by {now}, which numbers its versions differently"
    return list(lines.values())


def compared(check: AnyCheck, before: Snapshot, after: Snapshot) -> Change:
    """A figure that is no longer measured is a regression, and the rest are still compared. Raises NotCompared."""
    shared_basis = {what: value for what, value in before.basis.items() if not what.startswith(UNIT_OF)}
    if why := unlike(check, replace(before, basis=shared_basis), after):
        raise NotCompared(why)
    if not (lost := _lost_figures(check, before, after)):
        return check.compare(before, after)
    texts = list(lost.values())
    rest = {name: value for name, value in before.figures.items() if name not in lost}
    with suppress(NotCompared):
        if (found := check.compare(replace(before, figures=rest), after)).trend == "regressed":
            texts.insert(0, found.text)
    return Change("regressed", ", ".join(texts))


def _own_units(seen: Snapshot) -> dict[str, str]:
    """By name, of the figures that a Python test holds to its baseline."""
    return {what.removeprefix(UNIT_OF): unit for what, unit in seen.basis.items() if what.startswith(UNIT_OF)}


def _lost_figures(check: AnyCheck, before: Snapshot, after: Snapshot) -> dict[str, str]:
    """Describes each figure of the baseline that the later result lacks, or has in another unit."""
    units, new_units = _own_units(before), _own_units(after)
    # The base job's checks choose their figures by method, and a result with no figures has its own cause.
    declared = check.figures if check.name not in BASE_JOB_CHECKS and after.figures else {}
    held = {name: figure for name, figure in declared.items() if figure.better}
    held |= {name: Figure(name, unit) for name, unit in units.items()}
    lost = {}
    for name in (name for name in held if name in before.figures):
        was = f"{held[name].title or name} {held[name].text(before.figures[name])}"
        if name not in after.figures:
            lost[name] = f"{was} is no longer measured"
        elif name in units and name not in new_units:
            lost[name] = f"{was} is no longer compared, since `better` is None"
        elif name in units and new_units[name] != units[name]:
            lost[name] = f"{was} -> {Figure(unit=new_units[name]).text(after.figures[name])} in another unit"
    return lost


def unlike(check: AnyCheck, before: Snapshot, after: Snapshot) -> str:
    """Why the figures of two results do not mean the same. Empty when they do."""
    if changed := [what for what, value in before.basis.items() if after.basis.get(what, value) != value]:
        return f"the {changed[0]} changed"
    if check.timed and before.machine != after.machine:
        return f"it was timed on {before.machine or 'an unknown machine'}"
    return ""


def has_baseline(result: Result) -> bool:
    figures = {**check_named(result.subject.check).figures, **result.verdict.declared}
    # A Python test that has stopped measuring, or comparing, is still compared with its baseline.
    is_held = result.subject.check == PYTHON_FIGURES or any(figure.better for figure in figures.values())
    return result.board is not None and is_held
