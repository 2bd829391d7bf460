"""Boards that a labgrid coordinator hands out."""

from hil.lab.leasing.labgrid.broker import LabgridBroker
from hil.lab.leasing.labgrid.lent import LentPlace

__all__ = ["LabgridBroker", "LentPlace"]
