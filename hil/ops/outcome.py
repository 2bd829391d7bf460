"""What a table comes to: its counts, its findings, and whether it passes."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from hil.ops.changes import OpTableChanges, compare
from hil.ops.findings import OpFinding, findings
from hil.ops.table import FAULTS, WORST_FIRST, OpTable, ProbeOutcome, ProbeRow
from hil.text import count

SweepStatus = Literal["pass", "fail", "inconclusive"]
_USUAL_TYPES = ("float32", "int8", "uint8", "int16")


@dataclass(frozen=True)
class SweepOutcome:
    table: OpTable
    findings: list[OpFinding]
    changes: OpTableChanges | None
    status: SweepStatus
    summary: str

    @property
    def dtypes(self) -> list[str]:
        present = {row.dtype for row in self.table.probes}
        return [dtype for dtype in _USUAL_TYPES if dtype in present] + sorted(present.difference(_USUAL_TYPES))

    @property
    def cells(self) -> dict[str, dict[str, list[ProbeRow]]]:
        """By op and type. Patterns follow the single ops."""
        cells: dict[str, dict[str, list[ProbeRow]]] = defaultdict(dict)
        for row in sorted(self.table.probes, key=lambda row: ("+" in row.op, row.op)):
            cells[row.op].setdefault(row.dtype, []).append(row)
        return dict(cells)


def judge(table: OpTable, earlier: OpTable | None = None) -> SweepOutcome:
    changes = compare(earlier, table) if earlier else None
    status, summary = _verdict(table, changes)
    if failed := sum(row.result == "failed" for row in table.probes):
        summary += f" {count(failed, 'probe')} ended with an error, so a model with such a node would not run."
    if together := table.only_together:
        summary += (
            f" But {count(len(together), 'model')} of several probes went wrong, though none of those does alone: "
            f"{together[0]}. A fault that needs several nodes is for parity and `hil reduce` to find."
        )
    return SweepOutcome(table, findings(table.probes), changes, status, summary)


def counts(rows: Iterable[ProbeRow]) -> dict[ProbeOutcome, int]:
    found = Counter(row.result for row in rows)
    return {result: found[result] for result in WORST_FIRST if found[result]}


def tally(rows: Iterable[ProbeRow]) -> str:
    return ", ".join(f"{number} {result}" for result, number in counts(rows).items())


def _verdict(table: OpTable, changes: OpTableChanges | None) -> tuple[SweepStatus, str]:
    faults = sum(row.result in FAULTS for row in table.probes)
    right = sum(row.result == "right" for row in table.probes)
    if changes and changes.broke:
        return "fail", f"{count(len(changes.broke), 'probe')} broke since the earlier table."
    if faults and not changes:
        return "fail", f"{faults} of {count(len(table.probes), 'probe')} gave wrong values, crashed or hung."
    if not right and not faults:
        return "inconclusive", "The accelerator computed no probe, so this proves nothing."
    if changes and not changes.compared:
        return "inconclusive", "The earlier table has none of these probes, so nothing was compared."
    if changes:
        remaining = f" Wrong, crashed or hung, but not known to have worked before: {faults}." if faults else ""
        return "pass", f"Nothing broke in {count(changes.compared, 'probe')}.{remaining}"
    return "pass", f"The accelerator computed {right} of {count(len(table.probes), 'probe')}, and none is wrong."
