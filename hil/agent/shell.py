"""The commands of `board.shell`, and whatever they leave running."""

import ctypes
import hashlib
import os
import re
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Optional

from hil.agent.child import LIBC, Child
from hil.agent.link import Link, RequestRefused
from hil.agent.logs import BoundedLog
from hil.agent.processes import stamp_of
from hil.agent.sensors import read
from hil.protocol.wire import Message, pack

# Every command gets this variable. It marks the daemons too, which leave the command's process group.
OWNER_VARIABLE = "HIL_STARTED_BY"
# A second mark, for those that clear their environment. Children inherit this limit, and Linux does not enforce it.
_RLIMIT_LOCKS = 10
_OUTPUT_LIMIT = 16 << 20
_MOST_SWEEPS = 50


class Shell:
    def __init__(self, link: Link, owner: str) -> None:
        self._link, self._owner = link, owner
        self._commands: list[Child] = []  # that have ended, and left others of their process group running
        self._was_used = False

    def run(self, request: Message) -> bytes:
        def execute(pipes: Sequence[int]) -> None:
            os.dup2(pipes[1], 2)
            for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores, and exec would pass that on
                signal.signal(number, signal.SIG_DFL)
            limit = _limit_of(self._owner)
            LIBC.setrlimit(_RLIMIT_LOCKS, (ctypes.c_ulong * 2)(limit, limit))
            os.execvpe("sh", ["sh", "-c", request["command"]], {**os.environ, OWNER_VARIABLE: self._owner})

        output, errors = BoundedLog(_OUTPUT_LIMIT), BoundedLog(_OUTPUT_LIMIT)
        deadline = time.monotonic() + request["timeout_s"]
        self._link.send("started")
        self._was_used = True
        child = Child(self._link, execute, [output.add, errors.add])
        child.wait(lambda: deadline)
        returncode = child.returncode
        if returncode is not None and child.left_others_running():
            self._commands.append(child)
        else:
            child.kill()
        if output.dropped and returncode is not None and not request["text"]:
            raise RequestRefused("too-much-output", str(_OUTPUT_LIMIT >> 20))
        return pack("done", [output.data()], returncode=returncode, stderr=errors.text())

    def end_background(self) -> None:
        while self._commands:
            self._commands.pop().kill()
        if self._was_used:
            kill_started_by(self._owner)
        self._was_used = False


def kill_started_by(owner: Optional[str]) -> None:
    """Looks until it finds nothing twice, since a process may fork meanwhile."""
    if not owner:
        return
    empty_sweeps = 0
    for _ in range(_MOST_SWEEPS):
        empty_sweeps += 1
        for pid in filter(str.isdecimal, os.listdir("/proc")):
            with suppress(OSError):
                if _was_started_by(owner, pid):
                    os.kill(int(pid), signal.SIGKILL)
                    empty_sweeps = 0
        if empty_sweeps == 2:
            return
        time.sleep(0.005)


def _was_started_by(owner: str, pid: str) -> bool:
    """The variable decides where there is one, so that a service can be kept by giving it another value."""
    with open(f"/proc/{pid}/environ", "rb") as variables:
        if named := re.search(rf"(?:^|\0){OWNER_VARIABLE}=([^\0]*)".encode(), variables.read()):
            return named[1] == owner.encode()
    is_marked = re.search(rf"Max file locks +{_limit_of(owner)} ", read(f"/proc/{pid}/limits") or "")
    return bool(is_marked and stamp_of(int(pid)))  # a zombie keeps its limits


def _limit_of(owner: str) -> int:
    """A number from 2**30 to 2**31 that stands for the owner."""
    return 1 << 30 | int(hashlib.sha256(owner.encode()).hexdigest(), 16) % (1 << 30)
