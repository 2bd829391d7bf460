"""What the holder of a lease can do with a board, and the two places where a new kind of board plugs in."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from hil.protocol.board import BoardInfo, Fingerprint
from hil.protocol.evidence import Evidence
from hil.protocol.job import Job

if TYPE_CHECKING:
    from hil.lab.board import Board
    from hil.lab.console import SerialConfig
    from hil.lab.transports.ssh_config import SshConfig


class ShellResult(NamedTuple):
    returncode: int
    stdout: str
    stderr: str


class Claim(NamedTuple):
    """On the lock on the board itself."""

    holder: str
    wait_s: float
    lent: bool = False  # inside a hold, which `holder` names and whose lock, if it has one, is ours too


class Session(Protocol):
    @property
    def board(self) -> "Board": ...

    @property
    def info(self) -> BoardInfo: ...

    @property
    def faults_met(self) -> list[str]:
        """Those that the lab got over by itself, for the record."""

    def run(self, job: Job) -> Evidence:
        """Raises LabFault, or BoardDown when the board itself went down in mid-job."""

    def shell(self, command: str, timeout_s: float = 60) -> ShellResult:
        """Raises TimeoutError when the command outlasts its deadline."""

    def put(self, local: Path | str, remote: str) -> None: ...


class Driver(Protocol):
    """Runs jobs on one board: through the agent, or through benchmark_model. The lab adds everything else.

    It outlives leases, and connects when first needed. Any method but `end` and `close` may raise LabFault; LinkLost
    tells the lab to find out whether the board went down.
    """

    def begin(self, claim: Claim) -> None:
        """A lease starts. From its first request until `end`, hold the lock on the board itself, or raise BoardBusy."""

    def end(self) -> None: ...

    def fingerprint(self) -> Fingerprint:
        """Asked at each lease, so kept for as long as the connection."""

    def boot_id(self) -> str | None:
        """Changes when the board reboots. Kept for as long as the connection."""

    def run(self, job: Job) -> Evidence:
        """The lab adds `console` and `board`; hashes in a `board` given here are kept."""

    def shell(self, command: str, timeout_s: float) -> ShellResult: ...

    def put(self, local: Path, remote: str) -> None: ...

    def restart(self) -> None:
        """Start afresh whatever runs on the board, over the same connection."""

    def close(self) -> None:
        """Drop the connection too. The next request makes a new one."""


@dataclass(frozen=True)
class Wiring:
    """How to reach a board that a broker has handed over."""

    ssh: "SshConfig"
    serial: "SerialConfig | None" = None
    power_cycle: Callable[[], None] | None = None
    variables: Mapping[str, str] = field(default_factory=dict)  # with which a held command can use it too


class Broker(Protocol):
    """An outside owner of boards, such as labgrid. The lab asks it after taking its own lease."""

    def acquire(self, wait_s: float) -> Wiring:
        """Raises BoardBusy at the deadline. While `ssh` stays the same, the lab keeps its connection."""

    def verify(self) -> None:
        """Called after each job. Raises BoardBusy if the board has stopped being ours."""

    def release(self) -> None:
        """The lease is over. Never raises."""

    def close(self) -> None:
        """The process is ending. Never raises."""
