"""`hil ops`: which ops a board takes, and which it computes rightly."""

from pathlib import Path
from typing import Annotated

import typer

from hil.cli.common import BoardName, Boards, Compile, EngineOption, Exit, Json, finish
from hil.ops.catalogue import probes
from hil.ops.outcome import judge
from hil.ops.selection import select
from hil.release.op_table import folder_for_table, load_table, masked, save_table
from hil.report.ops_page import write_ops_page
from hil.report.ops_text import outcome_json, outcome_lines
from hil.runner.adhoc import choose_board
from hil.runner.sweep import Sweep

_EXITS = {"pass": Exit.GOOD, "fail": Exit.FINDING, "inconclusive": Exit.INCONCLUSIVE}


def command(
    op: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this op. Repeat it for more.")] = None,
    dtype: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this type. Repeat it for more.")] = None,
    delegate: Annotated[
        list[str] | None, typer.Option(help="Repeat it for a chain, in order. Default: the board's own.")
    ] = None,
    threads: Annotated[int, typer.Option(min=1, max=256)] = 1,
    timeout: Annotated[float | None, typer.Option(help="Seconds for each phase.")] = None,
    compile_command: Compile = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For the table and its page. Default: a new one in reports/ops.")
    ] = None,
    against: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An earlier table. Fail only for what broke since.")
    ] = None,
    boards: Boards = None,
    board: BoardName = None,
    as_json: Json = False,
    engine: EngineOption = "tflite",
) -> None:
    """Try small models of each op on a board, and show which it takes and which it computes rightly."""
    chosen_probes = select(probes(), op or (), dtype or ())
    earlier = masked(load_table(against)) if against else None  # It may be the file that this sweep replaces.
    keys = {"engine": engine, "threads": threads, "timeout_s": timeout, "compile": compile_command}
    sweep = Sweep(*choose_board(boards, board), keys | ({"delegates": delegate} if delegate else {}))
    folder = folder_for_table(out)
    outcome = judge(masked(sweep.run(chosen_probes, folder)), earlier)
    file, page = save_table(folder, outcome.table), write_ops_page(folder, outcome)
    data = outcome_json(outcome) | {"out": str(folder), "page": str(page)}
    lines = [*outcome_lines(outcome, folder), f"Table: {file}", f"Page:  {page}"]
    finish(_EXITS[outcome.status], as_json=as_json, data=data, lines=lines)
