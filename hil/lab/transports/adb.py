"""Boards behind adb, through its command-line client."""

import re
import subprocess

from pydantic import Field

from hil.config import BoardPath, Push, Strict
from hil.errors import LabFault
from hil.lab.faults import NoAccess
from hil.lab.transports import Channel
from hil.lab.transports.local import ProcessChannel

_CLIENT_TIMEOUT_S = 20
_NO_ACCESS = {
    "unauthorized": "Accept this computer's key on the device's screen.",
    "permissions": "Add a udev rule for the device, and this user to its group (on Debian, plugdev).",
}


class AdbConfig(Strict):
    short_form = "serial"

    serial: str = Field(pattern=r"^[^-\s]\S*$")  # as `adb devices` lists it; HOST:PORT is connected first
    server_port: int | None = Field(default=None, gt=0, lt=65536)  # of an adb server other than the default one
    benchmark_model: BoardPath | None = None  # makes this an Android device, which has no Python
    libraries: tuple[Push, ...] = ()  # for Android: what delegates open by name, such as QNN's backends and skels

    def address(self, _board_name: str) -> tuple[object, ...]:
        return self.serial, self.server_port


class AdbTransport:
    def __init__(self, config: AdbConfig) -> None:
        self._serial = config.serial
        self._adb = ["adb", *(["-P", str(config.server_port)] if config.server_port else [])]
        self._is_on_network = bool(re.search(r":\d+$", config.serial))
        self._is_connected = False

    def start(self, command: str) -> Channel:
        if not self._is_connected:
            self._connect()
        return ProcessChannel([*self._adb, "-s", self._serial, "shell", "-T", command])

    def close(self) -> None:
        """Leaves the server's connection alone, which other processes share."""
        self._is_connected = False

    def _connect(self) -> None:
        problem = self._problem()
        if problem and self._is_on_network:
            # After a reboot the server still lists the device, and every command hangs.
            self._client("disconnect", self._serial)
            said = self._client("connect", self._serial)
            problem = self._problem() if "connected to" in said else said
        if problem:
            for word, remedy in _NO_ACCESS.items():
                if word in problem:
                    raise NoAccess(f"adb may not use {self._serial}: {problem}. {remedy}")
            raise LabFault(f"adb cannot reach {self._serial}: {problem}. Compare `adb.serial` with `adb devices`.")
        if "shell_v2" not in self._client("-s", self._serial, "features"):
            raise NoAccess(f"the adbd of {self._serial} mangles binary data. Use Android 7 or newer, or a newer adbd.")
        self._is_connected = True

    def _problem(self) -> str | None:
        said = self._client("-s", self._serial, "shell", "echo", "hil-$((1))")
        return None if "hil-1" in said else said.partition("\n")[0].rstrip(".") or "no answer"

    def _client(self, *arguments: str) -> str:
        try:
            done = subprocess.run(
                [*self._adb, *arguments],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_CLIENT_TIMEOUT_S,
                start_new_session=True,  # it may start the server, which Ctrl-C must not reach
                check=False,
            )
        except subprocess.TimeoutExpired:
            return f"no answer within {_CLIENT_TIMEOUT_S} s"
        except OSError as error:
            raise NoAccess(f"cannot run adb ({error.strerror}). Install it and put it on the PATH.") from None
        lines = (done.stdout + done.stderr).decode(errors="replace").splitlines()
        return "\n".join(line for line in lines if not line.startswith("* daemon")).strip()
