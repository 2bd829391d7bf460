"""The lock on the board itself, which keeps out controllers that do not share this one's leases."""

import fcntl
import os
import time
from contextlib import suppress
from typing import Optional

from hil.agent.link import Link, RequestRefused


class BoardLock:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._descriptor: Optional[int] = None

    @property
    def held(self) -> bool:
        return self._descriptor is not None

    def take(self, path: str, holder: str, wait_s: float, lent: bool) -> None:
        """`lent`: a lock that is held in the same name counts as ours."""
        if self.held:
            return
        name = holder.encode(errors="replace")[:511].ljust(512)
        descriptor = _open_for_everyone(path)
        try:
            if not (lent and _is_held_as(descriptor, name)):
                self._wait(descriptor, time.monotonic() + wait_s)
        except BaseException:
            os.close(descriptor)
            raise
        self._descriptor = descriptor
        with suppress(OSError):  # on a full disk the lock works without a name
            os.pwrite(descriptor, name, 0)

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _wait(self, descriptor: int, deadline: float) -> None:
        try:
            # Blocking, so that the kernel hands it over before its last holder can ask again.
            with self._link.interruptible(deadline):
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        except TimeoutError:
            raise RequestRefused("busy", os.pread(descriptor, 512, 0).decode(errors="replace").strip()) from None


def _is_held_as(descriptor: int, name: bytes) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return os.pread(descriptor, len(name), 0) == name
    return False


def _open_for_everyone(path: str) -> int:
    # In /tmp, Linux refuses O_CREAT on another user's file.
    with suppress(FileNotFoundError):
        return os.open(path, os.O_RDWR | os.O_NOFOLLOW)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    mask = os.umask(0)
    try:
        return os.open(path, os.O_RDWR | os.O_NOFOLLOW | os.O_CREAT, 0o666)
    finally:
        os.umask(mask)
