"""Describes which boards a test item needs, and leaves out the items for which the lab has no board."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import pytest

from hil.lab.inventory.board import Board
from hil.plugin.selection import Selection, refuse
from hil.text import count


@dataclass(frozen=True)
class BoardNeed:
    soc: str
    boards: tuple[Board, ...]  # the item can run on any one of these
    tags: tuple[str, ...] = ()
    group: str = ""  # items of one group share a job, so they run on the same worker
    refusal: str | None = None  # why the boards with the right SoC and tags still cannot run the item


BOARD_NEED = pytest.StashKey[BoardNeed]()


def leave_out_unserved(items: list[pytest.Item], selection: Selection) -> tuple[list[pytest.Item], str]:
    """Return the items that have no board, and a line about them for the summary.

    Raises pytest.UsageError if the user asked for such an item by name or by marker, or if no item would be left.
    """
    for soc in sorted(selection.asked):
        if not selection.serving(soc):
            refuse(selection.no_board(soc))
    needs = [(item, item.stash[BOARD_NEED]) for item in items if BOARD_NEED in item.stash]
    for item, need in needs:
        if need.refusal:
            refuse(f"{item.nodeid}: {need.refusal}")
    unserved = [(item, need) for item, need in needs if not need.boards]
    for item, need in unserved:
        if len(unserved) == len(items) or _asked_for(item, need, selection):
            refuse(f"{item.nodeid}: {selection.no_board(need.soc, need.tags)}")
    return [item for item, _ in unserved], _summary([need for _, need in unserved])


def _asked_for(item: pytest.Item, need: BoardNeed, selection: Selection) -> bool:
    if any(argument.endswith(f"::{item.name}") for argument in item.config.args):
        return True
    # A user who passes --hil-board or --hil-tag expects to lose the targets that need the other boards.
    narrowed = len(selection.boards) < len(selection.inventory.boards)
    return not narrowed and bool(selection.asked & set(selection.inventory.lineage(need.soc)))


def _summary(needs: Sequence[BoardNeed]) -> str:
    wanted = Counter(need.soc + (f" tagged {', '.join(need.tags)}" if need.tags else "") for need in needs)
    listed = ", ".join(f"{kind} ({number})" for kind, number in sorted(wanted.items()))
    return f"hil: left out {count(len(needs), 'test')} with no board to run on: {listed}" if needs else ""
