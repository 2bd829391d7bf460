"""Finds a case for a command, among the suites under a folder."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from hil.errors import UsageError
from hil.lab.inventory.board import Board
from hil.suite.loader import load_suite
from hil.suite.target import Target
from hil.suite_files import find_suites
from hil.text import did_you_mean


def targets_named(name: str, folder: Path) -> list[Target]:
    """Find the targets for the name of a case, of a case and its target, or of a test as pytest prints it."""
    suite, _, name = name.rpartition("::")
    targets = [target for path in find_suites([folder / suite]) for target in load_suite(path).targets]
    if found := [target for target in targets if name.partition("@")[0] in _names(target)]:
        return found
    hint = did_you_mean(name, {target.case for target in targets})
    raise UsageError(f"no suite under {(folder / suite).resolve()} has the case '{name}'. {hint}")


def targets_running(model: Path, board: Board, folder: Path) -> Iterator[Target]:
    """Find the targets that run this file, or a file compiled from it. Suites with mistakes are skipped."""
    for path in find_suites([folder]):
        with suppress(UsageError):
            for target in load_suite(path).targets:
                settings = target.settings(board)
                if model.resolve() in (each.resolve() for each in (settings.model, settings.source_model) if each):
                    yield target


def _names(target: Target) -> set[str]:
    both = f"{target.case}-{target.name}"
    return {target.case, both, *(f"{both}-{check}" for check in target.checks)}
