"""Keeps a board out of use while a command such as a reflash runs, and trusts its SSH host key afterwards."""

import os
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

from hil.errors import LabFault, UsageError
from hil.lab.faults import BoardBusy, NoAccess
from hil.lab.inventory import Inventory
from hil.lab.inventory.board import Board
from hil.lab.lab import Lab
from hil.lab.leasing import holds
from hil.lab.session import named
from hil.lab.station import Station
from hil.lab.transports.ssh_config import SshConfig
from hil.text import printable


class HoldOutcome(NamedTuple):
    returncode: int
    host_key: str | None  # The key that is now trusted. It is None if the command failed, or no key is checked.


def hold_for_command(
    inventory: Inventory, board: Board, argv: list[str], *, wait_s: float, quiet: bool, warn: Callable[[str], None]
) -> HoldOutcome:
    """Run a command on this machine while the board is leased. `quiet` sends the command's stdout to stderr."""
    purpose = f"hil boards hold: {os.path.basename(argv[0])}"
    with (
        closing(Lab(inventory, wait_s)) as lab,
        lab.reserve([board], purpose),
        lab.open_station(board, purpose) as station,
    ):
        station.free_console()
        _lock_if_it_answers(station, warn)
        returncode = _run(argv, {**holds.variables(board), **station.variables}, quiet)
        key = _trust(board, station.ssh, board.config.timeouts.boot_s) if station.ssh and returncode == 0 else None
    return HoldOutcome(returncode, key)


def trust_host_key(inventory: Inventory, board: Board) -> str | None:
    """Return the key that is now trusted, or None if the board's host key is not checked."""
    if board.config.labgrid:  # Only the labgrid place knows the board's address.
        with closing(Lab(inventory)) as lab, lab.reserve([board], "trust"), lab.open_station(board, "trust") as station:
            return _trust(board, station.ssh, 0) if station.ssh else None
    if board.config.ssh:
        return _trust(board, board.config.ssh, 0)
    raise UsageError(f"board '{board.name}' is not reached over SSH, so it has no host key.")


def _lock_if_it_answers(station: Station, warn: Callable[[str], None]) -> None:
    """Take the lock on the board itself, so that a job from another host ends first.

    A board that is to be reflashed may well be dead, so only warn if it does not answer.
    """
    try:
        if station.driver.shell("true", station.board.config.timeouts.link_s).status is None:
            raise LabFault("its shell does not answer")
    except BoardBusy as fault:
        raise BoardBusy(fault.problem, station.board.name) from None
    except LabFault as fault:
        warn(named(station.board, f"held on this host only, without the board's own lock: {fault}"))


def _run(argv: list[str], variables: dict[str, str], quiet: bool) -> int:
    """Run the command to its end. A signal goes to the command and not to hil, so that the lease outlasts it."""
    try:
        process = subprocess.Popen(argv, env={**os.environ, **variables}, stdout=2 if quiet else None)
    except OSError as error:
        raise UsageError(f"cannot run '{printable(argv[0])}' ({error.strerror}). Check the command.") from None
    interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)  # The terminal sends it to the command too.
    terminate = signal.signal(signal.SIGTERM, lambda *_: process.terminate())
    try:
        return process.wait()
    finally:
        signal.signal(signal.SIGINT, interrupt)
        signal.signal(signal.SIGTERM, terminate)


def _trust(board: Board, ssh: SshConfig, patience_s: float) -> str | None:
    """Store the host key that the board has now, and return it. Retry for `patience_s` while the board boots."""
    from hil.lab.transports.ssh import SshTransport  # Fabric is slow to import.

    deadline = time.monotonic() + patience_s
    while True:
        try:
            return SshTransport(ssh, board.config.timeouts, board.name).trust()
        except LabFault as fault:
            if isinstance(fault, NoAccess) or time.monotonic() >= deadline:
                raise LabFault(f"{fault.problem} Then run `hil boards trust {board.name}`.", board.name) from None
        time.sleep(1)
