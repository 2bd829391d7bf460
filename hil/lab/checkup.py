"""Leases and examines several boards at once, for `hil doctor`."""

from collections.abc import Sequence
from contextlib import closing
from multiprocessing.pool import ThreadPool

from hil.errors import LabFault
from hil.lab.faults import BoardBusy
from hil.lab.health import quarantine
from hil.lab.health.doctor import Finding, examine
from hil.lab.inventory import Inventory
from hil.lab.inventory.board import Board
from hil.lab.lab import Lab
from hil.protocol.job import EngineName

_MOST_AT_ONCE = 16


def examine_boards(
    inventory: Inventory, boards: Sequence[Board], wait_s: float, engine: EngineName
) -> dict[Board, list[Finding]]:
    # The threads of a ThreadPool are daemons, so Ctrl-C does not wait for them.
    with ThreadPool(min(len(boards), _MOST_AT_ONCE)) as pool:
        findings = pool.map(lambda board: _lease_and_examine(inventory, board, wait_s, engine), boards)
    return dict(zip(boards, findings, strict=True))


def _lease_and_examine(inventory: Inventory, board: Board, wait_s: float, engine: EngineName) -> list[Finding]:
    try:
        with closing(Lab(inventory, wait_s)) as lab, lab.reserve([board], "hil doctor"):
            with lab.open_station(board, "hil doctor") as station:
                findings = list(examine(station, engine))
            return findings + _review_quarantine(board, findings)
    except LabFault as fault:
        return [Finding("lease" if isinstance(fault, BoardBusy) else "connection", "problem", str(fault))]


def _review_quarantine(board: Board, findings: list[Finding]) -> list[Finding]:
    """Lift a quarantine that hil imposed, if the board ran the known-good model. One set by hand stays."""
    quarantined = quarantine.of(board)
    if quarantined is None:
        return []
    passed = {finding.check for finding in findings if finding.status == "ok"}
    if quarantined.by_hand or "model" not in passed:
        remedy = (
            f"Run `hil boards release {board.name}`." if quarantined.by_hand else "It ends once the model check passes."
        )
        return [Finding("quarantine", "problem", quarantined.reason, remedy)]
    quarantine.lift(board)
    return [Finding("quarantine", "ok", f"lifted; it was for: {quarantined.reason}")]
