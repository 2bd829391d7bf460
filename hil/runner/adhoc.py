"""Chooses a board and prepares a case for a `hil` command, which runs outside pytest."""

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

# A command that is given a model file takes these keys from a case that runs the same file.
_BORROWED_KEYS = ("inputs", "task", "labels", "decoder", "signature", "custom_ops", "source_model")
# Names the boards on which a target, or the named test of it, has failed. The best one to try comes first.
FailedOn = Callable[[Target, str], Sequence[str]]


def prepare(board: Board, **settings: Any) -> PreparedCase:
    """Prepare a case that is in no suite. `settings` are the keys that a suite would give it."""
    return PreparedCase(Document(None, settings).validate(Settings), board)


class CommandCase(NamedTuple):
    """The case that a command runs, and the board that it runs on."""

    inventory: Inventory
    board: Board
    case: PreparedCase
    origin: str  # The name of the suite's case and target that supplied the inputs, or empty.


def prepare_for_command(
    case_or_model: Path, boards: Path | None, board_name: str | None, given: dict[str, Any], failed_on: FailedOn
) -> CommandCase:
    """Prepare a case from a command's arguments.

    `case_or_model` names a case in the suites under the current folder, or a model file. A file borrows its inputs and
    its parity limits from a case that runs it, if there is one. The keys in `given` replace the case's own.
    """
    if names_a_file(case_or_model):
        inventory, board = choose_board(boards, board_name)
        running = sorted(targets_running(case_or_model, board, Path()), key=lambda target: not target.runs_on(board))
        target, own = next(iter(running), None), {"model": case_or_model, **given}
        borrowed_keys = set(_BORROWED_KEYS)
    else:
        inventory, board, target = _case_and_board(str(case_or_model), boards, board_name, failed_on)
        own, borrowed_keys = {"model": target.settings(board).model, **given}, set(Settings.model_fields) - {"expect"}
    settings = Document(None, own).validate(Settings)
    if target:
        of_target = target.settings(board)
        borrowed = {key: getattr(of_target, key) for key in (borrowed_keys & of_target.model_fields_set) - set(own)}
        if "inputs" in given:  # Replace the files, but keep the case's pre-processing.
            borrowed["inputs"] = of_target.inputs.model_copy(update={"files": settings.inputs.files})
        if "expect" not in given:
            parity = of_target.expect.parity.model_copy(update={"skip": None})
            borrowed["expect"] = settings.expect.model_copy(update={"parity": parity})
        settings = settings.model_copy(update=borrowed)
    origin = f"{target.case}-{target.name}" if target and "inputs" not in given else ""
    return CommandCase(inventory, board, PreparedCase(settings, board), origin)


def other_signatures_note(case: PreparedCase) -> list[str]:
    """Tell the user of the signatures that were left out. A command runs one graph, whereas pytest runs them all."""
    others = ", ".join(other_signatures(case))
    return [f"Only the main graph was run. Choose another with --signature: {others}."] if others else []


def names_a_file(case_or_model: Path) -> bool:
    """Tell a path from a test's name, such as `suites/test_a.yaml::case`."""
    return (
        case_or_model.is_file()
        or case_or_model.suffix == ".tflite"
        or (len(case_or_model.parts) > 1 and "::" not in str(case_or_model))
    )


def _name_of(target: Target, with_suite: bool) -> str:
    suite = f"{os.path.relpath(target.document.path or '.')}::" if with_suite else ""
    return f"{suite}{target.case}-{target.name}"


def _case_and_board(
    name: str, boards: Path | None, board_name: str | None, failed_on: FailedOn
) -> tuple[Inventory, Board, Target]:
    """Find the one target that `name` means, and a board for it. A board on which it has failed is preferred."""
    inventory, targets = project_inventory(boards), targets_named(name, Path())
    board_name = board_name or name.partition("@")[2]
    offered = [inventory.board(board_name)] if board_name else list(inventory.boards.values())
    board_of = {target: board for target in targets for board in reversed(offered) if target.runs_on(board)}
    if len(board_of) != 1:
        is_one_suite = len({target.document.path for target in targets}) == 1
        names = ", ".join(_name_of(target, with_suite=not is_one_suite) for target in board_of or targets)
        problem = f"has several targets. Name one: {names}" if board_of else f"needs a board that suits {names}"
        raise UsageError(f"{name} {problem}.")
    ((target, board),) = board_of.items()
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
    """Lease the board for the block. The lease is let go while a compiler runs on the host."""
    with closing(Lab(inventory)) as lab, lab.lease([board], purpose) as session, giving_way(session.letting_go):
        yield session
