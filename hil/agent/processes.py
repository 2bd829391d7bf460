"""Processes of earlier agents. A stamp names one for good, where its number alone could be used again."""

import glob
import os
import signal
from contextlib import suppress
from typing import Optional

from hil.agent.sensors import read
from hil.agent.survey import boot_id


def stamp_of(pid: int) -> Optional[str]:
    """None once all of its threads have ended."""
    threads = [_status(path) for path in glob.glob(f"/proc/{pid}/task/*/stat")]
    leader = _status(f"/proc/{pid}/stat")
    if not leader or all(fields[0] in "ZX" for fields in threads if fields):
        return None
    return f"{pid} {leader[19]} {boot_id()}"


def living_pid(stamp: Optional[str]) -> Optional[int]:
    number = (stamp or "").partition(" ")[0]
    return int(number) if number.isdecimal() and stamp_of(int(number)) == stamp else None


def kill(stamp: Optional[str]) -> None:
    if pid := living_pid(stamp):
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)


def _status(path: str) -> list[str]:
    """The fields after the name, which may itself hold spaces and brackets."""
    return (read(path) or "").rpartition(")")[2].split()
