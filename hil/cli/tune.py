"""`hil tune`: the fastest way to run a case that is still right."""

from pathlib import Path
from typing import Annotated

import typer

from hil.cli import case_options as options
from hil.cli.common import BoardName, Boards, Compile, EngineOption, Exit, Json, finish
from hil.protocol.timing import MIN_VALUES
from hil.runner.adhoc import hold, other_signatures_note, prepare_for_command
from hil.tune import report
from hil.tune.bench import TuningBench, timing_conditions
from hil.tune.search import TuningSearch, chains_to_try, given


def command(
    case: Annotated[Path, typer.Argument(metavar="CASE-TARGET", help="A case of the suites here, or a .tflite file.")],
    delegate: Annotated[
        list[str] | None, typer.Option(help="A delegate to choose from. Repeat it for more. Default: the board's.")
    ] = None,
    threads: Annotated[
        list[int] | None,
        typer.Option(min=1, max=256, help="A count to try. Repeat it for more. Default: 1, 2, 4 and on to all cores."),
    ] = None,
    rounds: Annotated[int, typer.Option(min=MIN_VALUES, max=1000, help="Turns that each finalist is timed in.")] = 9,
    source: options.Source = None,
    inputs: options.Inputs = None,
    max_steps: options.MaxSteps = None,
    max_abs: options.MaxAbs = None,
    signature: options.Signature = None,
    timeout: options.Timeout = None,
    compile_command: Compile = None,
    boards: Boards = None,
    board: BoardName = None,
    as_json: Json = False,
    engine: EngineOption = "tflite",
) -> None:
    """Find the delegates, threads and options that run a case fastest and still give right answers."""
    keys = options.case_keys(
        None, source, inputs, max_steps, max_abs, None, signature, timeout, compile_command, engine
    )
    setup = prepare_for_command(case, boards, board, keys, lambda _target, _test: ())
    to_try = chains_to_try(setup.case, delegate or ())
    with hold(setup.inventory, setup.board, f"hil tune {setup.case.model_file.name}") as session:
        bench = TuningBench(session, setup.case, timing_conditions(case, setup.board))
        trials = TuningSearch(bench, threads or (), rounds).run(to_try)
        ran_on = session.info
    note = bench.parity.note
    data = report.as_json(trials) | {"note": note or None, "board": setup.board.name, "simulated": ran_on.simulated}
    lines = [
        options.heading(setup, ran_on),
        *filter(None, [note]),
        *(f"not set: {reason}" for reason in bench.not_set),
        *other_signatures_note(setup.case),
        *report.lines(trials, given(setup.case), ran_on.simulated),
    ]
    is_open = any(trial.result == "not-compared" for trial in trials)
    status = Exit.GOOD if data["best"] else Exit.INCONCLUSIVE if is_open else Exit.FINDING
    finish(status, as_json=as_json, data=data, lines=lines)
