"""Finds which settings in a result's manifest have changed, by hashing them again.

If settings cannot be resolved on this machine, their hash in the latest result stands in for the current one.
"""

import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from hil.config.secrets import MASK
from hil.errors import NotHere, UsageError
from hil.lab.inventory.board import Board
from hil.release.changes import Changes
from hil.release.checkout import Checkout
from hil.release.entry import Run, subject_key
from hil.release.file_names import settings_under
from hil.runner.manifest import HashedSettings, hash_case_settings, hash_meter, hash_software, hash_variables
from hil.runner.result import Result
from hil.suite import Subject


class _SettingsPart(NamedTuple):
    """One group of settings that a manifest hashes: a board's software, its meter, its `vars`, or the case."""

    key: Hashable  # Identifies the same group of settings in every run.
    owner: str  # The board or the suite that a message names.
    title: str
    recorded: HashedSettings
    hash_now: Callable[[], HashedSettings]


class CurrentSettings:
    def __init__(self, checkout: Checkout, runs: Sequence[Run]) -> None:
        self._checkout = checkout
        parts = (part for run in runs for entry in run.entries for part in self._parts(run, entry.result))
        self._latest = {part.key: part.recorded for part in parts}

    def changes(self, run: Run, result: Result) -> tuple[Changes, dict[str, str]]:
        """Return the changes, and a map from recorded paths to current ones, which is empty if none has moved."""
        found = Changes()
        places: dict[str, str] = {}
        for part in self._parts(run, result):
            try:
                now = settings_under(part.hash_now(), self._checkout.root)
            except NotHere as error:
                found.unverified[part.owner] = f"its settings cannot be resolved here: {error}"
                now = self._latest[part.key]
                if part.owner != result.subject.suite and self._inventory_was_edited(run):
                    found.changed[run.header.inventory] = "it lacks a variable on this machine, and has been edited"
            except UsageError as error:
                found.changed[part.owner] = (
                    f"{part.title} cannot be read ({str(error).rstrip('.')}), so they have changed"
                )
                continue
            if now.sha256 != part.recorded.sha256:
                is_unedited = run.header.sources.get(part.owner, "") == self._checkout.hash_of(part.owner)
                why = " (the file is the same, so a variable differs here)" if is_unedited else ""
                found.changed[part.owner] = f"{part.title} have changed{why}"
            places |= {old: now.paths.get(key, old) for key, old in part.recorded.paths.items()}
        found.changed |= {
            old: f"it has been replaced by {new}" for old, new in places.items() if _is_another_file(old, new)
        }
        return found, places if any(old != new for old, new in places.items()) else {}

    def _inventory_was_edited(self, run: Run) -> bool:
        was = run.header.inventory_sha256
        return bool(was) and self._checkout.hash_of(run.header.inventory) not in (None, was)

    def _parts(self, run: Run, result: Result) -> Iterator[_SettingsPart]:
        subject = result.subject
        for name, used in result.manifest.boards.items():
            board = partial(self._checkout.board, run.header.inventory, name)
            software = partial(_of_board, board, partial(hash_software, delegates=used.delegates))
            yield _SettingsPart((name, used.delegates), name, "its settings in the inventory", used.software, software)
            if used.meter:
                yield _SettingsPart(
                    name, name, "the settings of its meter", used.meter, partial(_of_board, board, hash_meter)
                )
            key = name, "case", subject_key(subject)
            if subject.is_python:
                yield _SettingsPart(key, name, "its `vars`", used.case, partial(_of_board, board, hash_variables))
            else:
                case = partial(self._of_case, subject, board)
                yield _SettingsPart(key, subject.suite, f"the settings of {subject.case}", used.case, case)

    def _of_case(self, subject: Subject, board: Callable[[], Board]) -> HashedSettings:
        if (target := self._checkout.target(subject)) is None:
            raise UsageError("the suite no longer asks for it")
        return hash_case_settings(target, target.settings(board() if target.varies_with_board else None), subject.check)


def _of_board(board: Callable[[], Board], hashed: Callable[[Board], HashedSettings]) -> HashedSettings:
    return hashed(board())


def _is_another_file(old: str, new: str) -> bool:
    """Whether two paths name different files.

    Outside the project only the base names are compared, because each machine may keep the file in another folder.
    """
    if os.path.isabs(old) or os.path.isabs(new):
        old, new = os.path.basename(old), os.path.basename(new)
    return old != new and MASK not in old
