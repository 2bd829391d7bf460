"""Hands out boards that work, and looks after those that do not."""

import atexit
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path

from hil.errors import LabFault
from hil.lab.drivers import LockRequest
from hil.lab.drivers.agent.driver import AgentDriver
from hil.lab.faults import BoardBusy, NoAccess
from hil.lab.health import quarantine
from hil.lab.health.known_good import check_health
from hil.lab.inventory import Inventory, single_board
from hil.lab.inventory.board import Board
from hil.lab.inventory.profiles import HOST
from hil.lab.inventory.schema import BoardConfig
from hil.lab.leasing import holds, leases
from hil.lab.session import Session, named
from hil.lab.station import Station
from hil.lab.transports.local import LocalTransport
from hil.places import cache_dir

QUEUE_TIMEOUT_S = 1800.0
_NO_ACCESS_S = 60  # before a refused login is tried again: servers ban those who insist


class Lab:
    """One for each process."""

    def __init__(self, inventory: Inventory, queue_timeout_s: float = QUEUE_TIMEOUT_S) -> None:
        self.inventory, self._queue_timeout_s = inventory, queue_timeout_s
        self._stations: dict[Board, Station] = {}
        self._no_access: dict[Board, tuple[float, str]] = {}
        self._opened = time.time()

    def usable(self, board: Board) -> bool:
        """A board is usable unless it is quarantined and not yet due another health check."""
        quarantined = quarantine.of(board)
        return quarantined is None or quarantined.is_due_a_check

    def why_quarantined(self, board: Board) -> str | None:
        return named(board, self._why_not(board)) if quarantine.of(board) else None

    @contextmanager
    def lease(self, candidates: Sequence[Board], purpose: str) -> Iterator[Session]:
        """A session on the first candidate that is free and answers."""
        queued_at = time.monotonic()
        faults: dict[Board, str] = {}
        while boards := self._worth_trying([board for board in candidates if board not in faults]):
            with ExitStack() as stack:
                held = stack.enter_context(ExitStack())
                board = held.enter_context(self.reserve(boards, purpose, queued_at))
                if not self._worth_trying([board]):  # its last holder has just quarantined it
                    continue
                try:
                    station = held.enter_context(self.open_station(board, purpose, queued_at))
                    session = stack.enter_context(self._session(station, [*faults.values()]))
                except LabFault as fault:
                    faults[board] = named(board, fault.problem)
                    continue
                session.letting_go = partial(self._letting_go, session, held, purpose)
                yield session
                return
        reasons = [faults.get(board) or named(board, self._why_not(board)) for board in candidates]
        raise LabFault("\n".join(reasons) or f"there is no board for {purpose}")

    @contextmanager
    def reserve(self, boards: Sequence[Board], purpose: str, queued_at: float | None = None) -> Iterator[Board]:
        """Takes the lease alone. It does not connect to the board or look at its health."""
        queued_at = queued_at or time.monotonic()
        keys = [holds.lease_key(board) for board in boards]
        lease = leases.acquire(keys, purpose, queued_at + self._queue_timeout_s, queued_at)
        if lease is None:
            states = [f"'{board.name}' is {_occupation(key)}" for board, key in zip(boards, keys, strict=True)]
            raise BoardBusy(f"no board came free within {self._queue_timeout_s:g} s: {'; '.join(states)}.")
        try:
            yield boards[keys.index(lease.key)]
        finally:
            lease.release()

    @contextmanager
    def open_station(self, board: Board, purpose: str, queued_at: float | None = None) -> Iterator[Station]:
        """Gives the driver, console and power switch of a board that the caller has reserved."""
        if board not in self._stations:
            self._stations[board] = Station(board)
        station, waited_s = self._stations[board], time.monotonic() - (queued_at or time.monotonic())
        lender, wait_s = holds.lender(board), max(1.0, self._queue_timeout_s - waited_s)
        try:
            station.begin(LockRequest(str(lender or leases.Holder.me(purpose)), wait_s, lent=lender is not None))
            yield station
        finally:
            station.end()

    def close(self) -> None:
        while self._stations:
            self._stations.popitem()[1].close()

    @contextmanager
    def _session(self, station: Station, faults_met: list[str]) -> Iterator[Session]:
        session = Session(station, faults_met)
        self._admit(session)
        try:
            yield session
        except (KeyboardInterrupt, SystemExit, GeneratorExit):
            raise  # without waiting for a reboot; the next lease will recover the board
        except BaseException as error:
            session.note(error)
            self._recover_or_exclude(session)
            raise
        self._recover_or_exclude(session)

    @contextmanager
    def _letting_go(self, session: Session, held: ExitStack, purpose: str) -> Iterator[None]:
        if problem := self._recover_or_exclude(session):
            raise BoardBusy(problem, session.board.name)
        held.close()
        try:
            yield
        except Exception:
            self._take_back(session.board, held, purpose)
            raise
        self._take_back(session.board, held, purpose)

    def _take_back(self, board: Board, held: ExitStack, purpose: str) -> None:
        held.enter_context(self.reserve([board], purpose))
        if quarantine.of(board):
            raise BoardBusy(self._why_not(board), board.name)
        held.enter_context(self.open_station(board, purpose))

    def _admit(self, session: Session) -> None:
        board, driver, quarantined = session.board, session.station.driver, quarantine.of(session.board)
        try:
            if quarantined:
                driver.close()
                check_health(board, driver)
                quarantine.lift(board)
            session.identify()
        except LabFault as fault:
            session.note(fault)
            if remaining := self._exclude(board, fault) if quarantined else self._recover_or_exclude(session):
                raise LabFault(remaining) from None
            session.faults_met.append(named(board, f"recovered from: {fault.problem}"))
            session.identify()

    def _recover_or_exclude(self, session: Session) -> str | None:
        """Returns what is still wrong with the board afterwards, if anything."""
        fault, recovery = session.fault, session.recover()
        if isinstance(fault, NoAccess | BoardBusy):
            return self._exclude(session.board, fault)
        if recovery and recovery.fault:
            return self._exclude(session.board, recovery.fault, recovery.account())
        return None

    def _exclude(self, board: Board, fault: LabFault, account: str = "") -> str:
        if isinstance(fault, NoAccess):
            self._no_access[board] = (time.monotonic() + _NO_ACCESS_S, fault.problem)
        if isinstance(fault, NoAccess | BoardBusy):
            return fault.problem
        reason = fault.problem.rstrip(".") + "."
        quarantine.impose(board, f"{reason} {account}".rstrip())
        return self._why_not(board)

    def _worth_trying(self, boards: Sequence[Board]) -> list[Board]:
        boards = [board for board in boards if self._no_access.get(board, (0, ""))[0] < time.monotonic()]
        if usable := [board for board in boards if self.usable(board)]:
            return usable
        # With nothing else to try, look again at what an earlier run gave up on: it may have been mended since.
        records = {board: quarantine.of(board) for board in boards}
        return [board for board, it in records.items() if not it or (not it.by_hand and it.checked < self._opened)]

    def _why_not(self, board: Board) -> str:
        quarantined = quarantine.of(board)
        if quarantined is None:
            return self._no_access.get(board, (0, "not usable"))[1]
        remedy = f"hil boards release {board.name}" if quarantined.by_hand else f"hil doctor --board {board.name}"
        return f"{quarantined.reason.rstrip('.')}. It is quarantined; once it is mended, run `{remedy}`."


def host_session() -> Session:
    """This machine's own Python, without a lease. The agent is kept for the life of the process."""
    return _host_session(cache_dir().absolute(), os.getpid())


@cache
def _host_session(folder: Path, _pid: int) -> Session:
    board = single_board(HOST, BoardConfig(soc=HOST, local=True, workdir=str(folder / "reference-agent")))
    station = Station(board, AgentDriver(board, LocalTransport(), preload_wheel=True))
    atexit.register(station.close)
    return Session(station, [])


def _occupation(key: str) -> str:
    holder = leases.holder_of(key)
    return f"held by {holder}" if holder else "promised to an earlier request"
