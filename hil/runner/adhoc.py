"""One board for one command."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from hil.compiling import giving_way
from hil.config import Document
from hil.errors import UsageError
from hil.lab.inventory import Inventory, load_inventory, project_inventory
from hil.lab.inventory.board import Board
from hil.lab.lab import Lab
from hil.lab.session import Session
from hil.runner.prepared import PreparedCase
from hil.runner.signature_case import other_signatures
from hil.suite import Target
from hil.suite.lookup import targets_named, targets_running
from hil.suite.schema import Settings

_LENT_KEYS = ("inputs", "task", "labels", "decoder", "signature", "custom_ops", "source_model")
# The boards that a target, or the test of it that is named, has failed on, with the likeliest first.
FailedOn = Callable[[Target, str], Sequence[str]]


def prepare(board: Board, **settings: Any) -> PreparedCase:
    """`settings` are the keys of a case."""
    return PreparedCase(Document(None, settings).validate(Settings), board)


class CommandCase(NamedTuple):
    inventory: Inventory
    board: Board
    case: PreparedCase
    origin: str  # the case whose inputs it has, if any


def prepare_for_command(
    what: Path, boards: Path | None, board_name: str | None, given: dict[str, Any], failed_on: FailedOn
) -> CommandCase:
    """`what` names a case of the suites here, or a model, which is then fed and judged as a case that runs it is.

    `given` are keys of a case, which replace the case's own.
    """
    if names_a_file(what):
        inventory, board = choose_board(boards, board_name)
        running = sorted(targets_running(what, board, Path()), key=lambda target: not target.runs_on(board))
        target, own = next(iter(running), None), {"model": what, **given}
        lent = set(_LENT_KEYS)
    else:
        inventory, board, target = _case_and_board(str(what), boards, board_name, failed_on)
        own, lent = {"model": target.settings(board).model, **given}, set(Settings.model_fields) - {"expect"}
    settings = Document(None, own).validate(Settings)
    if target:
        theirs = target.settings(board)
        taken = {key: getattr(theirs, key) for key in (lent & theirs.model_fields_set) - set(own)}
        if "inputs" in given:  # The files are new, and the way to prepare them stays.
            taken["inputs"] = theirs.inputs.model_copy(update={"files": settings.inputs.files})
        if "expect" not in given:
            parity = theirs.expect.parity.model_copy(update={"skip": None})
            taken["expect"] = settings.expect.model_copy(update={"parity": parity})
        settings = settings.model_copy(update=taken)
    origin = f"{target.case}-{target.name}" if target and "inputs" not in given else ""
    return CommandCase(inventory, board, PreparedCase(settings, board), origin)


def other_signatures_note(case: PreparedCase) -> list[str]:
    """A command runs one graph, where a case's checks run them all."""
    others = ", ".join(other_signatures(case))
    return [f"Only the main graph was run. Choose another with --signature: {others}."] if others else []


def names_a_file(what: Path) -> bool:
    return what.is_file() or what.suffix == ".tflite" or (len(what.parts) > 1 and "::" not in str(what))


def _name_of(target: Target, with_suite: bool) -> str:
    suite = f"{os.path.relpath(target.document.path or '.')}::" if with_suite else ""
    return f"{suite}{target.case}-{target.name}"


def _case_and_board(
    name: str, boards: Path | None, board_name: str | None, failed_on: FailedOn
) -> tuple[Inventory, Board, Target]:
    inventory, targets = project_inventory(boards), targets_named(name, Path())
    board_name = board_name or name.partition("@")[2]
    offered = [inventory.board(board_name)] if board_name else list(inventory.boards.values())
    able = {target: board for target in targets for board in reversed(offered) if target.runs_on(board)}
    if len(able) != 1:
        is_one_suite = len({target.document.path for target in targets}) == 1
        names = ", ".join(_name_of(target, with_suite=not is_one_suite) for target in able or targets)
        problem = f"has several targets. Name one: {names}" if able else f"needs a board that suits {names}"
        raise UsageError(f"{name} {problem}.")
    ((target, board),) = able.items()
    suitable = {each.name: each for each in offered if target.runs_on(each)}
    failed = failed_on(target, name.rpartition("::")[2]) if len(suitable) > 1 else ()
    return inventory, next((suitable[each] for each in failed if each in suitable), board), target


def choose_board(boards: Path | None, name: str | None) -> tuple[Inventory, Board]:
    if name and not boards and Path("boards").is_dir():
        boards = Path("boards")
    inventory = load_inventory(boards)
    if name is None and len(inventory.boards) > 1:
        raise UsageError(f"{boards} has several boards. Name one with --board: {', '.join(inventory.boards)}.")
    return inventory, inventory.board(name or next(iter(inventory.boards)))


@contextmanager
def hold(inventory: Inventory, board: Board, purpose: str) -> Iterator[Session]:
    with closing(Lab(inventory)) as lab, lab.lease([board], purpose) as session, giving_way(session.letting_go):
        yield session
