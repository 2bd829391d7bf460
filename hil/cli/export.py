"""`hil export`: a case's chain of delegates, as code for the user's own application."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from hil.atomic import write_atomically
from hil.cli.common import BoardName, Boards, Exit, Json, finish
from hil.errors import UsageError
from hil.export import Language, source_code
from hil.export.chain import exported_chain
from hil.lab.inventory import Inventory, project_inventory
from hil.lab.inventory.board import Board
from hil.protocol.job import Job
from hil.runner.prepared import PreparedCase
from hil.suite.lookup import targets_named
from hil.suite.target import Target


def command(
    case: Annotated[str, typer.Argument(help="A case of a suite in this folder, or CASE-TARGET.")],
    lang: Annotated[Language, typer.Option(case_sensitive=False, help="c gives one header for C and C++.")] = "c",
    save_model: Annotated[Path | None, typer.Option(help="Also write the file that is tested, as compiled.")] = None,
    boards: Boards = None,
    board: BoardName = None,
    as_json: Json = False,
) -> None:
    """Print code that applies a case's delegates as hil does: their order, options, threads and exclude_nodes."""
    inventory = project_inventory(boards)
    named = inventory.board(board) if board else None
    target = _one_target(case, named)
    chosen = named or _board_for(target, inventory)
    settings = target.settings(chosen)
    prepared = PreparedCase(settings, chosen, target.error)
    job = Job(prepared.model_file, (), prepared.delegates, threads=settings.threads, signature=settings.signature)
    job = replace(job, engine=settings.engine, env={**chosen.profile.env, **settings.env})
    code = source_code(exported_chain(target.case, job, prepared.model, [op.name for op in settings.custom_ops]), lang)
    if save_model:
        if save_model.resolve() in (each.resolve() for each in (settings.model, settings.source_model) if each):
            raise UsageError(f"--save-model would overwrite the case's own model, {save_model}. Name another file.")
        write_atomically(save_model, prepared.model_file.read())
    data = {"case": target.case, "target": target.name, "lang": lang, "source": code}
    finish(Exit.GOOD, as_json=as_json, data=data, lines=code.splitlines())


def _one_target(case: str, board: Board | None) -> Target:
    targets = targets_named(case, Path())
    fitting = [target for target in targets if board is None or target.runs_on(board)]
    if len(fitting) == 1:
        return fitting[0]
    names = [f"{each.case}-{each.name}" for each in fitting or targets]
    if board and not fitting:
        raise UsageError(f"board '{board.name}' ({board.soc}) serves none of {', '.join(names)}.")
    if len(set(names)) < len(names):
        names = [f"{each.document.path}::{name}" for each, name in zip(fitting, names, strict=True)]
    raise UsageError(f"'{case}' has a chain for each of its targets. Name one: {', '.join(names)}.")


def _board_for(target: Target, inventory: Inventory) -> Board:
    """The code is for the product, so a simulated board's stand-ins are used only when that board is named."""
    real = (board for board in inventory.boards.values() if target.runs_on(board) and not board.simulated)
    return next(real, None) or inventory.plain_board(target.soc)
