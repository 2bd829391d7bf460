"""What a check is written with. The modules in this package are private."""

from hil.checks.baseline import Change, NotCompared, Snapshot
from hil.checks.check import Case, Check, HeldBoard, Observation, Picture, Recorded
from hil.checks.verdict import Figure, Verdict
from hil.config import Strict

__all__ = [
    "Case",
    "Change",
    "Check",
    "Figure",
    "HeldBoard",
    "NotCompared",
    "Observation",
    "Picture",
    "Recorded",
    "Snapshot",
    "Strict",
    "Verdict",
]
