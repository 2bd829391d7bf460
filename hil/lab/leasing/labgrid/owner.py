"""This process as labgrid sees it, and how the places of dead processes are told from those of live ones.

labgrid never takes an acquired place back, but it does expire a reservation that nobody has polled for a minute. So
each process polls a reservation that no place can satisfy, as a heartbeat that every host can see. On the same host
a lock file tells at once.
"""

import atexit
import contextlib
import os
import re
import secrets
import subprocess
import threading
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from hil.lab.leasing.labgrid.client import LabgridClient, LabgridError, LabgridPlace, Reservation
from hil.places import state_dir

_HEARTBEAT = "hil_heartbeat=1"
_OUR_KIND = re.compile(r"[^/]*/(hil-\d+-[0-9a-f]{12})")


class PlaceOwner:
    def __init__(self, program: str, coordinator: str | None) -> None:
        self.user = f"hil-{os.getpid()}-{secrets.token_hex(6)}"
        self.client = LabgridClient(program, coordinator, self.user)
        self._lock = FileLock(_lock_path(self.user), thread_local=False)
        self._members: set[object] = set()
        self._poller: subprocess.Popen[str] | None = None

    def is_named(self, owner: str | None) -> bool:
        return (owner or "").endswith(f"/{self.user}")

    def join(self, member: object) -> None:
        """Call it before reserving anything. It also revives a heartbeat that a coordinator's restart has ended."""
        if not self._members:
            self._lock.acquire()
            atexit.register(self._end)
        self._members.add(member)
        if self._poller is None or self._poller.poll() is not None:
            # It prints at each poll, so it ends by itself when this process is no longer there to read.
            self._poller = self.client.start("wait", self.client.reserve(_HEARTBEAT).token, stderr=subprocess.STDOUT)
            threading.Thread(target=_drain, args=[self._poller], daemon=True).start()

    def leave(self, member: object) -> None:
        if self._members == {member}:
            self._end()
        self._members.discard(member)

    def reclaim(self, places: Sequence[LabgridPlace]) -> None:
        """Free what dead runs of hil have left. What people and other tools hold is never touched."""
        reservations = self.client.reservations()  # after `places`, so that it has the heartbeat of every owner there
        beating = {each.owner for each in reservations if each.filters == _HEARTBEAT and each.state == "waiting"}

        @cache
        def is_dead(owner: str) -> bool:
            run = _OUR_KIND.fullmatch(owner)
            return bool(run and run[1] != self.user and (_died_here(run[1]) or owner not in beating))

        self._free(is_dead, places, reservations)

    def _free(
        self, chosen: Callable[[str], bool], places: Sequence[LabgridPlace], reservations: Sequence[Reservation]
    ) -> None:
        calls: list[tuple[str, ...]] = [
            ("cancel-reservation", each.token) for each in reservations if chosen(each.owner)
        ]
        calls += [
            ("--place", each.name, "release-from", each.owner) for each in places if each.owner and chosen(each.owner)
        ]
        for call in calls:
            with contextlib.suppress(LabgridError):  # another run got there first
                self.client.call(*call)

    def _end(self) -> None:
        """Give back everything, including what an interrupted call or an unreachable coordinator left behind."""
        atexit.unregister(self._end)
        self._members.clear()
        if poller := self._poller:
            self._poller = None
            poller.kill()
            with contextlib.suppress(LabgridError):
                self._free(self.is_named, self.client.places(), self.client.reservations())
        self._lock.release()
        Path(self._lock.lock_file).unlink(missing_ok=True)


shared_owner = cache(PlaceOwner)


def _drain(poller: "subprocess.Popen[str]") -> None:
    with poller:
        for _ in poller.stdout or ():
            pass


def _lock_path(user: str) -> Path:
    return state_dir() / "labgrid" / f"{user}.lock"


def _died_here(user: str) -> bool:
    path = _lock_path(user)
    if not path.exists():
        return False
    try:
        with FileLock(path, timeout=0):
            path.unlink(missing_ok=True)
    except Timeout:
        return False
    return True
