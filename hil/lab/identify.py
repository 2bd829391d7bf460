"""Finds out what a board is, for `hil init`."""

from contextlib import closing

from hil.config import Document
from hil.errors import LabFault
from hil.lab.inventory import single_board
from hil.lab.profiles import HOST, soc_of
from hil.lab.schema import BoardConfig
from hil.lab.station import Station
from hil.protocol.board import Fingerprint


def detect(ssh: str) -> tuple[str | None, Fingerprint]:
    """The SoC is None when no built-in profile knows it."""
    config = Document(None, {"soc": HOST, "ssh": ssh}).validate(BoardConfig)
    with closing(Station(single_board(ssh, config))) as station:
        try:
            fingerprint = station.driver.fingerprint()
        except LabFault as fault:
            raise LabFault(f"{config.ssh}: {fault}") from None
    return soc_of(fingerprint.compatible), fingerprint
