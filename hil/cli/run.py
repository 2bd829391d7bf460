"""`hil run`: one model on one board, with where it ran and how fast."""

from pathlib import Path
from typing import Annotated

import typer

from hil.cli.chain_options import chain_from
from hil.cli.common import BoardName, Boards, Compile, EngineOption, Exit, Json, finish
from hil.report.run_text import run_json, run_lines
from hil.runner.adhoc import choose_board
from hil.runner.single_run import SingleRun, run_once


def command(
    model: Annotated[Path, typer.Argument(help="A .tflite file.")],
    delegate: Annotated[list[str] | None, typer.Option(help="Repeat it for a chain, in order. Default: none.")] = None,
    option: Annotated[
        list[str] | None,
        typer.Option(metavar="[DELEGATE.]KEY=VALUE", help="An option of a delegate. Repeat it for more."),
    ] = None,
    exclude_nodes: Annotated[
        list[str] | None, typer.Option(metavar="[DELEGATE=]N,N", help="Nodes to keep a delegate off.")
    ] = None,
    inputs: Annotated[str | None, typer.Option(metavar="GLOB", help="Input files. Default: generated.")] = None,
    threads: Annotated[int, typer.Option(min=1, max=256)] = 1,
    runs: Annotated[int, typer.Option(min=1, max=100_000, help="Timed invokes.")] = 10,
    signature: Annotated[str | None, typer.Option(help="The entry point, for a model with several.")] = None,
    timeout: Annotated[float | None, typer.Option(help="Seconds for each phase. Default: 60; 300 to compile.")] = None,
    compile_command: Compile = None,
    boards: Boards = None,
    board: BoardName = None,
    as_json: Json = False,
    engine: EngineOption = "tflite",
) -> None:
    """Run a model, and show where its nodes ran and how long it took."""
    inventory, chosen = choose_board(boards, board)
    chain = chain_from(delegate or [], option or [], exclude_nodes or [])
    keys = {
        "engine": engine,
        "compile": compile_command,
        "delegates": chain,
        "threads": threads,
        "signature": signature,
        "timeout_s": timeout,
    }
    run = run_once(inventory, chosen, model, keys, inputs, timed_runs=runs)
    finish(_status(run), as_json=as_json, data=run_json(run), lines=run_lines(run, model.name))


def _status(run: SingleRun) -> Exit:
    if run.status == "lab-fault":
        return Exit.LAB_FAULT
    return Exit.FINDING if run.failure or run.causes else Exit.GOOD
