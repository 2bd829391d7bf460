"""Who holds each board and whether it is quarantined. This reads the lab's state files, and touches no board."""

from collections.abc import Iterable
from dataclasses import dataclass

from hil.lab.health import quarantine
from hil.lab.inventory.board import Board
from hil.lab.leasing import leases, queue


@dataclass(frozen=True)
class BoardStatus:
    board: Board
    holder: leases.Holder | None
    waiting: int  # The number of jobs that are queued for the board.
    quarantined: quarantine.Quarantine | None

    @property
    def state(self) -> str:
        if self.quarantined:
            return "quarantined"
        return "leased" if self.holder else "free"


def statuses_of(boards: Iterable[Board]) -> list[BoardStatus]:
    wanted = queue.wanted()
    return [
        BoardStatus(board, leases.holder_of(board.identity), wanted.count(board.identity), quarantine.of(board))
        for board in boards
    ]
