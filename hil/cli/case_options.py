"""The options of the commands that run a model as a case would: `hil bisect`, `reduce`, `layers` and `tune`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from hil.protocol.board import BoardInfo
from hil.protocol.job import EngineName
from hil.runner.adhoc import CommandCase
from hil.runner.message import board_label

Failing = Annotated[Path, typer.Argument(help="The .tflite file that goes wrong, or the name of a case or its test.")]
Delegates = Annotated[list[str] | None, typer.Option(help="The chain, in order. Default: the board's.")]
Source = Annotated[Path | None, typer.Option(help="What the model was compiled from, as the reference.")]
Inputs = Annotated[
    str | None, typer.Option(metavar="GLOB", help="Input files. Default: the case's, or else generated.")
]
MaxSteps = Annotated[int | None, typer.Option(min=0, help="Tolerance, as for the parity check.")]
MaxAbs = Annotated[float | None, typer.Option(min=0, help="Tolerance, as for the parity check.")]
Threads = Annotated[int | None, typer.Option(min=1, max=256, help="Default: 1.")]
Signature = Annotated[str | None, typer.Option(help="The entry point, for a model with several.")]
Timeout = Annotated[
    float | None, typer.Option(help="Seconds after which a phase counts as hung. Default: 60; 300 to compile.")
]


def case_keys(
    delegate: list[str] | None = None,
    source: Path | None = None,
    inputs: str | None = None,
    max_steps: int | None = None,
    max_abs: float | None = None,
    threads: int | None = None,
    signature: str | None = None,
    timeout: float | None = None,
    compile_command: str | None = None,
    engine: EngineName = "tflite",
) -> dict[str, Any]:
    """The options that were given, as a suite would have them."""
    limits = {key: value for key, value in (("max_steps", max_steps), ("max_abs", max_abs)) if value is not None}
    keys: dict[str, Any] = {
        "delegates": delegate,
        "source_model": source,
        "inputs": inputs and {"files": inputs},
        "expect": limits and {"parity": limits},
        "compile": None if compile_command is None else [compile_command],
        "engine": engine != "tflite" and engine,
        "threads": threads,
        "signature": signature,
    }
    return {key: value for key, value in keys.items() if value} | ({} if timeout is None else {"timeout_s": timeout})


def heading(setup: CommandCase, ran_on: BoardInfo) -> str:
    origin = f", with the inputs of {setup.origin}" if setup.origin else ""
    return f"{setup.case.model_file.name} on {board_label(ran_on)}{origin}"
