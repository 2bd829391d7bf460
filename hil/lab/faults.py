"""The kinds of lab fault, told apart by what can be done about them."""

from hil.errors import LabFault
from hil.protocol.evidence import Evidence


class LinkLost(LabFault):
    """The board stopped answering in the middle of a request. `evidence` is what had been heard of the job."""

    def __init__(self, message: str, evidence: Evidence | None = None) -> None:
        super().__init__(message)
        self.evidence = evidence


class BoardDown(LabFault):
    """The board itself went down in mid-job: a panic, a reboot, or a child that cannot be killed."""

    def __init__(self, message: str, evidence: Evidence) -> None:
        super().__init__(message)
        self.evidence = evidence


class BoardBusy(LabFault):
    """Somebody else has the board. It is healthy, and must not be rebooted under them."""


class NoAccess(LabFault):
    """This user's key, password or settings do not fit the board. Neither a reboot nor quarantine would help."""


class Unfit(LabFault):
    """The board answers but cannot work, as with a full disk. A reboot would not help."""
