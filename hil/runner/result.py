"""One check's verdict with everything that led to it: what reports are made from."""

from dataclasses import dataclass, field

from hil.checks.verdict import Verdict
from hil.protocol.board import BoardInfo
from hil.protocol.codec import LOCAL
from hil.protocol.evidence import Evidence
from hil.protocol.files import Blob, Outputs
from hil.protocol.job import Job


@dataclass(frozen=True)
class Subject:
    """What a suite asks for. It stays the same whichever board answers."""

    suite: str  # the file, relative to pytest's root directory
    case: str
    target: str
    soc: str
    check: str

    @property
    def name(self) -> str:
        return f"{self.case}-{self.target}-{self.check}"


@dataclass(frozen=True)
class Result:
    subject: Subject
    verdict: Verdict
    started: float = 0.0  # Unix time
    duration_s: float = 0.0
    board: BoardInfo | None = None  # None when no board was reached
    source_model: Blob | None = None
    job: Job | None = None
    evidence: Evidence | None = None
    known_failure: str | None = None  # the reason, when an unexpired known failure covers a failed verdict
    known_until: str | None = None  # the last day of that cover, as an ISO date
    lab_faults: tuple[str, ...] = ()  # those met on the way, even if another board then answered
    reference: tuple[Outputs, ...] = field(default=(), repr=False, metadata=LOCAL)
