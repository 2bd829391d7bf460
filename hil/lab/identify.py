"""Finds out what a board that is in no inventory is, and whether it wants a password."""

import os
import re
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field

from hil.config import Document
from hil.errors import LabFault, UsageError
from hil.lab.faults import LoginRefused, NoAccess
from hil.lab.inventory import Inventory, single_board
from hil.lab.inventory.profiles import HOST, built_in, soc_of
from hil.lab.inventory.schema import BoardConfig
from hil.lab.station import Station
from hil.protocol.board import Fingerprint

PASSWORD_VARIABLE = "HIL_SSH_PASSWORD"
_PROMPTS = 3

Ask = Callable[[str], str]  # shows a prompt, and gives what was typed


@dataclass(frozen=True)
class DetectedBoard:
    soc: str | None  # None when no built-in profile knows it
    fingerprint: Fingerprint
    password: str | None = field(default=None, repr=False)  # None when the board let us in without one


def detect(ssh: str, variable: str = PASSWORD_VARIABLE, ask: Ask | None = None) -> DetectedBoard:
    """The password is that in `variable`, or else asked for. A board that needs none is never sent it."""
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", variable):  # It is not quoted back, as it may be the password itself.
        raise UsageError("--password-env takes the name of a variable, in capitals, such as RB3_PASSWORD.")
    try:
        return _visit(ssh, None)
    except LoginRefused as refusal:
        if refusal.by_jump_host or not refusal.takes_password:
            remedy = "Check the user, and add a key for it to ssh-agent or to ~/.ssh/config."
            raise NoAccess(f"{refusal.what} {remedy}") from None
        if password := os.environ.get(variable):
            return _with_password(ssh, lambda _: password, 1, f"Check the user, and the password in {variable}.")
        if ask:
            return _with_password(ssh, ask, _PROMPTS, "Check the user and the password.")
        raise NoAccess(f"{refusal.what} Put its password in {variable}, or run this on a terminal.") from None


def detected_inventory(ssh: str, found: DetectedBoard) -> Inventory:
    """That board alone, with the SoC that it says it has."""
    name = ssh.rpartition("@")[2]
    return Inventory({name: single_board(name, _config(found.soc or HOST, ssh, found.password))}, built_in())


def _with_password(ssh: str, ask: Ask, tries: int, remedy: str) -> DetectedBoard:
    for attempt in range(tries):
        try:
            return _visit(ssh, ask(f"{'That was refused. ' if attempt else ''}Password for {ssh}"))
        except LoginRefused as refusal:
            what = refusal.what
    raise NoAccess(f"{what} {remedy}")


def _visit(ssh: str, password: str | None) -> DetectedBoard:
    config = _config(HOST, ssh, password)
    with closing(Station(single_board(ssh, config))) as station:
        try:
            fingerprint = station.driver.fingerprint()
        except LoginRefused:
            raise
        except LabFault as fault:
            raise LabFault(f"{config.ssh}: {fault}") from None
    return DetectedBoard(soc_of(fingerprint.compatible), fingerprint, password)


def _config(soc: str, ssh: str, password: str | None) -> BoardConfig:
    route = {"host": ssh, "password": password} if password else ssh
    return Document(None, {"soc": soc, "ssh": route}).validate(BoardConfig)
