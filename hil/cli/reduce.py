"""`hil reduce`: the smallest model that fails in the same way, with nothing of the user's in it."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from hil.cli import case_options as options
from hil.cli.common import BoardName, Boards, Compile, EngineOption, Exit, Json, finish
from hil.cli.record_options import REPORTS, Reports
from hil.compiling import CompileFailed
from hil.reduction.files import free_folder
from hil.reduction.outcome import ReductionOutcome, reduce_compile_failure, reduce_on_board
from hil.reduction.outcome_text import reduction_json, reduction_lines
from hil.release.failed_boards import failed_on
from hil.runner.adhoc import other_signatures_note, prepare_for_command


def command(
    model: options.Failing,
    delegate: options.Delegates = None,
    source: options.Source = None,
    inputs: options.Inputs = None,
    max_steps: options.MaxSteps = None,
    max_abs: options.MaxAbs = None,
    threads: options.Threads = None,
    signature: options.Signature = None,
    timeout: options.Timeout = None,
    compile_command: Compile = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: a new folder, named reduced.")] = None,
    keep_weights: Annotated[
        bool, typer.Option("--keep-weights", help="Write the real weights, if the fault needs them.")
    ] = False,
    keep_inputs: Annotated[
        bool, typer.Option("--keep-inputs", help="Write values from the real inputs, if the fault needs them.")
    ] = False,
    boards: Boards = None,
    board: BoardName = None,
    reports: Reports = REPORTS,
    as_json: Json = False,
    engine: EngineOption = "tflite",
) -> None:
    """Cut a failure down to a small model without your weights, to send to a vendor."""
    free_folder(out)  # A reduction may take minutes, so reject a bad folder before it starts.
    given = options.case_keys(
        delegate, source, inputs, max_steps, max_abs, threads, signature, timeout, compile_command, engine
    )
    may_keep = [name for name, is_given in (("weights", keep_weights), ("inputs", keep_inputs)) if is_given]
    try:
        setup = prepare_for_command(model, boards, board, given, partial(failed_on, reports))
    except CompileFailed as failure:
        if not (failure.compiler and failure.model):
            raise
        outcome = reduce_compile_failure(failure.model, failure.compiler, out, may_keep)
        data, lines = reduction_json(outcome) | {"board": None, "simulated": False}, reduction_lines(outcome)
    else:
        outcome, ran_on = reduce_on_board(setup, out, may_keep)
        data = reduction_json(outcome) | {"board": setup.board.name, "simulated": ran_on.simulated}
        lines = [options.heading(setup, ran_on), *other_signatures_note(setup.case), *reduction_lines(outcome)]
    finish(_status(outcome), as_json=as_json, data=data, lines=lines)


def _status(outcome: ReductionOutcome) -> Exit:
    if outcome.written:
        return Exit.FINDING
    return Exit.INCONCLUSIVE if outcome.reduction.problem or outcome.reduction.note else Exit.GOOD
