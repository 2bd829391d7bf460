"""The commands of `board.shell`, and whatever they leave running."""

import os
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Optional

from hil.agent.child import Child
from hil.agent.link import Link, Refusal
from hil.agent.logs import BoundedLog
from hil.protocol.wire import Message, pack

# Every command gets this variable. It marks the daemons too, which leave the command's process group.
OWNER_VARIABLE = "HIL_STARTED_BY"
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
            raise Refusal("too-much-output", str(_OUTPUT_LIMIT >> 20))
        return pack("done", [output.data()], returncode=returncode, stderr=errors.text())

    def end_background(self) -> None:
        while self._commands:
            self._commands.pop().kill()
        if self._was_used:
            kill_started_by(self._owner)
        self._was_used = False


def kill_started_by(owner: Optional[str]) -> None:
    """Looks until it finds nothing twice, since a process may fork meanwhile, and shows no variables during exec."""
    mark, empty_sweeps = f"{OWNER_VARIABLE}={owner}\0".encode(), 0
    for _ in range(_MOST_SWEEPS if owner else 0):
        empty_sweeps += 1
        for pid in filter(str.isdecimal, os.listdir("/proc")):
            with suppress(OSError), open(f"/proc/{pid}/environ", "rb") as variables:
                if mark in variables.read():
                    os.kill(int(pid), signal.SIGKILL)
                    empty_sweeps = 0
        if empty_sweeps == 2:
            return
        time.sleep(0.005)
