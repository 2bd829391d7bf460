"""The project's suites and inventory as they are now."""

import os
import re
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

from hil.config.hashes import content_hash
from hil.encoding import decode_text
from hil.errors import NotHere, UsageError
from hil.lab.inventory import Inventory, load_inventory
from hil.lab.inventory.board import Board
from hil.suite import Subject, Suite, Target, load_suite

T = TypeVar("T")


class Checkout:
    """Reads each suite and inventory once.

    Methods raise UsageError for a file that cannot be read, and NotHere for a file or variable that this machine lacks.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self._read: dict[Hashable, Any] = {}

    def suite(self, path: Path) -> Suite:
        if not path.exists():
            raise NotHere(f"{path} is missing.")
        return self._once(os.path.abspath(path), lambda: load_suite(path))

    def hash_of(self, name: str) -> str | None:
        return self._once(("hash", name), lambda: content_hash(self.root / name))

    def targets(self, suite: str) -> dict[tuple[str, str], Target]:
        return self._once(
            ("targets", suite), lambda: {(t.case, t.name): t for t in self.suite(self.root / suite).targets}
        )

    def target(self, subject: Subject) -> Target | None:
        """Return the subject's target, or None if the suite no longer asks for this check."""
        target = self.targets(subject.suite).get((subject.case, subject.target))
        return target if target and subject.check in target.checks and not target.skip_reason(subject.check) else None

    def no_longer_asks_for(self, subject: Subject) -> bool:
        """Whether the suite has dropped this check. False if the suite cannot be read."""
        with suppress(UsageError):
            return not subject.is_python and self.target(subject) is None
        return False

    def has(self, suite: str, subject: Subject) -> bool:
        """Whether the suite has the subject's case. True if the suite cannot be read, because it may still have it."""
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
        return self._inventory(inventory).board(name)

    def has_retired(self, inventory: str, board: str) -> bool:
        """Whether the board has been removed from the inventory. False if the inventory cannot be read."""
        with suppress(UsageError):
            return board not in self._inventory(inventory).boards
        return False

    def _inventory(self, name: str) -> Inventory:
        path = self.root / name if name else None
        if path and not (path.is_file() or any(path.glob("*.y*ml"))):
            raise NotHere(f"the inventory {name} is missing.")
        return self._once(("inventory", name), lambda: load_inventory(path))

    def _once(self, key: Hashable, read: Callable[[], T]) -> T:
        if key not in self._read:
            try:
                self._read[key] = read()
            except UsageError as error:
                self._read[key] = error
        if isinstance(found := self._read[key], UsageError):
            raise type(found)(str(found))
        return cast(T, found)
