"""What the holder of a lease can do with a board."""

from pathlib import Path
from typing import Any, NamedTuple, Protocol

from hil.lab.drivers import Feed
from hil.lab.inventory import Board
from hil.protocol.board import BoardInfo
from hil.protocol.evidence import Evidence
from hil.protocol.files import BoardFile
from hil.protocol.job import Job


class ShellResult(NamedTuple):
    returncode: int
    stdout: Any  # text, unless bytes were asked for
    stderr: str


class Session(Protocol):
    @property
    def board(self) -> Board: ...

    @property
    def info(self) -> BoardInfo: ...

    @property
    def faults_met(self) -> list[str]:
        """Those that the lab got over by itself, for the record."""

    def run(self, job: Job, feed: Feed | None = None) -> Evidence:
        """Raises LabFault, or BoardDown when the board itself went down in mid-job."""

    def shell(self, command: str, timeout_s: float = 60, text: bool = True) -> ShellResult:
        """Raises TimeoutError when the command outlasts its deadline."""

    def put(self, local: Path | str, remote: str) -> None: ...

    def get(self, remote: str, local: Path) -> None:
        """The local file is replaced whole or not at all."""

    def path_of(self, file: BoardFile) -> str:
        """Where the board has the file. One from the host is sent first, unless it is cached."""
