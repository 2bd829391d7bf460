"""One board with all that is wired to it. It keeps its connection from one lease to the next."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import import_module

from hil.errors import LabFault
from hil.lab.drivers import Driver, LockRequest
from hil.lab.drivers.agent.driver import AgentDriver
from hil.lab.inventory.board import Board
from hil.lab.leasing import holds
from hil.lab.leasing.broker import Broker
from hil.lab.transports import Transport, power
from hil.lab.transports.console import Console, kernel_events
from hil.lab.transports.local import LocalTransport
from hil.lab.transports.ssh_config import SshConfig
from hil.protocol.board import BoardInfo


class Station:
    def __init__(self, board: Board, driver: Driver | None = None) -> None:
        config = board.config
        self.board = board
        self.console: Console | None = None  # open, and so only during a lease
        self.console_problem: str | None = None
        self.power_cycle: Callable[[], None] | None = None
        self.last_boot_id: str | None = None
        self.variables: Mapping[str, str] = {}
        self._broker = _broker(board)
        self.ssh = config.ssh
        self._driver = None if self._broker else driver or _driver(board, config.ssh)

    @property
    def driver(self) -> Driver:
        assert self._driver, "a brokered board has no driver before its first lease"
        return self._driver

    def begin(self, claim: LockRequest) -> None:
        """`end` must follow, even if this fails."""
        config = self.board.config
        serial = config.serial
        self.power_cycle = partial(power.cycle, config.power) if config.power else None
        if self._broker:
            access = self._broker.acquire(claim.wait_s)
            serial, self.power_cycle = serial or access.serial, self.power_cycle or access.power_cycle
            self.variables = access.variables
            self._connect_through(access.ssh)
        self.driver.begin(claim)
        if serial:
            self._open_console(Console(serial))

    def end(self) -> None:
        if self._driver:
            self._driver.end()
        self.free_console()
        if self._broker:
            self._broker.release()

    def free_console(self) -> None:
        console, self.console = self.console, None
        if console:
            with suppress(LabFault):
                console.close()

    def close(self) -> None:
        if self._driver:
            self._driver.close()
        if self._broker:
            self._broker.close()

    def verify(self) -> None:
        """Raises BoardBusy if the board has been given to somebody else."""
        if self._broker:
            self._broker.verify()

    def info(self, reported: BoardInfo | None = None) -> BoardInfo:
        board, fingerprint = self.board, self.driver.fingerprint()
        if reported:
            fingerprint = replace(fingerprint, hashes={**fingerprint.hashes, **reported.fingerprint.hashes})
        identified = board.profile.recognises(fingerprint.compatible)
        return BoardInfo(board.name, board.soc, board.simulated, identified, fingerprint, board.profile.npu)

    def mark(self) -> int:
        return self.console.mark() if self.console else 0

    def console_since(self, mark: int) -> str | None:
        return self.console.since(mark) if self.console else None

    def console_shows(self, mark: int, *kinds: str) -> str | None:
        events = kernel_events(self.console_since(mark) or "")
        return next((f"the console shows '{event.line}'" for event in events if event.kind in kinds), None)

    def _connect_through(self, ssh: SshConfig) -> None:
        if ssh != self.ssh:
            if self._driver:
                self._driver.close()
            self.ssh, self._driver, self.last_boot_id = ssh, _driver(self.board, ssh), None

    def _open_console(self, console: Console) -> None:
        """A board without its console still gives evidence, with the console shown as not collected."""
        try:
            console.open()
        except LabFault as fault:
            self.console_problem = str(fault)
        else:
            self.console, self.console_problem = console, None


def import_transports(boards: Iterable[Board]) -> None:
    """Call it before the first lease, which would otherwise hold its board while fabric is imported."""
    if any(board.config.ssh or board.config.labgrid for board in boards):
        import_module("hil.lab.transports.ssh")


def _driver(board: Board, ssh: SshConfig | None) -> Driver:
    if not board.has_agent:
        from hil.lab.drivers.android.driver import BenchmarkDriver

        return BenchmarkDriver(board)
    return AgentDriver(board, _transport(board, ssh))


def _transport(board: Board, ssh: SshConfig | None) -> Transport:
    if ssh:
        from hil.lab.transports.ssh import SshTransport  # fabric takes a while to import

        return SshTransport(ssh, board.config.timeouts, board.name)
    if board.config.adb:
        from hil.lab.transports.adb import AdbTransport

        return AdbTransport(board.config.adb)
    assert board.config.local, f"{board.config.route_name} has no transport"
    return LocalTransport()


def _broker(board: Board) -> Broker | None:
    if not board.config.labgrid:
        return None
    from hil.lab.leasing.labgrid.broker import LabgridBroker, LentPlace

    return (LentPlace if holds.lender(board) else LabgridBroker)(board.config.labgrid, board.name)
