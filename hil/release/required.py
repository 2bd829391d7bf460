"""Lists the checks that the project's files ask for, so that the gate notices a file that no run collected."""

import ast
import glob
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

from hil.errors import NotHere, UsageError
from hil.lab.inventory.profiles import built_in
from hil.release.entry import Header
from hil.release.merge import Release
from hil.suite import Subject, find_suites

_PYTESTS_OWN_MARKS = {"parametrize", "skip", "skipif", "xfail", "usefixtures", "filterwarnings"}


@dataclass
class RequiredChecks:
    subjects: list[Subject] = field(default_factory=list)
    waived: list[tuple[Subject, str]] = field(default_factory=list)  # Each check that a suite skips, with the reason.
    unknown: dict[str, str] = field(default_factory=dict)  # Each file whose checks cannot be listed, with the reason.


def required_by_checkout(release: Release, given: Sequence[Path]) -> RequiredChecks:
    """`given` are the paths of --suites. Without any, the test paths that the runs recorded are used."""
    root, newest = release.root, release.runs[-1].header
    for path in given:
        if not find_suites([path]) and not any(_board_test_files(path, newest)):
            raise UsageError(f"--suites: there is no suite in {path}. Name a test_*.yaml file or a folder of them.")
    paths = [path.absolute() for path in given] or _test_paths(release)
    asked = RequiredChecks()
    for suite in _suite_files(paths, newest):
        _read_suite(suite, release, asked)
    for name in _uncollected_test_files(paths, release):
        asked.unknown[name] = "it has board tests, and no run collected all of it as it is now"
    if not given and _is_outside_the_checkout(release):
        remedy = "Run this in the project's checkout, or give --suites"
        asked.unknown["the suites"] = f"none is in {root} to hold the runs to. {remedy}"
    return asked


def _test_paths(release: Release) -> list[Path]:
    root = release.root
    patterns = {pattern for run in release.runs for pattern in run.header.suite_paths}  # `testpaths` may be globs.
    return [root / found for pattern in patterns for found in glob.glob(pattern, root_dir=root, recursive=True)]


def _suite_files(paths: Sequence[Path], header: Header) -> list[Path]:
    return sorted({file for path in paths for file in find_suites([path]) if _is_reached(file, path, header)})


def _uncollected_test_files(paths: Sequence[Path], release: Release) -> Iterator[str]:
    """Yield each Python file with board tests that no run collected in its present form."""
    collected = {pair for run in release.runs for pair in run.header.collected.items()}
    files = {file for path in paths for file in _board_test_files(path, release.runs[-1].header)}
    for file in sorted(files):
        name = Path(os.path.relpath(file, release.root)).as_posix()
        if (name, release.checkout.hash_of(name)) not in collected:
            yield name


def _is_outside_the_checkout(release: Release) -> bool:
    """Whether the runs came from suites, of which none is here."""
    if not release.plan or not any(run.header.suite_paths for run in release.runs):
        return False
    return not any((release.root / subject.suite).is_file() for subject in release.plan)


def _read_suite(path: Path, release: Release, asked: RequiredChecks) -> None:
    root, checkout = release.root, release.checkout
    try:
        suite = checkout.suite(path)
    except UsageError as error:
        # A run that collected this very file knows what it asks for, even if its variables are not set here.
        name = Path(os.path.relpath(path, root)).as_posix()
        collected = any(run.header.sources.get(name, "") == checkout.hash_of(name) for run in release.runs)
        if not (collected and isinstance(error, NotHere)):
            asked.unknown[path.name] = str(error)
        return
    asked.subjects += suite.subjects(root)
    for target in suite.targets:
        reasons = ((check, target.skip_reason(check)) for check in target.checks)
        asked.waived += [(target.subject(suite.name(root), check), reason) for check, reason in reasons if reason]


def _board_test_files(path: Path, header: Header) -> Iterator[Path]:
    """Yield the Python files with board tests that pytest would collect, with the settings that it ran with."""
    files = [path] if path.is_file() else []
    for folder, subfolders, names in os.walk(path):
        skipped = ("*",) if "pyvenv.cfg" in names else header.norecursedirs
        subfolders[:] = [name for name in subfolders if not _matches_any(Path(folder, name), skipped)]
        files += [Path(folder, name) for name in names]
    return (
        file
        for file in files
        if file.suffix == ".py" and _matches_any(file, header.python_files) and _uses_boards(file)
    )


def _is_reached(file: Path, start: Path, header: Header) -> bool:
    """Whether pytest gets from `start` to the file without entering one of its `norecursedirs`."""
    return not any(_matches_any(folder, header.norecursedirs) for folder in file.parents if start in folder.parents)


def _matches_any(path: Path, patterns: Sequence[str]) -> bool:
    return any(fnmatch(str(path), f"*/{p}") if "/" in p else fnmatch(path.name, p) for p in patterns)


def _uses_boards(file: Path) -> bool:
    """Parse the file instead of importing it, since the machine that runs the gate may lack what its tests import."""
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
