"""Options, exit statuses and output that every command shares."""

import json
import sys
from collections.abc import Sequence
from enum import IntEnum
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from hil.config.secrets import redact
from hil.protocol.job import EngineName
from hil.text import printable

# These JSON keys hold hil's own words, which programs compare. A password such as "fail" must not turn them into ***.
_KEYS_NEVER_MASKED = ("status", "result", "code", "engine", "see")


class Exit(IntEnum):
    GOOD = 0
    FINDING = 1
    USAGE = 2
    LAB_FAULT = 3
    INCONCLUSIVE = 4


Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of text.")]
Boards = Annotated[Path | None, typer.Option("--boards", help="Inventory file or folder. Default: this machine.")]
BoardName = Annotated[str | None, typer.Option("--board", help="The board to use, by its name in the inventory.")]
Compile = Annotated[
    str | None,
    typer.Option("--compile", metavar="COMMAND", help="A compiler to run first, with {input} and {output} in it."),
]
EngineOption = Annotated[
    EngineName, typer.Option("--engine", case_sensitive=False, help="TFLite's interpreter, or LiteRT's CompiledModel.")
]


def finish(status: Exit, *, as_json: bool, data: dict[str, Any], lines: Sequence[str]) -> NoReturn:
    print(json.dumps(_redacted(data), indent=2) if as_json else printable(redact("\n".join(lines))))
    raise typer.Exit(status)


def warn(message: str) -> None:
    print(printable(redact(message)), file=sys.stderr)


def _redacted(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: value if key in _KEYS_NEVER_MASKED else _redacted(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_redacted(value) for value in data]
    return redact(data) if isinstance(data, str) else data
