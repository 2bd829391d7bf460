"""All that a verdict depends on, as hashes. The runner takes them before a job, and the gate takes them again."""

import glob
import hashlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from hil.check_sources import check_sources
from hil.checks.registry import CHECKS, ON_REQUEST
from hil.config import file_blob
from hil.config.fields import paths_in
from hil.config.secrets import redact
from hil.errors import UsageError
from hil.inputs.files import matching_files
from hil.lab.inventory.board import Board
from hil.protocol.files import blobs_in
from hil.protocol.job import Job
from hil.suite import Target
from hil.suite.schema import Settings

_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\noid sha256:([0-9a-f]{64})\n")
_LARGEST_POINTER = 1024


@dataclass(frozen=True)
class UsedFile:
    path: str  # in a record, relative to the root if it is under it; empty for several
    sha256: str


@dataclass(frozen=True)
class Used:
    settings: str  # of the case, as they resolved for the board
    board: str  # of what the inventory adds to them
    chain: tuple[str, ...]
    files: Mapping[str, UsedFile] = field(default_factory=dict)  # by the key that names each
    code: str = ""  # of a check from another package

    def with_files_of(self, job: Job) -> "Used":
        """Adds those that a check found by itself, such as the pushed delegate of a model that runs beside the case."""
        known = {file.path for file in self.files.values()}
        blobs = (blob for blob in blobs_in(replace(job, samples=())) if isinstance(blob.source, str))
        more = [UsedFile(str(blob.source), blob.sha256) for blob in blobs if blob.source and blob.source not in known]
        return (
            replace(self, files={**self.files, **{f"job.{n}": file for n, file in enumerate(more)}}) if more else self
        )


@dataclass(frozen=True)
class Described:
    """Settings apart from the files that they name, since a file may be elsewhere on another machine."""

    digest: str
    paths: Mapping[str, tuple[Path, ...]]

    def files(self) -> dict[str, UsedFile]:
        return {
            key: UsedFile(str(paths[0]) if len(paths) == 1 else "", content_hash(paths) or "")
            for key, paths in self.paths.items()
        }


def used(target: Target, settings: Settings, board: Board, check: str, chain: Sequence[str]) -> Used:
    case, software = of_case(target, settings, check), of_board(board, chain)
    return Used(case.digest, software.digest, tuple(chain), case.files() | software.files(), code_of(check))


def of_case(target: Target, settings: Settings, check: str) -> Described:
    """Leaves out the other checks that a case asks for, so that an edit to one of those does not touch this one."""
    expect = {key: value for key, value in _given(settings.expect).items() if key not in ON_REQUEST}
    known = [failure for failure in target.known_failures if failure.check in (None, check)]
    keys = {**_given(settings), "expect": expect, "known": known, "where": [target.soc, sorted(target.tags)]}
    if check not in ON_REQUEST:
        return _described(keys)
    expectation = settings.expect.of(check)
    found = _described({**keys, "own": _described({check: expectation}).digest})
    numbers = {path: number for number, path in enumerate(paths_in(expectation))}
    own: dict[str, list[Path]] = defaultdict(list)  # those that the suite does not name, such as samples, share a hash
    with suppress(UsageError):  # the check itself reports what it cannot read
        for path in dict.fromkeys(CHECKS[check].files(expectation)):
            own[f"{check}.{numbers.get(path, 'more')}"].append(path / "**" / "*" if path.is_dir() else path)
    return Described(found.digest, {**found.paths, **{key: tuple(paths) for key, paths in own.items()}})


def of_board(board: Board, chain: Sequence[str]) -> Described:
    profile = board.profile
    delegates = {name: profile.delegates.get(name) for name in chain}
    software = {"library": profile.library, "litert": profile.litert, "env": profile.env, "delegates": delegates}
    return _described({"board": {**software, "chain": profile.chain, "profiles": profile.lineage}})


def of_variables(board: Board) -> Described:
    """Stands for the settings of a Python test, which may read any of them."""
    return _described({"vars": board.vars})


@cache
def code_of(check: str) -> str:
    """The version and the sources of a check from another package. Empty for hil's own, and one not installed."""
    source = next((source for source in check_sources() if source.name == check), None)
    if source is None or source.dist is None:
        return ""
    top = import_module(source.module.partition(".")[0])
    places = [Path(folder, "**/*.py") for folder in getattr(top, "__path__", ())] or [Path(str(top.__file__))]
    return f"{source.dist.version} {content_hash(places)}"


def listing(pattern: str, root: Path) -> list[str]:
    return sorted(name for name in glob.glob(pattern, root_dir=root, recursive=True) if "__pycache__" not in name)


def names_hash(names: Sequence[str]) -> str:
    return hashlib.sha256(json.dumps(names).encode()).hexdigest()


def content_hash(paths: Sequence[Path]) -> str | None:
    """Of files, folders and globs. None when none of them is here."""
    if len(paths) == 1 and paths[0].is_file():
        return file_hash(paths[0])
    with suppress(UsageError):
        if files := [file for path in paths for file in sorted(matching_files(path))]:
            top = len(os.path.commonpath({file.parent for file in files}))  # a folder's name may be a sample's label
            return names_hash([f"{str(file)[top:]} {file_hash(file)}" for file in files])
    return None


def file_hash(path: Path) -> str | None:
    """A checkout without Git LFS has, in a file's place, a pointer that gives its hash."""
    try:
        blob = file_blob(path)
        pointer = blob.size <= _LARGEST_POINTER and _LFS_POINTER.match(blob.read())
    except (OSError, UsageError):
        return None
    return pointer[1].decode() if pointer else blob.sha256


def _described(keys: Mapping[str, Any]) -> Described:
    leaves = sorted(_leaves(keys, ""), key=lambda leaf: leaf[0])
    # A hash of a short secret could be reversed by trying, so secrets are left out.
    text = json.dumps([(at, "" if isinstance(value, Path) else redact(str(value))) for at, value in leaves])
    paths = {at: (value,) for at, value in leaves if isinstance(value, Path)}
    return Described(hashlib.sha256(text.encode()).hexdigest()[:24], paths)


def _leaves(value: Any, at: str) -> Iterator[tuple[str, Any]]:
    parts = _given(value) if isinstance(value, BaseModel) else value
    parts = dict(enumerate(parts)) if isinstance(parts, list | tuple) else parts
    if not (isinstance(parts, Mapping) and parts):
        yield at, parts
        return
    for key, part in parts.items():
        if part is not None:
            yield from _leaves(part, f"{at}.{key}".lstrip("."))


def _given(model: BaseModel) -> dict[str, Any]:
    """Only what was written, so that a release of hil with a new key makes nothing stale."""
    return {name: getattr(model, name) for name in model.model_fields_set}
