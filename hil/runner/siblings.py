"""Idle boards help with one long check, and give way as soon as anybody else wants them."""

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

Help = Callable[[Session, Callable[[], bool]], None]

_LOOK_S = 0.05
# A worker lets go of its board between two cases. Each time that such a gap is taken for idleness, the wait grows.
_FIRST_IDLE_S, _GROWTH, _LONGEST_IDLE_S = 0.1, 8, 30.0


@dataclass
class Siblings:
    inventory: Inventory
    purpose: str
    _lost: set[Board] = field(default_factory=set)

    @contextmanager
    def helping(
        self, main: Session, boards: Sequence[Board], work: Help, is_wanted: Callable[[], bool]
    ) -> Iterator[None]:
        """Does `work` on a thread for each board that is idle. Their faults are noted in the main session."""
        over = threading.Event()
        with ThreadPoolExecutor(max(1, len(boards)), "hil-sibling") as pool:
            try:
                helpers = [pool.submit(self._help, main, board, work, is_wanted, over) for board in boards]
                yield
            finally:
                over.set()
        for helper in helpers:
            helper.result()

    def _help(
        self, main: Session, board: Board, work: Help, is_wanted: Callable[[], bool], over: threading.Event
    ) -> None:
        key, idle_s, busy_at = holds.lease_key(board), _FIRST_IDLE_S, time.monotonic()
        with closing(Lab(self.inventory, queue_timeout_s=0)) as lab:  # A lab serves only one thread.
            while board not in self._lost and not over.wait(_LOOK_S):
                if leases.holder_of(key) or key in queue.wanted():
                    busy_at = time.monotonic()
                elif time.monotonic() - busy_at >= idle_s and is_wanted() and not quarantine.of(board):
                    self._lease(
                        lab, main, board, lambda session: work(session, lambda: over.is_set() or key in queue.wanted())
                    )
                    idle_s, busy_at = min(_LONGEST_IDLE_S, idle_s * _GROWTH), time.monotonic()

    def _lease(self, lab: Lab, main: Session, board: Board, work: Callable[[Session], None]) -> None:
        session = None
        try:
            with lab.lease([board], self.purpose) as session:
                if _kind(session) == _kind(main):
                    work(session)
                else:
                    self._lost.add(board)
                main.faults_met.extend(session.faults_met)
        except BoardBusy:
            pass
        except LabFault as fault:
            if session or quarantine.of(board):  # Otherwise somebody else has it, or it may not be used.
                self._lost.add(board)
                main.faults_met.append(str(fault))


def _kind(session: Session) -> tuple[str | None, bool]:
    return session.info.fingerprint.bsp, session.info.simulated
