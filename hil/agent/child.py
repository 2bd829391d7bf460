"""A forked child in a process group of its own, which cannot outlive the agent."""

import ctypes
import fcntl
import os
import select
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Callable, NoReturn, Optional

from hil.agent.link import Link

LIBC = ctypes.CDLL(None)
TIME_TO_DIE_S = 5.0
_UNBUFFERED = 2
_LOG_PERROR = 0x20
_RLIMIT_CORE = 4
_DESCRIPTORS_IN_USE = 256

Sink = Callable[[bytes], None]


class Child:
    """`body` is given one pipe for each sink. The first is its standard output. `keep` are other descriptors for it."""

    def __init__(
        self, link: Link, body: Callable[[Sequence[int]], None], sinks: Sequence[Sink], keep: Sequence[int] = ()
    ) -> None:
        self._link = link
        self._wakeup = _child_signals()
        self.returncode: Optional[int] = None  # negative for a signal
        pipes = [os.pipe() for _ in sinks]
        self._lifeline = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            _become_child(body, [write for _, write in pipes], self._lifeline[0], keep)
        self._sinks = {read: sink for (read, _), sink in zip(pipes, sinks)}
        for read, write in pipes:
            os.close(write)
            os.set_blocking(read, False)

    def wait(self, deadline: Callable[[], float]) -> bool:
        """Feed the sinks until the child has ended, or else until the deadline, which they may move."""
        while not self._has_ended():
            now = time.monotonic()
            if now >= deadline():
                self._drain()  # if this process was the slow one, news may be waiting
                if now >= deadline():
                    return self._has_ended()
            wait_s = max(0, min(deadline(), self._link.silent_at) - now)
            ready = select.select([self._wakeup, self._link.input, *self._sinks], [], [], wait_s)[0]
            for descriptor in self._sinks.keys() & ready:
                self._read(descriptor)
            if self._wakeup in ready:
                os.read(self._wakeup, 4096)
            if self._link.input in ready or now >= self._link.silent_at:
                self._link.listen()
        self._drain()
        return True

    def kill(self) -> bool:
        """End it and all that it started. False if it is stuck in the kernel, where SIGKILL does not reach."""
        for descriptor in reversed(self._lifeline):  # the writing end first, so that the kernel has someone to tell
            os.close(descriptor)
        if self.returncode is None:
            for kill in (os.killpg, os.kill):
                with suppress(OSError):
                    kill(self.pid, signal.SIGKILL)
        deadline = time.monotonic() + TIME_TO_DIE_S
        while not self._has_ended() and select.select([self._wakeup], [], [], max(0, deadline - time.monotonic()))[0]:
            os.read(self._wakeup, 4096)
        self._drain()
        for descriptor in self._sinks:
            os.close(descriptor)
        return self.returncode is not None

    def left_others_running(self) -> bool:
        try:
            os.killpg(self.pid, 0)
        except OSError:
            return False
        return True

    def _has_ended(self) -> bool:
        if self.returncode is None:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            self.returncode = os.waitstatus_to_exitcode(status) if pid else None
        return self.returncode is not None

    def _drain(self) -> None:
        for descriptor in list(self._sinks):
            self._read(descriptor)

    def _read(self, descriptor: int) -> None:
        with suppress(BlockingIOError):
            if data := os.read(descriptor, 1 << 20):  # all that a pipe can hold
                self._sinks[descriptor](data)
            else:
                os.close(descriptor)
                del self._sinks[descriptor]


def prepare_for_children() -> None:
    # Delegates log with printf, and what C has buffered is lost in a crash.
    with suppress(ValueError):
        LIBC.setvbuf(ctypes.c_void_p.in_dll(LIBC, "stdout"), None, _UNBUFFERED, ctypes.c_size_t(0))
    # Qualcomm's FastRPC says only in syslog why it cannot reach the DSP. This copies such lines to the job's log.
    LIBC.openlog(None, _LOG_PERROR, 0)
    # A core dump would take longer than the job, and fill the disk.
    LIBC.setrlimit(_RLIMIT_CORE, (ctypes.c_uint64 * 2)())


@cache
def _child_signals() -> int:
    """A descriptor that becomes readable when a child ends. Its pipes will not do: its own children may hold them."""
    read, write = os.pipe()
    os.set_blocking(write, False)
    signal.set_wakeup_fd(write, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    return read


def _become_child(
    body: Callable[[Sequence[int]], None], pipes: Sequence[int], lifeline: int, keep: Sequence[int]
) -> NoReturn:
    try:
        os.setsid()
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGCHLD, signal.SIGALRM, signal.SIGINT):
            signal.signal(number, signal.SIG_DFL)
        os.dup2(pipes[0], 1)
        os.dup2(pipes[0], 2)
        kept = sorted([2, *pipes, lifeline, *keep])
        for low, high in zip(kept, [*kept[1:], kept[-1] + _DESCRIPTORS_IN_USE]):
            os.closerange(low + 1, high)
        _hang_on(lifeline)
        body(pipes)
        os._exit(0)
    finally:
        os._exit(70)


def _hang_on(lifeline: int) -> None:
    """Have the kernel kill this whole process group once the agent's end of the pipe closes, for whatever reason."""
    os.set_inheritable(lifeline, True)
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    if select.select([lifeline], [], [], 0)[0]:
        os._exit(0)
