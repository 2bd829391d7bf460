"""Notes the user's files at the moment that they are read, so that nothing has to list them a second time."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from hil.config.hashes import content_hash, listing_hash, tree_hash

NOTHING = "nothing"  # Stands in the place of a hash when a name was looked for and was not there.
# Each way to hash a name, which is absolute or relative to a root. The gate uses the same ones again.
HASHES: Mapping[str, Callable[[str, Path], str | None]] = {
    "content": lambda name, root: content_hash(root / name),
    "tree": lambda name, root: tree_hash(root / name),
    "listing": listing_hash,
    "presence": lambda name, root: "present" if os.path.exists(root / name) else None,
}
Files = Mapping[str, Mapping[str, str]]  # Hashes by a key of HASHES, and then by name.


@dataclass
class Notes:
    files: dict[str, dict[str, str]] = field(default_factory=dict)
    # These are kept apart, because a machine that has a part of a set should have all of it.
    labelled_set: dict[str, dict[str, str]] = field(default_factory=dict)

    @contextmanager
    def taking(self) -> Iterator[None]:
        with _writing_to(_NoteTarget(self, self.files)):
            yield


@dataclass(frozen=True)
class _NoteTarget:
    notes: Notes
    hashes: dict[str, dict[str, str]]


_page: ContextVar[_NoteTarget | None] = ContextVar("page", default=None)


@contextmanager
def reading_a_labelled_set() -> Iterator[None]:
    page = _page.get()
    with _writing_to(page and _NoteTarget(page.notes, page.notes.labelled_set)):
        yield


@contextmanager
def _writing_to(page: _NoteTarget | None) -> Iterator[None]:
    before = _page.set(page)
    try:
        yield
    finally:
        _page.reset(before)


def note(path: Path, how: str = "content") -> None:
    """Call this before reading, so that a file that is edited during the run makes its result stale."""
    if page := _page.get():
        known, name = page.hashes.setdefault(how, {}), os.path.abspath(path)
        if name not in known:
            known[name] = HASHES[how](name, Path()) or NOTHING


def look_for(path: Path) -> bool:
    """Whether it exists. A file that is not there can matter as much as one that is."""
    note(path, "presence")
    return os.path.exists(path)


def joined(*parts: Files) -> dict[str, dict[str, str]]:
    """For a name that several parts have, the first hash stands."""
    kinds = (how for how in HASHES if any(part.get(how) for part in parts))
    return {
        how: {name: digest for part in reversed(parts) for name, digest in part.get(how, {}).items()} for how in kinds
    }
