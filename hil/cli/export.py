"""`hil export`: a case's chain of delegates, as code for the user's own application."""

from pathlib import Path
from typing import Annotated

import typer

from hil.cli.common import BoardName, Boards, Exit, Json, finish
from hil.export import Language
from hil.runner.exporting import export_case


def command(
    case: Annotated[str, typer.Argument(help="A case of a suite in this folder, or CASE-TARGET.")],
    lang: Annotated[Language, typer.Option(case_sensitive=False, help="c gives one header for C and C++.")] = "c",
    save_model: Annotated[Path | None, typer.Option(help="Also write the file that is tested, as compiled.")] = None,
    boards: Boards = None,
    board: BoardName = None,
    as_json: Json = False,
) -> None:
    """Print code that applies a case's delegates as hil does: their order, options, threads and exclude_nodes."""
    target, code = export_case(case, lang, boards, board, save_model)
    data = {"case": target.case, "target": target.name, "lang": lang, "source": code}
    finish(Exit.GOOD, as_json=as_json, data=data, lines=code.splitlines())
