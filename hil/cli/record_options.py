"""The arguments that the commands on run records share."""

from pathlib import Path
from typing import Annotated

import typer

REPORTS = Path("reports")
Runs = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[RUN]...", help="Run folders, or folders of them, to merge. Default: all with the latest run's label."
    ),
]
Reports = Annotated[Path, typer.Option("--reports", help="Where to look for runs.")]
Label = Annotated[str | None, typer.Option("--label", help="Use only the runs made with this --hil-label.")]
Suites = Annotated[
    list[Path] | None,
    typer.Option("--suites", help="The suites that the release must cover. Default: all of the project's."),
]
