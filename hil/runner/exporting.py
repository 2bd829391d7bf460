"""Turns a case of a suite into the code that applies its delegates, for `hil export`."""

from dataclasses import replace
from pathlib import Path

from hil.atomic import write_atomically
from hil.errors import UsageError
from hil.export import Language, source_code
from hil.export.chain import exported_chain
from hil.lab.inventory import Inventory, project_inventory
from hil.lab.inventory.board import Board
from hil.protocol.job import Job
from hil.runner.prepared import PreparedCase
from hil.suite.lookup import targets_named
from hil.suite.target import Target


def export_case(
    case: str, lang: Language, boards: Path | None, board: str | None, save_model: Path | None
) -> tuple[Target, str]:
    """Return the target that `case` names, and its code. Write the file that is tested to `save_model`, if given."""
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
    return target, code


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
