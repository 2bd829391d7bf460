"""What a run record holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from hil.config.reading import Files
from hil.protocol.board import BoardInfo
from hil.release.folders import DEFAULT_LABEL
from hil.runner.result import Entry, State
from hil.suite import Subject

WORST_FIRST: tuple[State, ...] = ("fail", "lab-fault", "missing", "inconclusive", "known-failure", "pass")
WORDS: Mapping[State, str] = {state: state.replace("-", " ") for state in WORST_FIRST} | {"missing": "not run"}
CHANGED_IN_RUN = "changed"  # in the place of a hash: the file may be an output, or may have been edited
NOT_HASHED = "secret"  # likewise: the file is named like a secret
UNNAMED = "unnamed"  # likewise: an older record had one hash for all of a set's samples
SubjectKey = tuple[str, str, str, str]
Hardware = Literal["real", "simulated", "unidentified"]


@dataclass(frozen=True)
class Account:
    """What pytest itself saw of a run. It shows whether any result is missing from the disk."""

    exit_status: int | None = None  # None until pytest ends
    recorded: Mapping[str, int] = field(default_factory=dict)  # how many times each item's results were written
    failures: Mapping[str, str] = field(default_factory=dict)  # every failure and error, by item
    passed: tuple[str, ...] = ()  # the items that passed with no result, such as unit tests
    read: Files = field(default_factory=dict)  # what the project's code imported, opened or searched for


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
    account: Account = Account()
    order: float = 0.0  # when it started, or just after the run before it if that one's clock was ahead
    against: str = ""  # the label of the baseline that it was compared with
    inventory: str = ""  # relative to the root if under it; empty for this machine alone
    inventory_sha256: str = ""
    plan_by_board: Mapping[str, tuple[Subject, ...]] = field(default_factory=dict)  # under --hil-each-board
    skipped: tuple[tuple[Subject, str], ...] = ()  # Python tests with a plain `skip` marker, and why
    without_values: tuple[str, ...] = ()  # Python tests that `parametrize` gave no values
    unmarked: tuple[Subject, ...] = ()  # those that take `board` with no marker of a SoC that the inventory knows

    @property
    def place_in_time(self) -> tuple[float, str]:
        return self.order or self.started, self.id

    @property
    def never_began(self) -> bool:
        """pytest ended before any test used a board."""
        return not self.root


@dataclass(frozen=True)
class Run:
    folder: Path
    header: Header
    entries: tuple[Entry, ...]
    lost: tuple[str, ...] = ()  # items whose results were written and are no longer there


Kept = tuple[Run, Entry]


def subject_key(subject: Subject) -> SubjectKey:
    """What a result answers. Which checks a Python test makes is not known before it runs."""
    return subject.suite, subject.case, subject.target, "" if subject.is_python else subject.check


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
