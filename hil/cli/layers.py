"""`hil layers`: a model layer by layer, for time, for its error on a board, or for quantisation error."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from hil.checks import Verdict
from hil.cli import case_options as options
from hil.cli.common import BoardName, Boards, Compile, EngineOption, Exit, Json, finish
from hil.cli.record_options import REPORTS, Reports
from hil.errors import UsageError
from hil.release.failed_boards import failed_on
from hil.report.layers_text import layers_report
from hil.runner.adhoc import names_a_file, other_signatures_note, prepare_for_command
from hil.runner.layers import BoardErrors, LayerResult, measure_layers
from hil.runner.message import board_label


def command(
    model: Annotated[Path, typer.Argument(help="A .tflite file, or the name of a case or its test.")],
    twin: Annotated[Path | None, typer.Option("--float", help="The float model that it was quantised from.")] = None,
    errors: Annotated[bool, typer.Option("--errors", help="Show each node's error on the board.")] = False,
    delegate: Annotated[
        list[str] | None,
        typer.Option(help="The chain, in order. Default: the case's; for a file none, or with --errors the board's."),
    ] = None,
    threads: options.Threads = None,
    inputs: options.Inputs = None,
    signature: options.Signature = None,
    compile_command: Compile = None,
    boards: Boards = None,
    board: BoardName = None,
    reports: Reports = REPORTS,
    as_json: Json = False,
    engine: EngineOption = "tflite",
) -> None:
    """Show the time that each op takes, its error on the board, or with --float its quantisation error."""
    others = {"--delegate": delegate, "--errors": errors, "--engine": engine != "tflite", "--signature": signature}
    if twin and (extra := next((name for name, given in others.items() if given), None)):
        raise UsageError(f"--float compares two models on plain kernels. Leave out {extra}, or use `hil bisect`.")
    given = options.case_keys(
        delegate, inputs=inputs, threads=threads, signature=signature, compile_command=compile_command, engine=engine
    )
    if not (errors or delegate or compile_command) and names_a_file(model):
        given["delegates"] = []
    setup = prepare_for_command(model, boards, board, given, partial(failed_on, reports))
    result, ran_on = measure_layers(setup, board_errors=errors, float_twin=twin)
    data, lines = layers_report(result)
    data |= {"board": setup.board.name, "simulated": ran_on.simulated}
    lines = [f"{setup.case.model_file.name} on {board_label(ran_on)}", *lines, *other_signatures_note(setup.case)]
    finish(_status(result), as_json=as_json, data=data, lines=lines)


def _status(result: LayerResult) -> Exit:
    if isinstance(result, BoardErrors):
        if result.report.wrong:
            return Exit.FINDING
        return Exit.GOOD if result.covers_the_delegates else Exit.INCONCLUSIVE
    return Exit.FINDING if isinstance(result, Verdict) else Exit.GOOD
