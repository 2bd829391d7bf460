"""The `hil` command. Each subcommand is a module of this package with a function, or a Typer app, named `command`."""

import io
import json
import sys
import traceback
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperGroup

from hil import __version__
from hil.cli.common import Exit, warn
from hil.config.secrets import redact
from hil.errors import HilError, LabFault
from hil.text import printable

COMMANDS = (
    "init",
    "pin",
    "run",
    "inspect",
    "ops",
    "explain",
    "bisect",
    "reduce",
    "layers",
    "tune",
    "export",
    "boards",
    "doctor",
    "report",
    "approve",
    "compare",
    "gate",
    "bundle",
    "schema",
)
_MOST_LOG_LINES = 12  # This many lines of a failed compiler's log follow the error.


class _CommandGroup(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """Click cuts each summary to fit one line, unless the command has a short help, which it wraps."""
        for command in self.commands.values():
            command.short_help = " ".join((command.help or "").partition("\n\n")[0].split())
        super().format_commands(ctx, formatter)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # CI jobs and serial terminals often take only ASCII
    arguments = sys.argv[1:]
    if arguments == ["--version"]:
        print(f"hil {__version__}")
        return
    try:
        _app(arguments)(prog_name="hil")
    except HilError as error:
        status = Exit.LAB_FAULT if isinstance(error, LabFault) else Exit.USAGE
        message = redact("\n".join([str(error), *getattr(error, "log", "").strip().splitlines()[-_MOST_LOG_LINES:]]))
        if "--json" in arguments:
            print(json.dumps({"status": "lab-fault" if status is Exit.LAB_FAULT else "error", "error": message}))
        print(f"hil: {printable(message)}", file=sys.stderr)
        sys.exit(status)
    except Exception:  # A bug keeps its traceback, which is masked since it may quote a secret.
        warn(traceback.format_exc().rstrip())
        sys.exit(1)


def _app(arguments: list[str]) -> typer.Typer:
    app = typer.Typer(cls=_CommandGroup, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback(help="Check TensorFlow Lite models on real boards.")(lambda: None)
    # Importing only the command that was asked for keeps the quick ones quick.
    for name in [name for name in COMMANDS if [name] == arguments[:1]] or COMMANDS:
        command = import_module(f"hil.cli.{name}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, cls=_CommandGroup)
        else:
            app.command(name)(command)
    return app
