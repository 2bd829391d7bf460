"""What an item needs from the lab, and what becomes of the items that the lab cannot serve."""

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
    boards: tuple[Board, ...]  # any one of them will do
    tags: tuple[str, ...] = ()
    group: str = ""  # items of one group share a job, so they stay together
    refusal: str | None = None  # why boards that match cannot serve it


BOARD_NEED = pytest.StashKey[BoardNeed]()


def leave_out_unserved(items: list[pytest.Item], selection: Selection) -> tuple[list[pytest.Item], str]:
    """Gives the items that have no board, and a line that says so. Raises when those were asked for."""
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
    # Whoever narrows the boards themselves expects to lose the targets that need the others.
    narrowed = len(selection.boards) < len(selection.inventory.boards)
    return not narrowed and bool(selection.asked & set(selection.inventory.lineage(need.soc)))


def _summary(needs: Sequence[BoardNeed]) -> str:
    wanted = Counter(need.soc + (f" tagged {', '.join(need.tags)}" if need.tags else "") for need in needs)
    listed = ", ".join(f"{kind} ({number})" for kind, number in sorted(wanted.items()))
    return f"hil: left out {count(len(needs), 'test')} with no board to run on: {listed}" if needs else ""
