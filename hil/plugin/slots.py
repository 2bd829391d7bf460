"""What an item needs from the lab, and what becomes of the items that the lab cannot serve."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import pytest

from hil.lab.inventory.board import Board
from hil.plugin.selection import Selection, refuse
from hil.text import count


@dataclass(frozen=True)
class Slot:
    soc: str
    boards: tuple[Board, ...]  # any one of them will do
    tags: tuple[str, ...] = ()
    group: str = ""  # items of one group share a job, so they stay together
    refusal: str | None = None  # why boards that match cannot serve it


SLOT = pytest.StashKey[Slot]()


def leave_out_unserved(items: list[pytest.Item], selection: Selection) -> tuple[list[pytest.Item], str]:
    """Gives the items that have no board, and a line that says so. Raises when those were asked for."""
    for soc in sorted(selection.asked):
        if not selection.serving(soc):
            refuse(selection.no_board(soc))
    slots = [(item, item.stash[SLOT]) for item in items if SLOT in item.stash]
    for item, slot in slots:
        if slot.refusal:
            refuse(f"{item.nodeid}: {slot.refusal}")
    unserved = [(item, slot) for item, slot in slots if not slot.boards]
    for item, slot in unserved:
        if len(unserved) == len(items) or _asked_for(item, slot, selection):
            refuse(f"{item.nodeid}: {selection.no_board(slot.soc, slot.tags)}")
    return [item for item, _ in unserved], _summary([slot for _, slot in unserved])


def _asked_for(item: pytest.Item, slot: Slot, selection: Selection) -> bool:
    if any(argument.endswith(f"::{item.name}") for argument in item.config.args):
        return True
    # Whoever narrows the boards themselves expects to lose the targets that need the others.
    narrowed = len(selection.boards) < len(selection.inventory.boards)
    return not narrowed and bool(selection.asked & set(selection.inventory.lineage(slot.soc)))


def _summary(slots: Sequence[Slot]) -> str:
    needs = Counter(slot.soc + (f" tagged {', '.join(slot.tags)}" if slot.tags else "") for slot in slots)
    listed = ", ".join(f"{need} ({number})" for need, number in sorted(needs.items()))
    return f"hil: left out {count(len(slots), 'test')} with no board to run on: {listed}" if slots else ""
