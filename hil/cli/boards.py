"""`hil boards`: lists the lab's boards, and holds, trusts, quarantines or releases one."""

from pathlib import Path
from typing import Annotated

import typer

from hil.cli.common import BoardName, Exit, Json, finish, warn
from hil.lab.health import quarantine
from hil.lab.inventory import project_inventory
from hil.lab.lab import QUEUE_TIMEOUT_S
from hil.lab.maintenance import hold_for_command, trust_host_key
from hil.lab.status import statuses_of
from hil.report.boards_text import status_json, status_lines

command = typer.Typer(help="Show who holds each board and how it is; hold, quarantine or release one.")

InventoryOption = Annotated[
    Path | None, typer.Option("--boards", help="Inventory file or folder. Default: boards/, if any.")
]
BoardNameArgument = Annotated[str, typer.Argument(metavar="BOARD")]
Wait = Annotated[float, typer.Option("--wait", min=0, metavar="SECONDS", help="How long to queue for the board.")]


@command.callback(invoke_without_command=True)
def default(
    context: typer.Context, boards: InventoryOption = None, board: BoardName = None, as_json: Json = False
) -> None:
    # Options may stand before the subcommand as well as after it.
    context.default_map = {context.invoked_subcommand or "": {"boards": boards, "as_json": as_json}}
    if context.invoked_subcommand is None:
        show(boards, board, as_json)


@command.command("list")
def show(boards: InventoryOption = None, board: BoardName = None, as_json: Json = False) -> None:
    """Show each board's state, holder and health, without touching it. This is the default."""
    inventory = project_inventory(boards)
    statuses = statuses_of([inventory.board(board)] if board else inventory.boards.values())
    finish(Exit.GOOD, as_json=as_json, data={"boards": list(map(status_json, statuses))}, lines=status_lines(statuses))


@command.command()
def hold(
    name: BoardNameArgument,
    argv: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")],
    boards: InventoryOption = None,
    wait: Wait = QUEUE_TIMEOUT_S,
    as_json: Json = False,
) -> None:
    """Keep a board to yourself while a command, such as a reflash, runs here. Then trust its new host key."""
    inventory = project_inventory(boards)
    returncode, key = hold_for_command(inventory, inventory.board(name), argv, wait_s=wait, quiet=as_json, warn=warn)
    lines = [f"{argv[0]} exited with status {returncode}"] if returncode else []
    lines += [f"{name} is released" + (f"; its host key is {key}" if key else "")]
    data = {"board": name, "returncode": returncode, "host_key": key}
    finish(Exit.FINDING if returncode else Exit.GOOD, as_json=as_json, data=data, lines=lines)


@command.command()
def trust(name: BoardNameArgument, boards: InventoryOption = None, as_json: Json = False) -> None:
    """Accept the host key that a board has now."""
    inventory = project_inventory(boards)
    key = trust_host_key(inventory, inventory.board(name))
    line = f"{name}: trusting {key}" if key else f"{name}: its host key is not checked"
    finish(Exit.GOOD, as_json=as_json, data={"board": name, "host_key": key}, lines=[line])


@command.command("quarantine")
def take_out_of_service(
    name: BoardNameArgument,
    reason: Annotated[str, typer.Option("--reason", help="Shown to whoever asks for the board.")] = "taken out by hand",
    boards: InventoryOption = None,
    as_json: Json = False,
) -> None:
    """Keep a board out of use until it is released."""
    board = project_inventory(boards).board(name)
    quarantine.impose(board, reason, by_hand=True)
    (status,) = statuses_of([board])
    finish(Exit.GOOD, as_json=as_json, data=status_json(status), lines=[f"{name} is quarantined: {reason}"])


@command.command()
def release(name: BoardNameArgument, boards: InventoryOption = None, as_json: Json = False) -> None:
    """End a board's quarantine."""
    board = project_inventory(boards).board(name)
    line = f"{name} is back in use" if quarantine.of(board) else f"{name} was not quarantined"
    quarantine.lift(board, by_hand=True)
    (status,) = statuses_of([board])
    finish(Exit.GOOD, as_json=as_json, data=status_json(status), lines=[line])
