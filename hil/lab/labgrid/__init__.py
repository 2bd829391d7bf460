"""Boards that a labgrid coordinator hands out."""

from hil.lab.labgrid.broker import LabgridBroker
from hil.lab.labgrid.config import LabgridConfig

__all__ = ["LabgridBroker", "LabgridConfig"]
