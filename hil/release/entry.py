"""What a run record holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from hil import __version__
from hil.config.reading import Files
from hil.protocol.board import BoardInfo
from hil.release.folders import DEFAULT_LABEL
from hil.runner.result import Entry, State
from hil.suite import Subject

WORST_FIRST: tuple[State, ...] = ("fail", "lab-fault", "missing", "inconclusive", "known-failure", "pass")
WORDS: Mapping[State, str] = {state: state.replace("-", " ") for state in WORST_FIRST} | {"missing": "not run"}
# A record has one of these three words in place of a file's hash.
CHANGED_IN_RUN = "changed"  # The file changed during the run, so it is an output or somebody edited it.
NOT_HASHED = "secret"  # The file's name suggests that it holds a secret.
UNNAMED = "unnamed"  # The record is of version 1, which has one hash for all the samples of a labelled set.
SubjectKey = tuple[str, str, str, str]
Hardware = Literal["real", "simulated", "unidentified"]


@dataclass(frozen=True)
class PytestOutcome:
    """pytest's own view of a run. The gate compares it with the results on disk, to notice any that are missing."""

    exit_status: int | None = None  # It is None until pytest ends.
    recorded: Mapping[str, int] = field(default_factory=dict)  # How many times each item's results were written.
    failures: Mapping[str, str] = field(default_factory=dict)  # The message of each item that failed or had an error.
    passed: tuple[str, ...] = ()  # The items that passed without a result of hil's, such as unit tests.
    read: Files = field(default_factory=dict)  # The files that the project's code imported, opened or searched for.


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
    plan: tuple[Subject, ...] = ()  # Every check that the collected suites ask for, even if it was deselected.
    collection_errors: tuple[str, ...] = ()
    sources: Mapping[str, str] = field(default_factory=dict)  # SHA-256 of each file in the plan
    collected: Mapping[str, str] = field(default_factory=dict)  # SHA-256 of each Python file that was collected whole
    # These two are pytest's settings of the same names.
    python_files: tuple[str, ...] = ()
    norecursedirs: tuple[str, ...] = ()
    account: PytestOutcome = PytestOutcome()
    # Runs are sorted by this time. It is `started`, unless the run before was made by a clock that was ahead.
    order: float = 0.0
    against: str = ""  # the label of the baseline that it was compared with
    inventory: str = ""  # relative to the root if under it; empty for this machine alone
    inventory_sha256: str = ""
    plan_by_board: Mapping[str, tuple[Subject, ...]] = field(default_factory=dict)  # Filled under --hil-each-board.
    skipped: tuple[tuple[Subject, str], ...] = ()  # Python tests with a plain `skip` marker, and why
    without_values: tuple[str, ...] = ()  # Python tests that `parametrize` gave no values
    unmarked: tuple[Subject, ...] = ()  # Python tests that take `board` and have no marker of a known SoC

    @property
    def place_in_time(self) -> tuple[float, str]:
        return self.order or self.started, self.id

    @property
    def is_of_another_version(self) -> bool:
        """Whether another version of hil judged the run."""
        return self.hil not in ("", __version__)

    @property
    def never_began(self) -> bool:
        """pytest ended before any test used a board."""
        return not self.root


@dataclass(frozen=True)
class Run:
    folder: Path
    header: Header
    entries: tuple[Entry, ...]
    lost: tuple[str, ...] = ()  # The items whose results pytest wrote, but which are missing from the folder.


Kept = tuple[Run, Entry]


def subject_key(subject: Subject) -> SubjectKey:
    """Matches a planned test with its results. It leaves out a Python test's checks, which only a run shows."""
    return subject.suite, subject.case, subject.target, "" if subject.is_python else subject.check


def hardware(board: BoardInfo | None) -> Hardware | None:
    if board is None:
        return None
    return "real" if board.real else "simulated" if board.simulated else "unidentified"


def board_title(board: BoardInfo | None) -> str:
    """The board's name in reports, with a warning unless the board is known to be real."""
    if board is None:
        return "no board"
    if board.software_gpu:
        return f"{board.name} (simulated: the software GPU {board.software_gpu})"
    return board.name if board.real else f"{board.name} ({hardware(board)})"
