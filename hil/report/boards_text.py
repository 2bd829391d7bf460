"""The status of boards, for the terminal and for programs."""

import time
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from hil.lab.status import BoardStatus
from hil.text import table


def status_json(status: BoardStatus) -> dict[str, Any]:
    board = status.board
    return {
        "name": board.name,
        "soc": board.soc,
        "simulated": board.simulated,
        "route": board.config.route_name,
        "tags": list(board.tags),
        "state": status.state,
        "holder": status.holder and asdict(status.holder),
        "waiting": status.waiting,
        "quarantine": status.quarantined and asdict(status.quarantined),
    }


def status_lines(statuses: Iterable[BoardStatus]) -> list[str]:
    return table([("BOARD", "SOC", "VIA", "TAGS", "STATE", "DETAIL"), *map(_row, statuses)])


def _row(status: BoardStatus) -> tuple[str, ...]:
    details = []
    if holder := status.holder:
        details.append(f"held by {holder} since {_clock(holder.since)}")
    if status.waiting:
        details.append(f"{status.waiting} waiting")
    if quarantined := status.quarantined:
        details.append(f"since {_clock(quarantined.since)} ({quarantined.who}): {quarantined.reason}")
    board = status.board
    soc = f"{board.soc} (simulated)" if board.simulated else board.soc
    return board.name, soc, board.config.route_name, ",".join(board.tags), status.state, "; ".join(details)


def _clock(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))
