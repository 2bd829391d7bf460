"""What the holder of a lease can do with a board."""

from pathlib import Path
from typing import Protocol

from hil.lab.drivers import Feed, ShellResult
from hil.lab.inventory import Board
from hil.protocol.board import BoardInfo
from hil.protocol.evidence import Evidence
from hil.protocol.job import Job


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

    def shell(self, command: str, timeout_s: float = 60) -> ShellResult:
        """Raises TimeoutError when the command outlasts its deadline."""

    def put(self, local: Path | str, remote: str) -> None: ...
