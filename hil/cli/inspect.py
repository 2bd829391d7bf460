"""`hil inspect`: what a model holds, and what of it will not work on a target."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from hil.answers import recognise
from hil.cli.common import BoardName, Boards, Compile, Exit, Json, finish
from hil.diagnosis.cause import cause_lines
from hil.diagnosis.inspection import InspectionTarget, inspect, too_new
from hil.diagnosis.op_versions import tensorflow_version
from hil.diagnosis.summary import summary_json, summary_lines
from hil.errors import HilError, LabFault, UsageError
from hil.model import Model
from hil.protocol.job import EngineName


def command(
    model: Annotated[Path, typer.Argument(help="A .tflite file.")],
    target: Annotated[str | None, typer.Option(metavar="SOC", help="Also say what will not work on this SoC.")] = None,
    delegate: Annotated[list[str] | None, typer.Option(help="The chain. Default: the target's usual one.")] = None,
    runtime: Annotated[str | None, typer.Option(metavar="VERSION", help="The target's TFLite, such as 2.16.")] = None,
    engine: Annotated[
        EngineName | None, typer.Option(case_sensitive=False, help="Default: litert only for a file compiled by it.")
    ] = None,
    compile_command: Compile = None,
    boards: Boards = None,
    board: BoardName = None,
    as_json: Json = False,
) -> None:
    """Show a model's ops, tensors and metadata, and what will go wrong with it, without running it."""
    if runtime is not None and not re.match(r"2\.\d+", runtime):
        raise UsageError(f"--runtime {runtime} is not a TensorFlow Lite version. Give one such as 2.16.")
    if target and board:
        raise UsageError("--target and --board exclude each other: a board has its own SoC. Keep one of them.")
    opened = Model.open(model).verified()
    aimed = target or board or boards or delegate or runtime or engine
    where = _target(opened, target, boards, board, delegate, runtime, engine) if aimed else None
    where = where and replace(where, compiles=bool(compile_command))
    found = inspect(opened, where)
    task = recognise(opened)
    data = summary_json(opened) | {"task": task.name, "task_recognised_by": task.recognised_by}
    lines = summary_lines(opened, data)
    if where:
        chain = ", ".join(spec.name for spec in where.delegates)
        version = f"TFLite {where.runtime_version}" if where.runtime_version else "any TFLite (set one with --runtime)"
        verdict = "" if found.problems else " the file alone shows no problem."
        lines += ["", f"On {where.soc} with {chain} and {version}:{verdict}"]
    elif found.problems:
        lines += ["", "Problems:"]
    lines += cause_lines(found.problems)
    if found.doubts:
        lines += ["", "Only a run can tell:", *cause_lines(found.doubts)]
    if where and not target and (board or boards):
        keys = {"engine": where.engine, "compile": compile_command} | ({"delegates": delegate} if delegate else {})
        data["ops_table"], known = _by_probes(opened, boards, board, keys)
        lines += ["", *known]
    elif where:
        data["ops_table"], known = _unknown("no board was named. Run `hil ops` on one, and name it here with --board.")
        lines += ["", *known]
    data |= {
        "target": where and {"soc": where.soc, "runtime": where.runtime_version},
        "causes": [cause.as_json() for cause in found.problems],
        "notes": [cause.as_json() for cause in found.doubts],
    }
    finish(Exit.FINDING if found.problems else Exit.GOOD, as_json=as_json, data=data, lines=lines)


def _by_probes(
    model: Model, boards: Path | None, name: str | None, keys: dict[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    # As in `_target`, a plain inspection does not wait for these.
    from hil.ops.resemblance import forecast
    from hil.ops.store import has_a_table
    from hil.report.ops_text import forecast_json, forecast_lines
    from hil.runner.adhoc import choose_board
    from hil.runner.sweep import Sweep

    inventory, board = choose_board(boards, name)
    try:
        table = Sweep(inventory, board, keys).remembered() if has_a_table(board.soc) else None
    except HilError as error:
        return _unknown(f"{board.name} could not be asked for its software: {error}")
    if table is None:
        return _unknown(
            f"there is no table for the software of {board.name}. "
            f"Run `hil ops --board {board.name}` with the same --delegate, --engine and --compile."
        )
    found = forecast(model, replace(table, board=board.name))  # A sibling may have made it.
    return forecast_json(found), forecast_lines(found)


def _unknown(reason: str) -> tuple[dict[str, Any], list[str]]:
    line = f"hil does not know whether the accelerator takes these ops and computes them rightly, since {reason}"
    return {"known": False, "reason": reason}, [line]


def _target(
    model: Model,
    soc: str | None,
    boards: Path | None,
    name: str | None,
    chain: list[str] | None,
    runtime: str | None,
    engine: EngineName | None,
) -> InspectionTarget:
    # The lab takes ten times as long to import as a plain inspection takes to run.
    from hil.lab.inventory import load_inventory
    from hil.runner.adhoc import choose_board, hold

    if soc:
        inventory = load_inventory(boards)
        board = inventory.plain_board(soc)
    else:
        inventory, board = choose_board(boards, name)
        # The board is asked for its TFLite only when that could change the answer.
        if not runtime and any(too_new(model, "2.6")):
            if isinstance(board.library, str) and (named := re.search(r"\.so\.(2\.\d+(\.\d+)?)$", board.library)):
                runtime = named[1]
            else:
                # Without an answer, the version is shown as unknown.
                with suppress(LabFault), hold(inventory, board, "hil inspect") as session:
                    runtime = tensorflow_version(session.engine())
    engine = engine or ("litert" if model.stamp and (not chain or "npu" in chain) else "tflite")
    delegates = [board.delegate(each, engine=engine) for each in chain or board.chain_for(engine)]
    return InspectionTarget(board.soc, board.profile.npu, delegates, runtime, engine)
