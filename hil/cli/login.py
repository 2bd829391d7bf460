"""How `hil doctor --ssh` and `hil init --ssh` come by a board's password."""

import sys
from typing import Annotated

import typer

from hil.lab.identify import Ask

PasswordEnv = Annotated[
    str, typer.Option(metavar="NAME", help="The variable with that board's password, if it has one.")
]


def terminal() -> Ask | None:
    """Return a function that prompts for a password, or None if there is no terminal, as in CI."""
    return _ask if sys.stdin and sys.stdin.isatty() else None


def _ask(prompt: str) -> str:
    return str(typer.prompt(prompt, hide_input=True, err=True))
