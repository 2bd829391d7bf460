"""Finds out what a board is."""

from contextlib import closing

from hil.config import Document
from hil.errors import LabFault
from hil.lab.inventory import Inventory, single_board
from hil.lab.inventory.profiles import HOST, built_in, soc_of
from hil.lab.inventory.schema import BoardConfig
from hil.lab.station import Station
from hil.protocol.board import Fingerprint


def detect(ssh: str) -> tuple[str | None, Fingerprint]:
    """The SoC is None when no built-in profile knows it."""
    config = _config(HOST, ssh)
    with closing(Station(single_board(ssh, config))) as station:
        try:
            fingerprint = station.driver.fingerprint()
        except LabFault as fault:
            raise LabFault(f"{config.ssh}: {fault}") from None
    return soc_of(fingerprint.compatible), fingerprint


def detected_inventory(ssh: str) -> Inventory:
    """That board alone, with the SoC that it says it has."""
    name = ssh.rpartition("@")[2]
    return Inventory({name: single_board(name, _config(detect(ssh)[0] or HOST, ssh))}, built_in())


def _config(soc: str, ssh: str) -> BoardConfig:
    return Document(None, {"soc": soc, "ssh": ssh}).validate(BoardConfig)
