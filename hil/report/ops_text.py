"""A table of ops for the terminal and for programs."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hil.ops.changes import OpTableChanges, ProbeChange
from hil.ops.findings import OpFinding
from hil.ops.outcome import SweepOutcome, counts, tally
from hil.ops.resemblance import Forecast, Resemblance
from hil.ops.table import FAULTS, VERSION, OpTable, ProbeRow
from hil.protocol.codec import encode
from hil.text import count, some, table

_MOST_LINES = 20  # Of one list. The page has them all.
_MOST_NODES = 8
_DETAIL_WIDTH = 200


def title(swept: OpTable) -> str:
    board = f"{swept.board} (SIMULATED)" if swept.simulated else swept.board
    return f"{board} with {', '.join(swept.delegates) or 'no delegate'} under {swept.engine}"


def outcome_lines(outcome: SweepOutcome, folder: Path) -> list[str]:
    dtypes, rows = outcome.dtypes, outcome.table.probes
    # Patterns are many and have long names, so they share a line. The page has one for each.
    by_op = {op: cells for op, cells in outcome.cells.items() if "+" not in op}
    for row in (row for row in rows if "+" in row.op):
        by_op.setdefault("patterns of ops", {}).setdefault(row.dtype, []).append(row)
    grid = [[op, *(_cell(cells.get(dtype, ())) for dtype in dtypes)] for op, cells in by_op.items()]
    lines = [f"Ops on {title(outcome.table)}", "", *table([["right/probes", *dtypes], *grid])]
    # A sweep that computed nothing is explained only by its refusals.
    shown = [each for each in outcome.findings if each.result != "refused" or outcome.status == "inconclusive"]
    if shown:
        lines += ["", "What they have in common:"]
        lines += [line for finding in shown[:_MOST_LINES] for line in _finding_lines(finding, folder)]
        lines += _more(len(shown))
    if outcome.changes:
        lines += _change_lines(outcome.changes)
    simulated = " (SIMULATED)" if outcome.table.simulated else ""
    return [*lines, "", f"{count(len(rows), 'probe')}{simulated}: {tally(rows)}.", outcome.summary]


def outcome_json(outcome: SweepOutcome) -> dict[str, Any]:
    """It holds the whole stored table, so that `--against` can read it."""
    changes = outcome.changes
    return {
        "version": VERSION,
        "status": outcome.status,
        "summary": outcome.summary,
        "counts": counts(outcome.table.probes),
        **encode(outcome.table),
        "findings": [_finding_json(finding) for finding in outcome.findings],
        "against": changes
        and {
            "board": changes.earlier.board,
            "simulated": changes.earlier.simulated,
            "compared": changes.compared,
            "broke": list(map(_change_json, changes.broke)),
            "gained": list(map(_change_json, changes.gained)),
            "other": list(map(_change_json, changes.other)),
            "new": len(changes.new),
            "not_run": changes.not_run,
        },
    }


def forecast_lines(forecast: Forecast) -> list[str]:
    lines = [f"By {count(len(forecast.table.probes), 'probe')} on {title(forecast.table)}:"]
    for each in forecast.resemblances:
        finding = each.finding
        lines.append(f"  warning: {_nodes(each)} probes of {_headline(finding)}")
        lines.append(f"      {_example(finding.rows[0])}")
    if not forecast.resemblances:
        lines.append("  No node resembles a probe that was wrong or refused. Only a run shows that the model is right.")
    if forecast.uncovered:
        lines.append(f"  No probe covers {', '.join(forecast.uncovered)}, so hil does not know about those.")
    return lines


def forecast_report(found: Forecast | str) -> tuple[dict[str, Any], list[str]]:
    """Give a forecast as JSON data and as text. A string is the reason why there is none."""
    if isinstance(found, str):
        line = f"hil does not know whether the accelerator takes these ops and computes them rightly, since {found}"
        return {"known": False, "reason": found}, [line]
    return forecast_json(found), forecast_lines(found)


def forecast_json(forecast: Forecast) -> dict[str, Any]:
    return {
        "known": True,
        "board": forecast.table.board,
        "simulated": forecast.table.simulated,
        "warnings": [
            _finding_json(each.finding) | {"nodes": [place._asdict() for place in each.places]}
            for each in forecast.resemblances
        ],
        "uncovered": list(forecast.uncovered),
    }


def _cell(rows: Sequence[ProbeRow]) -> str:
    found = counts(rows)
    if not rows or set(found) == {"refused"}:
        return "refused" if rows else ""
    bad = [
        f"{number} {result.upper() if result in FAULTS else result}"
        for result, number in found.items()
        if result not in ("right", "refused")
    ]
    return ", ".join([f"{found.get('right', 0)}/{len(rows)}", *bad])


def _headline(finding: OpFinding) -> str:
    return f"{finding.op} {finding.dtype}, {len(finding.rows)} {finding.result}: {finding.common}"


def _example(row: ProbeRow) -> str:
    detail = " ".join(row.detail.split())
    return f"such as {row.description}" + (f": {detail:.{_DETAIL_WIDTH}}" if detail else "")


def _finding_lines(finding: OpFinding, folder: Path) -> list[str]:
    row = finding.rows[0]
    return [f"  {_headline(finding)}", f"      {_example(row)}", *([f"      {folder / row.file}"] if row.file else [])]


def _nodes(resemblance: Resemblance) -> str:
    names = [f"{node} of subgraph {graph}" if graph else str(node) for graph, node in resemblance.places]
    return f"node {names[0]} resembles" if len(names) == 1 else f"nodes {some(names, _MOST_NODES)} resemble"


def _change_lines(changes: OpTableChanges) -> list[str]:
    lines = ["", f"Against {title(changes.earlier)}:"]
    lines += [f"  {name}: {then} -> {now}" for name, then, now in changes.setup]
    for heading, listed in (("Broke", changes.broke), ("Gained", changes.gained), ("Still not right", changes.other)):
        alike = defaultdict(list)
        for before, row in listed:
            alike[f"{row.op} {row.dtype}, {before} -> {row.result}"].append(row.description)
        lines.append(f"  {heading}: {len(listed)}" if listed or heading != "Still not right" else "")
        lines += [f"    {name}: {some(probes, 1)}" for name, probes in list(alike.items())[:_MOST_LINES]]
        lines += _more(len(alike))
    if changes.new or changes.not_run:
        lines.append(f"  Not compared: {len(changes.new)} new, and {changes.not_run} that only the earlier table has.")
    return ["", *filter(None, lines)]


def _more(total: int) -> list[str]:
    return [f"  The page has {total - _MOST_LINES} more."] if total > _MOST_LINES else []


def _finding_json(finding: OpFinding) -> dict[str, Any]:
    return {
        "op": finding.op,
        "dtype": finding.dtype,
        "result": finding.result,
        "common": finding.common,
        "traits": [dict(rule) for rule in finding.rules],
        "descriptions": [row.description for row in finding.rows],
    }


def _change_json(change: ProbeChange) -> dict[str, str]:
    row = change.row
    return {
        "op": row.op,
        "dtype": row.dtype,
        "description": row.description,
        "was": change.before,
        "result": row.result,
    }
