"""Boards that a labgrid coordinator hands out."""

from hil.lab.labgrid.broker import LabgridBroker
from hil.lab.labgrid.config import LabgridConfig
from hil.lab.labgrid.lent import LentPlace

__all__ = ["LabgridBroker", "LabgridConfig", "LentPlace"]
