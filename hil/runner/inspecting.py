"""What `hil inspect` needs from the lab: the target to inspect a model for, and a board's table of ops."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hil.diagnosis.inspection import InspectionTarget, too_new
from hil.diagnosis.op_versions import tensorflow_version
from hil.errors import HilError, LabFault
from hil.lab.inventory import Inventory, load_inventory
from hil.lab.inventory.board import Board
from hil.model import Model
from hil.ops.resemblance import Forecast, forecast
from hil.ops.store import has_a_table
from hil.protocol.job import EngineName
from hil.runner.adhoc import choose_board, hold


@dataclass(frozen=True)
class TargetOptions:
    """How the user described the target. Either `soc` names a profile, or the board comes from the inventory."""

    soc: str | None
    inventory_path: Path | None
    board_name: str | None
    chain: list[str] | None
    runtime_version: str | None
    engine: EngineName | None
    compile_command: str | None


def inspection_target(model: Model, given: TargetOptions) -> InspectionTarget:
    version = given.runtime_version
    if given.soc:
        board = load_inventory(given.inventory_path).plain_board(given.soc)
    else:
        inventory, board = choose_board(given.inventory_path, given.board_name)
        # Asking a board takes time, so do it only for a model with an op that an old TFLite lacks.
        if not version and any(too_new(model, "2.6")):
            version = _tflite_version(inventory, board)
    is_for_litert = model.stamp and (not given.chain or "npu" in given.chain)
    engine = given.engine or ("litert" if is_for_litert else "tflite")
    delegates = [board.delegate(name, engine=engine) for name in given.chain or board.chain_for(engine)]
    return InspectionTarget(board.soc, board.profile.npu, delegates, version, engine, bool(given.compile_command))


def ops_forecast(model: Model, given: TargetOptions, engine: EngineName) -> Forecast | str:
    """Match the model's nodes with the table that `hil ops` made for the board. Without one, return the reason."""
    if given.soc or not (given.board_name or given.inventory_path):
        return "no board was named. Run `hil ops` on one, and name it here with --board."
    from hil.runner.sweep import Sweep  # It is slow to import, and an inspection for a SoC does not need it.

    inventory, board = choose_board(given.inventory_path, given.board_name)
    keys: dict[str, Any] = {"engine": engine, "compile": given.compile_command}
    if given.chain:
        keys["delegates"] = given.chain
    try:
        table = Sweep(inventory, board, keys).remembered() if has_a_table(board.soc) else None
    except HilError as error:
        return f"{board.name} could not be asked for its software: {error}"
    if table is None:
        return (
            f"there is no table for the software of {board.name}. "
            f"Run `hil ops --board {board.name}` with the same --delegate, --engine and --compile."
        )
    # Another board with the same software may have made the table.
    return forecast(model, replace(table, board=board.name))


def _tflite_version(inventory: Inventory, board: Board) -> str | None:
    """Read the version from the library's file name, or else ask the board. Return None if it does not answer."""
    if isinstance(board.library, str) and (named := re.search(r"\.so\.(2\.\d+(\.\d+)?)$", board.library)):
        return named[1]
    version = None
    with suppress(LabFault), hold(inventory, board, "hil inspect") as session:
        version = tensorflow_version(session.engine())
    return version
