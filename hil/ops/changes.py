"""What differs between an earlier table and today's."""

from dataclasses import dataclass
from typing import NamedTuple

from hil.ops.table import FAULTS, OpTable, ProbeOutcome, ProbeRow


class ProbeChange(NamedTuple):
    before: ProbeOutcome
    row: ProbeRow


@dataclass(frozen=True)
class OpTableChanges:
    earlier: OpTable
    compared: int
    broke: tuple[ProbeChange, ...]
    gained: tuple[ProbeChange, ...]
    other: tuple[ProbeChange, ...]  # They were not right before, and are not now.
    new: tuple[ProbeRow, ...]  # The earlier table does not have them.
    not_run: int  # Only the earlier table has them.
    setup: tuple[tuple[str, str, str], ...]  # What else differs, with its value then and now.


def compare(earlier: OpTable, table: OpTable) -> OpTableChanges:
    before = {row.name: row.result for row in earlier.probes}
    both = [ProbeChange(before[row.name], row) for row in table.probes if row.name in before]
    changed = [change for change in both if change.before != change.row.result]
    then, now = earlier.setup, table.setup
    return OpTableChanges(
        earlier=earlier,
        compared=len(both),
        broke=tuple(filter(_broke, changed)),
        gained=tuple(change for change in changed if change.row.result == "right"),
        other=tuple(change for change in changed if change.row.result != "right" and not _broke(change)),
        new=tuple(row for row in table.probes if row.name not in before),
        not_run=len(before.keys() - {row.name for row in table.probes}),
        setup=tuple(
            (name, then.get(name, "none"), now.get(name, "none"))
            for name in now | then
            if then.get(name) != now.get(name)
        ),
    )


def _broke(change: ProbeChange) -> bool:
    """Whether the change would break a model that worked.

    That includes a refused op, which ran correctly on the CPU, if the accelerator now takes it and goes wrong. It also
    includes an op that used to fail with an error and now gives wrong values silently.
    """
    has_gone_silent = (change.before, change.row.result) == ("failed", "wrong")
    return has_gone_silent or change.before == "right" or (change.before == "refused" and change.row.result in FAULTS)
