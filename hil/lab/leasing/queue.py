"""Who waits for which boards. A ticket is a file that lists them, and a named pipe that wakes its owner."""

import errno
import os
import select
import stat
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hil.lab.leasing.shared import read_json, shared_dir, write_json

_TICKET_LIFE_S = 5  # unless renewed, so that a stopped process does not hold up those behind it


def ticket_name(queued_at: float) -> str:
    """Names sort by age."""
    return f"{int(queued_at * 1e6):020}-{os.getpid()}-{threading.get_ident()}"


class Ticket:
    def __init__(self, name: str, keys: Sequence[str]) -> None:
        self._path, self._keys = shared_dir("queue") / f"{name}.ticket", list(keys)
        pipe = self._path.with_suffix(".bell")
        os.mkfifo(pipe)
        self._pipe = os.open(pipe, os.O_RDWR | os.O_NONBLOCK | os.O_NOFOLLOW)
        os.fchmod(self._pipe, 0o666)
        write_json(self._path, self._keys)

    def wait(self, timeout_s: float) -> None:
        poll = select.poll()
        poll.register(self._pipe, select.POLLIN)
        if poll.poll(1000 * timeout_s):
            os.read(self._pipe, 4096)
        os.utime(self._path)

    def close(self) -> None:
        _remove(self._path)
        os.close(self._pipe)
        wake()  # whoever gave way to this ticket need not any longer


def wanted(before: str = "~") -> list[str]:
    """The boards that live processes wait for. A board is listed once for each of them."""
    keys: list[str] = []
    for ticket in _tickets():
        with suppress(OSError):
            if ticket.stem < before and _notify(ticket, b"") and time.time() - ticket.stat().st_mtime < _TICKET_LIFE_S:
                keys += read_json(ticket) or []
    return keys


def wake() -> None:
    for ticket in _tickets():
        _notify(ticket, b"!")


def _tickets() -> list[Path]:
    folder = shared_dir("queue")
    return [folder / name for name in os.listdir(folder) if name.endswith(".ticket")]


def _notify(ticket: Path, data: bytes) -> bool:
    """A pipe that nobody reads cannot be opened: its owner is dead, and the ticket is thrown away."""
    try:
        pipe = os.open(ticket.with_suffix(".bell"), os.O_WRONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    except OSError as error:
        if error.errno in (errno.ENXIO, errno.ENOENT):
            _remove(ticket)
        return False
    with suppress(OSError):
        if data and stat.S_ISFIFO(os.fstat(pipe).st_mode):
            os.write(pipe, data)
    os.close(pipe)
    return True


def _remove(ticket: Path) -> None:
    for path in (ticket, ticket.with_suffix(".bell")):
        with suppress(OSError):
            path.unlink()
