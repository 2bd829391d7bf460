"""`hil boards hold` lends its board to the command that it runs, which learns of it from the environment."""

import os

from hil.lab.inventory.board import Board
from hil.lab.leasing import leases

_VARIABLE = "HIL_HELD"


def lease_key(board: Board) -> str:
    """Inside a hold, the board's users queue among themselves, under a key that only they know."""
    for held in os.environ.get(_VARIABLE, "").split()[::-1]:
        key, _, pid = held.rpartition("-")
        if key.startswith(board.identity) and (holder := leases.holder_of(key)) and str(holder.pid) == pid:
            return f"{key}-held"
    return board.identity


def lender(board: Board) -> leases.Holder | None:
    """The outermost hold on the board that this process runs inside."""
    return leases.holder_of(board.identity) if lease_key(board) != board.identity else None


def variables(board: Board) -> dict[str, str]:
    """The environment variables with which a command shares this process's lease."""
    held = f"{os.environ.get(_VARIABLE, '')} {lease_key(board)}-{os.getpid()}".strip()
    return {_VARIABLE: held, "HIL_BOARD": board.name}
