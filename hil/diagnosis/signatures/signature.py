"""One kind of log line, and what it means."""

from dataclasses import dataclass
from enum import IntEnum

from hil.diagnosis.cause import Code

# The name of a delegate's kernel, as in "Node number 9 (TfLiteXNNPackDelegate) failed to prepare".
DELEGATE_KERNEL = r"(?:[^()\n]*delegate[^()\n]*|litert_\w+|ml_drift\w*)"


class Role(IntEnum):
    """Causes are listed by role, and within a role in the order of the log."""

    SETUP = 0  # wrong with the board or its software, and so behind anything else in the log
    CAUSE = 1  # says why something failed
    GENERAL = 2  # says which step failed and not why, so its remedy is only the usual one
    SYMPTOM = 3  # what many faults end in
    NOTE = 4  # worth knowing, but no failure


@dataclass(frozen=True)
class LogSignature:
    code: Code
    pattern: str  # sought anywhere in the lower-cased log, so prefixes and timestamps do not matter
    message: str  # {name} is the pattern's group of that name, in the log's own case
    remedy: str  # may name groups too
    role: Role = Role.CAUSE
    fatal: bool = False  # fails a run that otherwise looks good
    needs: str = ""  # a pattern that must also occur, anywhere in the log
    unless: str = ""  # a pattern that shows the line to mean something else
