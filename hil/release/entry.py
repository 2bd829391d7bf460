"""What a run record holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from hil.protocol.board import BoardInfo
from hil.runner.result import Entry, State
from hil.suite import Subject

WORST_FIRST: tuple[State, ...] = ("fail", "lab-fault", "missing", "inconclusive", "known-failure", "pass")
WORDS: Mapping[State, str] = {state: state.replace("-", " ") for state in WORST_FIRST} | {"missing": "not run"}
Hardware = Literal["real", "simulated", "unidentified"]
DEFAULT_LABEL = "default"


@dataclass(frozen=True)
class Header:
    """The content of run.json."""

    id: str
    label: str = DEFAULT_LABEL
    started: float = 0.0
    finished: float | None = None  # None when the run was killed or interrupted
    hil: str = ""
    root: str = ""  # pytest's root directory
    suite_paths: tuple[str, ...] = ()  # where this project keeps its suites, relative to the root
    baselines: str = "baselines"  # relative to the root
    each_board: bool = False
    alluredir: str | None = None  # None for the run's own folder
    plan: tuple[Subject, ...] = ()  # all that the collected suites ask for, selected or not
    collection_errors: tuple[str, ...] = ()
    sources: Mapping[str, str] = field(default_factory=dict)  # SHA-256 of each file in the plan
    collected: Mapping[str, str] = field(default_factory=dict)  # and of each Python file that was collected whole
    python_files: tuple[str, ...] = ()  # this and the next are pytest's settings
    norecursedirs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Run:
    folder: Path
    header: Header
    entries: tuple[Entry, ...]


def hardware(board: BoardInfo | None) -> Hardware | None:
    if board is None:
        return None
    return "real" if board.real else "simulated" if board.simulated else "unidentified"


def board_title(board: BoardInfo | None) -> str:
    """The name to show. It always says when a board is not known to be real."""
    if board is None:
        return "no board"
    if board.software_gpu:
        return f"{board.name} (simulated: the software GPU {board.software_gpu})"
    return board.name if board.real else f"{board.name} ({hardware(board)})"
