"""Ways to run a command on a board. That is all that the agent needs of one."""

from typing import Protocol

from hil.config.fields import Seconds, Strict


class Timeouts(Strict):
    connect_s: Seconds = 10
    link_s: Seconds = 15
    boot_s: Seconds = 120


class Route(Protocol):
    """What the inventory says about the way to a board, such as its `ssh` key."""

    def address(self, board_name: str, /) -> tuple[object, ...]:
        """The same for every inventory entry that leads to this board, and for no other. Leases are keyed by it."""


class Channel(Protocol):
    """A running command's standard input and output, byte for byte."""

    def send(self, data: bytes, timeout_s: float) -> None:
        """Raises TimeoutError after `timeout_s` without progress, and another OSError when the command is gone."""

    def receive(self, timeout_s: float) -> bytes:
        """Whatever has arrived; empty once the command is gone. Raises TimeoutError after `timeout_s` of silence."""

    def errors(self) -> str:
        """The end of what the command wrote to standard error."""

    def close(self) -> None:
        """The command sees the end of its input. Never raises."""


class Transport(Protocol):
    """Making one touches no board."""

    def start(self, command: str) -> Channel:
        """Run a line for the board's shell, connecting first if need be. Raises LabFault."""

    def close(self) -> None:
        """Drop the connection, so that the next `start` makes a new one. Never raises."""
