"""This machine as a board."""

import socket
from typing import NamedTuple

from hil.lab.transports import Channel
from hil.lab.transports.process import ProcessChannel


class LocalRoute(NamedTuple):
    has_own_workdir: bool  # one that is named after the board

    def address(self, board_name: str) -> tuple[object, ...]:
        return socket.gethostname(), board_name if self.has_own_workdir else None


class LocalTransport:
    def start(self, command: str) -> Channel:
        return ProcessChannel(["/bin/sh", "-c", command])

    def close(self) -> None:
        """There is no connection."""
