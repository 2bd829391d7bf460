"""What the project's checkout asks for, read again so that the gate misses a file that no job collected."""

import ast
import glob
import os
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, TypeVar, cast

from hil.encoding import decode_text
from hil.errors import UsageError
from hil.lab.inventory import load_inventory
from hil.lab.inventory.board import Board
from hil.lab.inventory.profiles import built_in
from hil.release.entry import Header
from hil.release.merge import Release
from hil.runner.used import file_hash
from hil.suite import Subject, Suite, Target, find_suites, load_suite

T = TypeVar("T")
_PYTESTS_OWN_MARKS = {"parametrize", "skip", "skipif", "xfail", "usefixtures", "filterwarnings"}


class Checkout:
    """The suites and the inventory as they are now, each read once. Raises UsageError for one that cannot be read."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._read: dict[Hashable, Any] = {}

    def suite(self, path: Path) -> Suite:
        return self._once(os.path.abspath(path), lambda: load_suite(path))

    def targets(self, suite: str) -> dict[tuple[str, str], Target]:
        return self._once(
            ("targets", suite), lambda: {(t.case, t.name): t for t in self.suite(self.root / suite).targets}
        )

    def target(self, subject: Subject) -> Target | None:
        """None when the suite no longer asks for this check."""
        target = self.targets(subject.suite).get((subject.case, subject.target))
        return target if target and subject.check in target.checks and not target.skip_reason(subject.check) else None

    def has(self, suite: str, subject: Subject) -> bool:
        """Whether that suite has a case of this name. One that cannot be read may have."""
        try:
            if not (self.root / suite).is_file():
                return False
            if suite.endswith(".py"):
                function = re.split(r"[\[#/]", subject.case)[0].rpartition("::")[2]
                return f"def {function}(" in decode_text((self.root / suite).read_bytes())
            return (subject.case, subject.target) in self.targets(suite)
        except (OSError, UsageError):
            return True

    def board(self, inventory: str, name: str) -> Board:
        path = self.root / inventory if inventory else None
        return self._once(("inventory", inventory), lambda: load_inventory(path)).board(name)

    def _once(self, key: Hashable, read: Callable[[], T]) -> T:
        if key not in self._read:
            try:
                self._read[key] = read()
            except UsageError as error:
                self._read[key] = error
        if isinstance(found := self._read[key], UsageError):
            raise UsageError(str(found))
        return cast(T, found)


@dataclass
class Required:
    subjects: list[Subject] = field(default_factory=list)
    waived: list[tuple[Subject, str]] = field(default_factory=list)  # checks that a suite skips, and why
    unknown: dict[str, str] = field(default_factory=dict)  # files of which nobody can say what they ask, and why


def required_by_checkout(release: Release, checkout: Checkout, given: Sequence[Path]) -> Required:
    root, newest = checkout.root, release.runs[-1].header
    for path in given:
        if not find_suites([path]) and not any(_board_test_files(path, newest)):
            raise UsageError(f"--suites: there is no suite in {path}. Name a test_*.yaml file or a folder of them.")
    # pytest's `testpaths` may be globs.
    patterns = {pattern for run in release.runs for pattern in run.header.suite_paths}
    usual = [root / found for pattern in patterns for found in glob.glob(pattern, root_dir=root, recursive=True)]
    paths = [path.absolute() for path in given] or usual
    asked = Required()
    for suite in sorted({file for path in paths for file in find_suites([path]) if _is_reached(file, path, newest)}):
        _read_suite(suite, release, checkout, asked)
    collected = {pair for run in release.runs for pair in run.header.collected.items()}
    for file in sorted({file for path in paths for file in _board_test_files(path, newest)}):
        name = Path(os.path.relpath(file, root)).as_posix()
        if (name, file_hash(file)) not in collected:
            asked.unknown[name] = "it has board tests, and no run collected all of it as it is now"
    if patterns and release.plan and not given and not any((root / s.suite).is_file() for s in release.plan):
        remedy = "Run this in the project's checkout, or give --suites"
        asked.unknown["the suites"] = f"none is in {root} to hold the runs to. {remedy}"
    return asked


def _read_suite(path: Path, release: Release, checkout: Checkout, asked: Required) -> None:
    root = checkout.root
    try:
        suite = checkout.suite(path)
    except UsageError as error:
        # A run that collected this very file knows what it asks for, even if its variables are not set here.
        name, digest = Path(os.path.relpath(path, root)).as_posix(), file_hash(path)
        collected = digest and any(
            run.header.account and run.header.sources.get(name) == digest for run in release.runs
        )
        if not (collected and set(re.findall(r"\$\{(\w+)\}", decode_text(path.read_bytes()))) - set(os.environ)):
            asked.unknown[path.name] = str(error)
        return
    asked.subjects += suite.subjects(root)
    for target in suite.targets:
        reasons = ((check, target.skip_reason(check)) for check in target.checks)
        asked.waived += [(target.subject(suite.name(root), check), reason) for check, reason in reasons if reason]


def _board_test_files(path: Path, header: Header) -> Iterator[Path]:
    """Those that pytest would look at, by the settings that it ran with."""
    files = [path] if path.is_file() else []
    for folder, subfolders, names in os.walk(path):
        skipped = ("*",) if "pyvenv.cfg" in names else header.norecursedirs
        subfolders[:] = [name for name in subfolders if not _fits(Path(folder, name), skipped)]
        files += [Path(folder, name) for name in names]
    return (file for file in files if file.suffix == ".py" and _fits(file, header.python_files) and _uses_boards(file))


def _is_reached(file: Path, start: Path, header: Header) -> bool:
    return not any(_fits(folder, header.norecursedirs) for folder in file.parents if start in folder.parents)


def _fits(path: Path, patterns: Sequence[str]) -> bool:
    return any(fnmatch(str(path), f"*/{p}") if "/" in p else fnmatch(path.name, p) for p in patterns)


def _uses_boards(file: Path) -> bool:
    """Read and never imported: the machine that runs the gate may lack what the tests need."""
    try:
        text = file.read_bytes()
        nodes = list(ast.walk(ast.parse(text))) if b"mark" in text else []
    except (SyntaxError, ValueError):
        return b"board" in text
    except OSError:
        return False
    marks = {n.attr for n in nodes if isinstance(n, ast.Attribute) and ast.unparse(n.value).split(".")[-1] == "mark"}
    takes_board = any(isinstance(node, ast.arg) and node.arg == "board" for node in nodes)
    # Any other mark may be the name of a profile.
    return bool(marks & set(built_in())) or (takes_board and bool(marks - _PYTESTS_OWN_MARKS))
