"""The agent's line to the host."""

import os
import select
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Callable, Optional

from hil.protocol.wire import Message, MessageReader, pack


class HostGone(BaseException):
    """The host hung up or fell silent. Whatever is under way is undone, and the agent ends."""


class RequestRefused(Exception):
    """A request cannot be served. The host turns `reason` into one of its faults."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class Link:
    def __init__(self) -> None:
        # Off descriptors 0 and 1, where anything might read or print.
        self.input, self._output = os.dup(0), os.dup(1)
        nothing = os.open(os.devnull, os.O_RDONLY)
        os.dup2(nothing, 0)
        os.close(nothing)
        os.dup2(2, 1)
        os.set_blocking(self._output, False)
        self.patience_s = 600.0  # how long the host may be silent
        self._reader = MessageReader()
        self._heard = time.monotonic()
        self._sending = False
        self._take_sample: Optional[Callable[[Message], None]] = None
        self._waiting_until: Optional[float] = None
        signal.signal(signal.SIGALRM, self._beat)

    @property
    def silent_at(self) -> float:
        return self._heard + self.patience_s

    def send(self, kind: str, /, **fields: Any) -> None:
        self.write(pack(kind, **fields))

    def write(self, data: bytes) -> None:
        self._sending = True
        try:
            rest = memoryview(data)
            while rest:
                if not select.select([self.input], [self._output], [], self.patience_s)[1]:
                    self.listen()  # A host that is not reading still pings, or may be waiting to send a sample.
                with suppress(BlockingIOError):
                    rest = rest[os.write(self._output, rest) :]
        except OSError:
            raise HostGone from None
        finally:
            self._sending = False

    def receive(self) -> Message:
        while (message := self._reader.next()) is None or message.kind == "ping":
            if message is None:
                self.listen(None)
        return message

    def listen(self, wait_s: Optional[float] = 0) -> None:
        """Take in what the host has sent, which shows that it is still there."""
        wait_s = max(0, self.silent_at - time.monotonic()) if wait_s is None else wait_s
        if select.select([self.input], [], [], wait_s)[0]:
            try:
                data = os.read(self.input, 1 << 18)
            except OSError:
                data = b""
            if not data:
                raise HostGone
            self._reader.feed(data)
            self._heard = time.monotonic()
            while self._take_sample and (message := self._reader.next()):
                if message.kind == "sample":
                    self._take_sample(message)
        elif time.monotonic() >= self.silent_at:
            raise HostGone

    @contextmanager
    def streaming(self, take_sample: Callable[[Message], None]) -> Iterator[None]:
        """Hand on each sample as soon as it has arrived."""
        self._take_sample = take_sample
        try:
            yield
        finally:
            self._take_sample = None

    @contextmanager
    def beating(self, interval_s: float) -> Iterator[None]:
        """Show the host that the board is alive. A timer does it, since a thread would make forking unsafe."""
        signal.setitimer(signal.ITIMER_REAL, interval_s, interval_s)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    @contextmanager
    def interruptible(self, deadline: float = float("inf")) -> Iterator[None]:
        """For a long wait that does not use the link. At any beat it may end with HostGone or TimeoutError."""
        self._waiting_until = deadline
        try:
            yield
        finally:
            self._waiting_until = None

    def _beat(self, *_: object) -> None:
        if self._waiting_until is not None:
            self.listen()
            if time.monotonic() >= self._waiting_until:
                raise TimeoutError
        if not self._sending and select.select([], [self._output], [], 0)[1]:  # A beat must never wait.
            with suppress(HostGone):  # not here, which may be in the middle of cleaning up
                self.send("beat")
