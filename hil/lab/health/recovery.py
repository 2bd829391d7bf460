"""The recovery ladder: restart the agent, reconnect, reboot over the console, power-cycle."""

import time
from collections.abc import Callable
from contextlib import suppress

from hil.errors import LabFault
from hil.lab.faults import BoardBusy, NoAccess, Unfit
from hil.lab.health.known_good import check_health
from hil.lab.station import Station

_RETRY_S = 0.5
_SILENT_REBOOT = "it rebooted without a word"


class Recovery:
    """Each rung ends with a health check, and the first to pass ends the climb."""

    def __init__(self, station: Station, mark: int) -> None:
        self._station, self._mark = station, mark
        self._timeouts = station.board.config.timeouts
        self.tried: list[str] = []
        self.fault: LabFault | None = None  # what is still wrong
        self.went_down: str | None = None  # the sign that the board itself did, and not just its link
        self.console: str | None = None  # up to the moment when the ladder rebooted the board

    def climb(self, *, lost_a_job: bool = False, reboot: bool = False) -> "Recovery":
        """`reboot` passes over the gentle rungs, if there is a way to."""
        station = self._station
        if reboot and (station.console or station.power_cycle):
            self.console, self.fault = station.console_since(self._mark), LabFault("its kernel reported a fault")
        else:
            self._restart_and_reconnect(lost_a_job)
        # After a panic the console can only be waited for in vain.
        if (
            self._is_worth_going_on()
            and (console := station.console)
            and not (self._saw("panic") and station.power_cycle)
        ):
            self._rung("reboot over the console", lambda: console.reboot(self._timeouts.boot_s), self._timeouts.boot_s)
        if self._is_worth_going_on() and station.power_cycle:
            self._rung("power-cycle", station.power_cycle, self._timeouts.boot_s)
        station.last_boot_id = None
        return self

    def account(self) -> str:
        """What to tell whoever has to mend the board."""
        sign = self._saw("panic", "oops", "lockup", "npu-hang")
        return f"Tried: {', '.join(self.tried)}{f'; {sign}' if sign else ''}."

    def _restart_and_reconnect(self, lost_a_job: bool) -> None:
        station = self._station
        if not self._saw("panic", "reboot"):
            self._rung("restart the agent", station.driver.restart)
        if station.power_cycle and self._saw("panic") and not self._saw("reboot"):
            self.fault = LabFault("its kernel panicked")  # connecting could only time out
        elif not self.tried or self._is_worth_going_on():
            self._rung("reconnect", station.driver.close, self._time_to_come_back_s() if lost_a_job else 0)
        self.console = station.console_since(self._mark)
        if lost_a_job:
            self.went_down = self._saw("panic", "reboot") or self._silent_sign()

    def _time_to_come_back_s(self) -> float:
        """Long enough to boot, if the board is doing so by itself or nothing else can be done for it."""
        if self._station.board.config.local:
            return 0
        if self._saw("reboot") or not (self._station.console or self._station.power_cycle):
            return self._timeouts.boot_s
        return 0 if self._saw("panic") else min(self._timeouts.connect_s, self._timeouts.boot_s)

    def _silent_sign(self) -> str | None:
        station = self._station
        with suppress(LabFault):
            return _SILENT_REBOOT if station.driver.boot_id() != station.last_boot_id else None
        if station.console:
            with suppress(LabFault):
                answer = station.console.run("cat /proc/sys/kernel/random/boot_id", 2 * self._timeouts.connect_s)
                has_rebooted = answer.returncode == 0 and (station.last_boot_id or "") not in answer.output
                return _SILENT_REBOOT if has_rebooted else None
        return None if isinstance(self.fault, NoAccess) else "it stopped answering"

    def _saw(self, *kinds: str) -> str | None:
        return self._station.console_shows(self._mark, *kinds)

    def _is_worth_going_on(self) -> bool:
        return self.fault is not None and not isinstance(self.fault, NoAccess | BoardBusy | Unfit)

    def _rung(self, name: str, action: Callable[[], None], patience_s: float = 0) -> None:
        self.tried.append(name)
        try:
            self._station.verify()
            self._act(action)
            self._await_health(time.monotonic() + patience_s)
        except LabFault as fault:
            self.fault = fault
        else:
            self.fault = None

    def _act(self, action: Callable[[], None]) -> None:
        try:
            action()
        except LabFault as fault:  # a broken switch must not hide why it was needed
            raise LabFault(f"{str(self.fault).rstrip('.')}. Then {fault}" if self.fault else str(fault)) from None

    def _await_health(self, deadline: float) -> None:
        driver = self._station.driver
        if len(self.tried) > 1 or self.fault:
            driver.close()
        while True:
            try:
                return check_health(self._station.board, driver)
            except LabFault as fault:
                if isinstance(fault, BoardBusy | Unfit) or time.monotonic() >= deadline:
                    raise
            driver.close()
            time.sleep(_RETRY_S)
