"""A device's shell. Only sh and toybox are assumed."""

import re
import secrets
import shlex
import time
from collections.abc import Callable
from contextlib import closing, suppress

from hil.lab.drivers import FinishedCommand
from hil.lab.faults import LinkLost
from hil.lab.transports import Channel, Transport

# adb exits with 0 when the link drops, so the status comes in a last line. adbd gives each command a process group,
# which is killed once the input ends: when the deadline passes, the link drops or this process dies.
_SCRIPT = "exec 3<&0; (read _ <&3; kill -9 0) >/dev/null 2>&1 & sh -c {command} </dev/null 3<&-; echo {end}$?; kill $!"
_MAX_OUTPUT = 1 << 30


class Device:
    def __init__(self, transport: Transport, link_s: float) -> None:
        self.transport = transport
        self._link_s = link_s

    def run(
        self, command: str, timeout_s: float, progress: Callable[[bytes], float | None] | None = None
    ) -> FinishedCommand:
        """`progress` sees each piece of output, and may give the seconds to a new deadline."""
        return self._finish(_SCRIPT, command, b"", timeout_s, progress)

    def output(self, command: str) -> bytes:
        """Runs a quick command. If it does not finish, the link is taken to be dead."""
        finished = self.run(command, 4 * self._link_s)
        if finished.status is None:
            raise LinkLost(f"the device did not finish `{command:.60}` within {4 * self._link_s:g} s")
        return finished.stdout

    def text(self, command: str) -> str:
        return self.output(command).decode(errors="replace")

    def write(self, path: str, data: bytes, mode: int) -> str | None:
        """All of the file or none. Gives the device's complaint, if any."""
        target, part = shlex.quote(path), shlex.quote(f"{path}.{secrets.token_hex(4)}.part")
        store = f"head -c {len(data)} >{part} && [ $(wc -c <{part}) -eq {len(data)} ] && chmod {mode:o} {part}"
        command = f"{store} && mv -f {part} {target} || {{ rm -f {part}; exit 1; }}"
        finished = self._finish("sh -c {command}; echo {end}$?", command, data, 4 * self._link_s, None)
        if finished.status is None:
            raise LinkLost(f"the device stopped answering while {path} was being written")
        return (finished.stderr.strip() or "it was cut short") if finished.status else None

    def _finish(
        self,
        script: str,
        command: str,
        stdin: bytes,
        timeout_s: float,
        progress: Callable[[bytes], float | None] | None,
    ) -> FinishedCommand:
        end = f"hil-status-{secrets.token_hex(8)}="
        output = bytearray()
        with closing(self.transport.start(script.format(command=shlex.quote(command), end=end))) as channel:
            self._send(channel, stdin)
            deadline = time.monotonic() + timeout_s
            last_line = re.compile(rf"{end}(\d+)\n".encode())
            while len(output) < _MAX_OUTPUT and (data := self._receive(channel, deadline)) is not None:
                output += data
                if status := last_line.search(output, max(0, len(output) - len(data) - 64)):
                    return FinishedCommand(int(status[1]), bytes(output[: status.start()]), self._last_errors(channel))
                if progress and (renewed_s := progress(data)) is not None:
                    deadline = time.monotonic() + renewed_s
            return FinishedCommand(None, bytes(output), channel.errors())

    def _send(self, channel: Channel, data: bytes) -> None:
        try:
            channel.send(data, self._link_s)
        except TimeoutError:
            raise LinkLost(f"the device took no data for {self._link_s:g} s") from None
        except OSError:
            pass  # the command has ended, and its output says why

    def _receive(self, channel: Channel, deadline: float) -> bytes | None:
        """None at the deadline. adb keeps waiting for a device that has died, so a silence is looked into."""
        while (left_s := deadline - time.monotonic()) > 0:
            try:
                if data := channel.receive(min(left_s, self._link_s)):
                    return data
                raise LinkLost(f"adb lost the device: {channel.errors().strip()[-300:] or 'the connection ended'}")
            except TimeoutError:
                self._expect_a_sign_of_life()
        return None

    def _expect_a_sign_of_life(self) -> None:
        with closing(self.transport.start("echo")) as channel, suppress(TimeoutError):
            if channel.receive(self._link_s):
                return
        raise LinkLost(f"the device has not answered for {self._link_s:g} s")

    def _last_errors(self, channel: Channel) -> str:
        """They travel apart from the output, and may be a moment behind it."""
        with suppress(TimeoutError):  # the command left something running
            channel.receive(0.2)
        return channel.errors()
