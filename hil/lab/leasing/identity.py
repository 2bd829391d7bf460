"""Which board is which, whatever each inventory calls it."""

import hashlib
import os
import socket
from functools import lru_cache

from hil.lab.inventory.board import Board
from hil.lab.transports.ssh_hops import hops_to

_LOOPBACK = ("localhost", "::1", "127.0.0.1")


@lru_cache(maxsize=4096)
def identity(board: Board) -> str:
    """Boards with one identity share a lease. Those with workdirs of their own may share a machine."""
    workdir = board.config.workdir and os.path.normpath(board.config.workdir)
    return hashlib.sha256(ascii((_address(board), workdir)).encode()).hexdigest()[:20]


def _address(board: Board) -> tuple[object, ...]:
    config = board.config
    if config.ssh:
        hops = hops_to(config.ssh)
        hosts = [("localhost" if hop.host in _LOOPBACK else hop.host.lower(), hop.port) for hop in hops]
        return "ssh", hosts, hops[0].proxy_command
    if config.adb:
        return "adb", config.adb.serial, config.adb.server_port
    if config.labgrid:  # only a slot: the coordinator says which board fills it
        return "labgrid", config.labgrid.coordinator, sorted(config.labgrid.tags.items()), board.name
    return "local", socket.gethostname(), board.name if board.simulated and not config.workdir else None
