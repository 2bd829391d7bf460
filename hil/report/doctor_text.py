"""What `hil doctor` found on a board, for the terminal and for programs."""

from dataclasses import asdict
from typing import Any

from hil.lab.health.doctor import Finding
from hil.lab.inventory.board import Board
from hil.text import table


def checkup_json(board: Board, findings: list[Finding]) -> dict[str, Any]:
    return {
        "name": board.name,
        "soc": board.soc,
        "simulated": board.simulated,
        "healthy": all(finding.status != "problem" for finding in findings),
        "findings": [asdict(finding) for finding in findings],
    }


def checkup_lines(board: Board, findings: list[Finding]) -> list[str]:
    rows: list[tuple[str, ...]] = []
    for finding in findings:
        rows.append(("", finding.status, finding.check, finding.detail))
        rows += [("", "", "", f"-> {finding.remedy}")] if finding.remedy else []
    return [f"{board.name} ({'simulated ' if board.simulated else ''}{board.soc})", *table(rows)]
