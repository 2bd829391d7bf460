"""Lets idle boards help with one long check. Each is given back as soon as anybody else wants it."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from hil.errors import LabFault
from hil.lab.faults import BoardBusy
from hil.lab.health import quarantine
from hil.lab.inventory import Inventory
from hil.lab.inventory.board import Board
from hil.lab.lab import Lab
from hil.lab.leasing import holds, leases, queue
from hil.lab.session import Session

# Its arguments are the helping board's session, and a function that returns true once the board must be given back.
SessionWork = Callable[[Session, Callable[[], bool]], None]

_LOOK_S = 0.05
# A board must be idle for a while before it helps, since a worker also releases its board between two cases. The wait
# grows after each lease, in case such a gap was mistaken for idleness.
_FIRST_IDLE_S, _GROWTH, _LONGEST_IDLE_S = 0.1, 8, 30.0


@dataclass
class Siblings:
    """Borrows idle boards that have the same BSP as the board that runs a check."""

    inventory: Inventory
    purpose: str
    _unusable: set[Board] = field(default_factory=set)

    @contextmanager
    def helping(
        self, main: Session, boards: Sequence[Board], work: SessionWork, is_wanted: Callable[[], bool]
    ) -> Iterator[None]:
        """While the block lasts, do `work` on a thread for each idle board. Lab faults are noted in `main`."""
        finished = threading.Event()
        with ThreadPoolExecutor(max(1, len(boards)), "hil-sibling") as pool:
            try:
                helpers = [pool.submit(self._help, main, board, work, is_wanted, finished) for board in boards]
                yield
            finally:
                finished.set()
        for helper in helpers:
            helper.result()

    def _help(
        self, main: Session, board: Board, work: SessionWork, is_wanted: Callable[[], bool], finished: threading.Event
    ) -> None:
        """Watch one board, and lease it for `work` whenever it has been idle for long enough."""
        key, idle_s, busy_at = holds.lease_key(board), _FIRST_IDLE_S, time.monotonic()

        def must_leave() -> bool:
            return finished.is_set() or key in queue.wanted()

        with closing(Lab(self.inventory, queue_timeout_s=0)) as lab:  # A lab serves only one thread.
            while board not in self._unusable and not finished.wait(_LOOK_S):
                if leases.holder_of(key) or key in queue.wanted():
                    busy_at = time.monotonic()
                elif time.monotonic() - busy_at >= idle_s and is_wanted() and not quarantine.of(board):
                    self._lease(lab, main, board, lambda session: work(session, must_leave))
                    idle_s, busy_at = min(_LONGEST_IDLE_S, idle_s * _GROWTH), time.monotonic()

    def _lease(self, lab: Lab, main: Session, board: Board, work: Callable[[Session], None]) -> None:
        session = None
        try:
            with lab.lease([board], self.purpose) as session:
                if _bsp_and_simulated(session) == _bsp_and_simulated(main):
                    work(session)
                else:
                    self._unusable.add(board)
                main.faults_met.extend(session.faults_met)
        except BoardBusy:
            pass
        except LabFault as fault:
            if session or quarantine.of(board):  # A lease that was merely refused is no fault of the board.
                self._unusable.add(board)
                main.faults_met.append(str(fault))


def _bsp_and_simulated(session: Session) -> tuple[str | None, bool]:
    return session.info.fingerprint.bsp, session.info.simulated
