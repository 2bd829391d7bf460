"""Drivers run jobs on a board: through hil's agent, or through benchmark_model on Android."""

from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol

from hil.protocol.board import Fingerprint
from hil.protocol.evidence import Evidence
from hil.protocol.files import Blob
from hil.protocol.job import Job
from hil.protocol.stream import Streamed, StreamedInput


class FinishedCommand(NamedTuple):
    """A command on the board."""

    status: int | None  # None at the deadline
    stdout: bytes
    stderr: str


class LockRequest(NamedTuple):
    """Who asks for the lock that is kept on the board, and how long they will wait for it."""

    holder: str
    wait_s: float
    lent: bool = False  # true inside `hil boards hold`, which `holder` then names and whose lock this process shares


class SampleFeed(Protocol):
    """Gives a streamed job its samples, and takes the board's replies in the same order."""

    def next_sample(self) -> list[StreamedInput] | None:
        """None means none for now. If every sample has been answered by then, it ends the job."""

    def loaded(self, evidence: Evidence) -> None:
        """The model is ready for samples, and this is the evidence so far."""

    def answered(self, streamed: Streamed) -> None: ...

    def stopped(self) -> None:
        """No more replies will come. This is said at once, since recovering a lost board can take minutes."""


class Driver(Protocol):
    """Runs jobs on one board: through the agent, or through benchmark_model. The lab adds everything else.

    It outlives leases, and connects when first needed. Any method but `end` and `close` may raise LabFault; LinkLost
    tells the lab to find out whether the board went down.
    """

    def begin(self, claim: LockRequest) -> None:
        """A lease starts. From its first request until `end`, hold the board's lock file, or raise BoardBusy."""

    def end(self) -> None: ...

    def fingerprint(self) -> Fingerprint:
        """It is read at each lease, so a driver keeps it for as long as the connection lasts."""

    def boot_id(self) -> str | None:
        """Changes when the board reboots. Kept for as long as the connection."""

    def run(self, job: Job, feed: SampleFeed | None = None) -> Evidence:
        """The lab adds `console` and `board`; hashes in a `board` given here are kept. A `StreamTask` needs `feed`."""

    def shell(self, command: str, timeout_s: float, text: bool = True) -> FinishedCommand:
        """Text that is too long may be cut. Other output comes whole, or raises UsageError."""

    def put(self, local: Path, remote: str) -> None: ...

    def get(self, remote: str, local: BinaryIO) -> None: ...

    def cache(self, blob: Blob) -> str:
        """Puts the file in the board's cache under its own name, and gives its path there."""

    def restart(self) -> None:
        """Start afresh whatever runs on the board, over the same connection."""

    def close(self) -> None:
        """Drop the connection too. The next request makes a new one."""
