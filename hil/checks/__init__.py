"""The public names with which a check is written: see docs/api.md. The modules in this package are private."""

from hil.checks.baseline import Change, NotCompared, Snapshot
from hil.checks.board_check import BoardCheck
from hil.checks.case import Case, HeldBoard
from hil.checks.check import Check, Observation, Picture, Recorded
from hil.checks.verdict import Figure, Figures, Verdict
from hil.config import Strict
from hil.diagnosis.cause import Cause
from hil.errors import UsageError
from hil.model import Model
from hil.protocol.evidence import Evidence
from hil.protocol.job import Job

__all__ = [
    "BoardCheck",
    "Case",
    "Cause",
    "Change",
    "Check",
    "Evidence",
    "Figure",
    "Figures",
    "HeldBoard",
    "Job",
    "Model",
    "NotCompared",
    "Observation",
    "Picture",
    "Recorded",
    "Snapshot",
    "Strict",
    "UsageError",
    "Verdict",
]
