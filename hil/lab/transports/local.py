"""This machine as a board, and the channel to a process on it: that board's shell, or a client such as adb."""

import os
import select
import signal
import socket
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from hil.lab.transports import Channel

_ERRORS_KEPT = 8192
_TIME_TO_LEAVE_S = 10


class LocalRoute(NamedTuple):
    has_own_workdir: bool  # one that is named after the board

    def address(self, board_name: str) -> tuple[object, ...]:
        return socket.gethostname(), board_name if self.has_own_workdir else None


class LocalTransport:
    def start(self, command: str) -> Channel:
        return ProcessChannel(["/bin/sh", "-c", command])

    def close(self) -> None:
        """There is no connection."""


class ProcessChannel:
    def __init__(self, argv: Sequence[str]) -> None:
        pipe = subprocess.PIPE
        # In a session of its own Ctrl-C passes it by: it sees its input end instead, and cleans up.
        self._process = subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0, start_new_session=True)
        assert self._process.stdin
        assert self._process.stdout
        assert self._process.stderr
        self._input, self._output, self._stderr = self._process.stdin, self._process.stdout, self._process.stderr
        self._errors = b""
        for stream in (self._input, self._stderr):
            os.set_blocking(stream.fileno(), False)

    def send(self, data: bytes, timeout_s: float) -> None:
        if self._input.closed:
            raise BrokenPipeError
        rest = memoryview(data)
        while rest:
            self._wait_for(self._input.fileno(), select.POLLOUT, timeout_s)
            rest = rest[self._input.write(rest) or 0 :]

    def receive(self, timeout_s: float) -> bytes:
        self._wait_for(self._output.fileno(), select.POLLIN, timeout_s)
        return self._output.read(1 << 16)

    def errors(self) -> str:
        while not self._stderr.closed and (chunk := self._stderr.read(1 << 16)):
            self._errors = (self._errors + chunk)[-_ERRORS_KEPT:]
        return self._errors.decode(errors="replace")

    def close(self) -> None:
        self.errors()
        for stream in (self._input, self._output, self._stderr):
            stream.close()
        if not self._has_ended():
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._has_ended()

    def _has_ended(self) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_TIME_TO_LEAVE_S)
        return self._process.returncode is not None

    def _wait_for(self, descriptor: int, event: int, timeout_s: float) -> None:
        poll = select.poll()
        poll.register(descriptor, event)
        poll.register(self._stderr, select.POLLIN)  # unread, a full pipe would stop the process
        while events := dict(poll.poll(timeout_s * 1000)):
            if descriptor in events:
                return
            self.errors()
            if events[self._stderr.fileno()] & select.POLLHUP:
                poll.unregister(self._stderr)
        raise TimeoutError
