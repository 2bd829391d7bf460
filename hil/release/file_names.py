"""Names the files of a manifest so that another checkout, on another machine, can find them."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from hil.config.reading import NOTHING, Files
from hil.config.secrets import redact
from hil.runner.manifest import HashedSettings, Manifest


def name_in_record(path: str, root: Path) -> str:
    """Return the path with secrets masked, and relative to the root if it is under it."""
    return redact(path.removeprefix(os.path.join(root, "")))


def under_root(manifest: Manifest, root: Path, is_scratch: Callable[[str], bool] | None = None) -> Manifest:
    """Return the manifest with its paths as a record stores them.

    `is_scratch` picks out the files that a Python test made for itself. They are dropped, because the test may write
    different content under one name.
    """

    def files(found: Files) -> Files:
        return {
            how: {
                name_in_record(path, root): digest
                for path, digest in hashes.items()
                if not (is_scratch and is_scratch(path))
            }
            for how, hashes in found.items()
        }

    boards = {
        name: replace(each, case=settings_under(each.case, root), software=settings_under(each.software, root))
        for name, each in manifest.boards.items()
    }
    return replace(manifest, boards=boards, files=files(manifest.files), labelled_set=files(manifest.labelled_set))


def settings_under(settings: HashedSettings, root: Path) -> HashedSettings:
    return replace(settings, paths={key: name_in_record(path, root) for key, path in settings.paths.items()})


def files_of_test(suite: str, sha256: str | None, conftests: Mapping[str, str]) -> Files:
    """Return the hashes of a Python test's file and of each conftest.py above it.

    A conftest.py that does not exist is listed too, so that adding one makes the result stale.
    """
    folders = () if suite.startswith("../") else Path(suite).parents
    above = [(folder / "conftest.py").as_posix() for folder in folders]
    contents = {name: conftests.get(name, NOTHING) for name in above}
    return {"content": contents | ({suite: sha256} if sha256 else {})}


def current_path(name: str, places: Mapping[str, str]) -> str:
    """Return where a recorded file is now. `places` maps each path that the settings named to its current one."""
    if name in places or not places:
        return places.get(name, name)
    # A labelled set's files move with the path that names the set: they are in its folder, or in one beside it.
    for levels_up in (1, 2):
        for old, new in sorted(places.items(), key=lambda pair: (-len(Path(pair[0]).parts), pair[0] != pair[1])):
            before, now = Path(old).parts[:-levels_up], Path(new).parts[:-levels_up]
            if before not in ((), ("/",)) and Path(name).parts[: len(before)] == before:
                return str(Path(*now, *Path(name).parts[len(before) :]))
    return name
