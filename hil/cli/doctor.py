"""`hil doctor`: examines each board, and says how to fix what is wrong with it."""

from typing import Annotated

import typer

from hil.cli.boards import InventoryOption, Wait
from hil.cli.common import BoardName, EngineOption, Exit, Json, finish
from hil.cli.login import PasswordEnv, terminal
from hil.errors import UsageError
from hil.lab.checkup import examine_boards
from hil.lab.identify import PASSWORD_VARIABLE, detect, detected_inventory
from hil.lab.inventory import project_inventory
from hil.report.doctor_text import checkup_json, checkup_lines

Ssh = Annotated[str | None, typer.Option(metavar="USER@HOST[:PORT]", help="A board that is in no inventory yet.")]


def command(
    boards: InventoryOption = None,
    board: BoardName = None,
    ssh: Ssh = None,
    wait: Wait = 60,
    as_json: Json = False,
    engine: EngineOption = "tflite",
    password_env: PasswordEnv = PASSWORD_VARIABLE,
) -> None:
    """Check each board, and say how to mend what is wrong."""
    if ssh and (boards or board):
        raise UsageError("--ssh names a board by itself. Leave out --boards and --board.")
    inventory = detected_inventory(ssh, detect(ssh, password_env, terminal())) if ssh else project_inventory(boards)
    chosen = [inventory.board(board)] if board else list(inventory.boards.values())
    reports = examine_boards(inventory, chosen, wait, engine)
    problems = {finding.check for findings in reports.values() for finding in findings if finding.status == "problem"}
    status = Exit.LAB_FAULT if problems & {"connection", "lease"} else Exit.FINDING if problems else Exit.GOOD
    data = {"boards": [checkup_json(one, findings) for one, findings in reports.items()]}
    lines = [line for one, findings in reports.items() for line in checkup_lines(one, findings)]
    finish(status, as_json=as_json, data=data, lines=lines)
