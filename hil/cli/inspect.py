"""`hil inspect`: what a model holds, and what of it will not work on a target."""

import re
from pathlib import Path
from typing import Annotated

import typer

from hil.answers import recognise
from hil.cli.common import BoardName, Boards, Compile, Exit, Json, finish
from hil.diagnosis.inspection import inspect
from hil.diagnosis.inspection_report import inspection_json, inspection_lines
from hil.diagnosis.summary import summary_json, summary_lines
from hil.errors import UsageError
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
    where, ops_data, ops_lines = None, {}, []
    if any((target, board, boards, delegate, runtime, engine)):
        # The lab takes ten times as long to import as an inspection without a target takes to run.
        from hil.report.ops_text import forecast_report
        from hil.runner.inspecting import TargetOptions, inspection_target, ops_forecast

        given = TargetOptions(target, boards, board, delegate, runtime, engine, compile_command)
        where = inspection_target(opened, given)
        ops_data["ops_table"], forecast_lines = forecast_report(ops_forecast(opened, given, where.engine))
        ops_lines = ["", *forecast_lines]
    found, task = inspect(opened, where), recognise(opened)
    summary = summary_json(opened) | {"task": task.name, "task_recognised_by": task.recognised_by}
    data = summary | ops_data | inspection_json(found, where)
    lines = [*summary_lines(opened, summary), *inspection_lines(found, where), *ops_lines]
    finish(Exit.FINDING if found.problems else Exit.GOOD, as_json=as_json, data=data, lines=lines)
