"""Works out from the command line which boards this run may use, and which SoCs it asks for."""

import ast
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NoReturn

import pytest

from hil.checks.registry import CHECKS
from hil.config import soc_name
from hil.config.secrets import redact
from hil.errors import UsageError
from hil.lab.inventory import Inventory, load_inventory
from hil.lab.inventory.board import Board
from hil.lab.lab import Lab
from hil.plugin.detection import default_inventory
from hil.text import did_you_mean, printable


@dataclass(frozen=True)
class Selection:
    inventory: Inventory
    boards: tuple[Board, ...]
    asked: frozenset[str]  # the SoCs that `-m` selects; those under a `not` are left out

    @classmethod
    def of(cls, config: pytest.Config) -> "Selection":
        given = config.option.hil_boards
        try:
            inventory = load_inventory(config.invocation_params.dir / given if given else default_inventory(config))
            boards = _filtered(inventory, config.option.hil_board, config.option.hil_tag)
            return cls(inventory, boards, _asked(config.option.markexpr, inventory))
        except UsageError as error:
            refuse(str(error))

    def serving(self, soc: str, tags: Sequence[str] = ()) -> tuple[Board, ...]:
        return tuple(board for board in self.boards if soc in board.socs and set(tags) <= set(board.tags))

    def workers_wanted(self) -> int:
        lab = Lab(self.inventory)
        wanted = [board for board in self.boards if not self.asked or self.asked & set(board.socs)]
        return max(1, sum(map(lab.usable, wanted)))

    def refuse_misspelt(self, expression: str, markers: Collection[str]) -> None:
        """After `-m` has selected nothing, raise if it names a near miss of a SoC or a check.

        `markers` are the markers of the collected tests.
        """
        ours = (*self.inventory.socs, *CHECKS)
        for name in set(wanted_markers(expression)) - {*ours, *markers}:
            if get_close_matches(name, ours):
                refuse(f"-m: no test is marked '{name}'. {did_you_mean(name, ours)}")

    def no_board(self, soc: str, tags: Sequence[str] = ()) -> str:
        """Return the message that says why no board has this SoC and these tags, and what to do."""
        needed = f"{soc} board" + (f" tagged {', '.join(tags)}" if tags else "")
        if any(soc in board.socs and set(tags) <= set(board.tags) for board in self.inventory.boards.values()):
            return f"--hil-board and --hil-tag leave no {needed}. Widen them, or select other tests."
        have = ", ".join(f"{board.name} ({board.soc})" for board in self.inventory.boards.values())
        where = self.inventory.path or "the default inventory, as there is no boards/ folder"
        tagged = f", tags: [{', '.join(tags)}]" if tags else ""
        return (
            f"there is no {needed} in {where}, which has {have:.300}. Add one under 'boards', such as "
            f"'{soc}-a: {{soc: {soc}, ssh: root@{soc}-a.example{tagged}}}', or name another inventory with "
            "--hil-boards."
        )


def refuse(message: str) -> NoReturn:
    raise pytest.UsageError(printable(redact(message))) from None


def _filtered(inventory: Inventory, names: list[str], tags: list[str]) -> tuple[Board, ...]:
    boards = [inventory.board(name) for name in dict.fromkeys(names)] or list(inventory.boards.values())
    known_tags = {tag for board in inventory.boards.values() for tag in board.tags}
    for tag in tags:
        if tag not in known_tags:
            raise UsageError(f"--hil-tag: no board is tagged '{tag}'. {did_you_mean(tag, known_tags)}")
    chosen = tuple(board for board in boards if set(tags) <= set(board.tags))
    if not chosen:
        raise UsageError(f"--hil-tag: none of the chosen boards has all of the tags {', '.join(tags)}.")
    return chosen


def _asked(expression: str, inventory: Inventory) -> frozenset[str]:
    names = set(wanted_markers(expression))
    for name in names - set(inventory.socs):
        if soc_name(name) in inventory.socs:
            raise UsageError(f"-m: markers are matched exactly. Write {soc_name(name)} for {name}.")
    return frozenset(names & set(inventory.socs))


def wanted_markers(expression: str) -> Iterator[str]:
    """Yield the names in a `-m` expression that are under an even number of `not`s."""
    # A `-m` expression parses as Python once the characters . + - in its names are escaped.
    spelt = expression.strip().translate({ord(mark): f"_x{ord(mark):x}_" for mark in ".+-"})
    try:
        pending: list[tuple[ast.AST, bool]] = [(ast.parse(spelt, mode="eval").body, True)]
    except (SyntaxError, ValueError):
        return
    while pending:
        node, wanted = pending.pop()
        if isinstance(node, ast.Name) and wanted:
            yield node.id.replace("_x2e_", ".").replace("_x2b_", "+").replace("_x2d_", "-")
        pending += [(child, wanted != isinstance(node, ast.UnaryOp)) for child in ast.iter_child_nodes(node)]
