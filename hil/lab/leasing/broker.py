"""What the lab needs of an outside owner of boards, such as labgrid."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from hil.lab.transports.console import SerialConfig
from hil.lab.transports.ssh_config import SshConfig


@dataclass(frozen=True)
class BoardAccess:
    """How to reach a board that a broker has handed over."""

    ssh: SshConfig
    serial: SerialConfig | None = None
    power_cycle: Callable[[], None] | None = None
    variables: Mapping[str, str] = field(default_factory=dict)  # with which a held command can use it too


class Broker(Protocol):
    """An outside owner of boards, such as labgrid. The lab asks it after taking its own lease."""

    def acquire(self, wait_s: float) -> BoardAccess:
        """Raises BoardBusy at the deadline. While `ssh` stays the same, the lab keeps its connection."""

    def verify(self) -> None:
        """Called after each job. Raises BoardBusy if the board has stopped being ours."""

    def release(self) -> None:
        """The lease is over. Never raises."""

    def close(self) -> None:
        """The process is ending. Never raises."""
