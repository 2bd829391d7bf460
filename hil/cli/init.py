"""`hil init`: a suite for some models, and an inventory to run it on. It overwrites nothing that a user wrote."""

from pathlib import Path
from typing import Annotated, Any

import typer

from hil.cli.common import Exit, Json, finish
from hil.cli.login import PasswordEnv, terminal
from hil.lab.identify import PASSWORD_VARIABLE
from hil.runner.starter_project import BoardToDetect, write_starter_project
from hil.suite.starter_files import is_model_or_folder


def command(
    model: Annotated[Path, typer.Argument(help="One or more .tflite files, or folders of them.")],
    ssh: Annotated[str | None, typer.Option(metavar="USER@HOST[:PORT]", help="A board to detect and add.")] = None,
    compiled: Annotated[Path | None, typer.Option(help="The same model, compiled for the board's NPU.")] = None,
    as_json: Json = False,
    inputs: Annotated[list[Path] | None, typer.Option(metavar="GLOB", help="Real inputs, such as photos.")] = None,
    expanded: Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="")] = None,
    password_env: PasswordEnv = PASSWORD_VARIABLE,
) -> None:
    """Write a suite for models, and an inventory."""
    # The shell expands a glob that has no quotes, so inputs may stand among the models.
    given = [model, *(expanded or ())]
    models = [path for path in given if not inputs or is_model_or_folder(path)] or [model]
    all_inputs = [*(inputs or ()), *(path for path in given if path not in models)]
    new_board = BoardToDetect(ssh, password_env, terminal()) if ssh else None
    project = write_starter_project(models, all_inputs, compiled, new_board)
    data: dict[str, Any] = {"suite": str(project.suite), "soc": project.soc, "task": project.task}
    if project.tasks:
        data["tasks"] = project.tasks
    data |= {"written": list(map(str, project.files)), "notes": project.notes}
    lines = [*(f"wrote {file}" for file in project.files), *project.notes, "Next: pytest, and then hil pin"]
    finish(Exit.GOOD, as_json=as_json, data=data, lines=lines)
