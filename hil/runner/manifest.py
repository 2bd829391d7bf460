"""Lists everything that a result depends on, as names and hashes.

The gate hashes the same names again, to find out whether the result is stale.
"""

import hashlib
import json
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from hil.check_sources import check_sources
from hil.checks.registry import ON_REQUEST
from hil.config.hashes import content_hash
from hil.config.reading import Files
from hil.config.secrets import redact
from hil.lab.inventory.board import Board
from hil.protocol.board import BoardInfo
from hil.suite import Target
from hil.suite.schema import Settings


@dataclass(frozen=True)
class HashedSettings:
    """A hash of some settings. Their paths are kept beside it, since a file may be elsewhere on another machine."""

    sha256: str
    paths: Mapping[str, str] = field(default_factory=dict)  # The keys are dotted names of settings.


@dataclass(frozen=True)
class BoardHashes:
    """The hashed settings for one of the boards that took part in a result."""

    case: HashedSettings  # The case as it resolved for this board. For a Python test, the board's `vars`.
    software: HashedSettings  # What the inventory adds to the case.
    delegates: tuple[str, ...] = ()  # The delegates whose inventory entries went into `software`.
    meter: HashedSettings | None = None  # Set only if power was measured.


@dataclass(frozen=True)
class Manifest:
    """Everything that one result depends on. A record stores the files under the project's root by relative names."""

    boards: Mapping[str, BoardHashes] = field(default_factory=dict)  # Every board that took part.
    siblings: tuple[BoardInfo, ...] = ()  # How the boards that helped the result's own board described themselves.
    files: Files = field(default_factory=dict)
    labelled_set: Files = field(default_factory=dict)
    # The SHA-256 of the output of `compile`. It stands in for the compiler, which the gate cannot see.
    compiled: str = ""
    code: str = ""  # The version and source hashes of a check from another package.


def hash_case_settings(target: Target, settings: Settings, check: str) -> HashedSettings:
    """Hash the case as one check sees it.

    The other optional checks are left out, so that an edit to one of them does not make this check's result stale.
    """
    expect = {key: value for key, value in _written_fields(settings.expect).items() if key not in ON_REQUEST}
    known = [failure for failure in target.known_failures if failure.check in (None, check)]
    keys = {**_written_fields(settings), "expect": expect, "known": known, "where": [target.soc, sorted(target.tags)]}
    if check not in ON_REQUEST:
        return _hashed(keys)
    own = _hashed({check: settings.expect.of(check)})
    whole = _hashed({**keys, "own": own.sha256})
    return HashedSettings(whole.sha256, {**whole.paths, **own.paths})


def hash_software(board: Board, delegates: Collection[str]) -> HashedSettings:
    """Hash what the inventory says of the board's runtime and of the given delegates."""
    profile = board.profile
    entries = {name: profile.delegates.get(name) for name in delegates}
    software = {"library": profile.library, "litert": profile.litert, "env": profile.env, "delegates": entries}
    return _hashed({"board": {**software, "chain": profile.chain, "profiles": profile.lineage}})


def hash_variables(board: Board) -> HashedSettings:
    """Hash the board's `vars`. They count as the settings of a Python test, which may read any of them."""
    return _hashed({"vars": board.vars})


def hash_meter(board: Board) -> HashedSettings:
    return _hashed({"meter": board.config.meter})


@cache
def external_code_hash(check: str) -> str:
    """Return the version and source hashes of a check from another package.

    The text is empty for hil's own checks, and for a check that is not installed.
    """
    source = next((source for source in check_sources() if source.name == check), None)
    if source is None or source.dist is None:
        return ""
    top = import_module(source.module.partition(".")[0])
    folders: Sequence[str] = list(getattr(top, "__path__", ()))
    places = [Path(folder, "**/*.py") for folder in folders] or [Path(str(top.__file__))]
    return " ".join([source.dist.version, *(str(content_hash(place)) for place in places)])


def _hashed(keys: Mapping[str, Any]) -> HashedSettings:
    leaves = sorted(_leaves(keys, ""), key=lambda leaf: leaf[0])
    # A short secret could be recovered from its hash by brute force, so secrets are left out.
    text = json.dumps([(at, "" if isinstance(value, Path) else redact(str(value))) for at, value in leaves])
    paths = {at: os.fspath(value) for at, value in leaves if isinstance(value, Path)}
    return HashedSettings(hashlib.sha256(text.encode()).hexdigest()[:24], paths)


def _leaves(value: Any, at: str) -> Iterator[tuple[str, Any]]:
    """Flatten nested settings into pairs of a dotted name and a value."""
    parts = _written_fields(value) if isinstance(value, BaseModel) else value
    parts = dict(enumerate(parts)) if isinstance(parts, list | tuple) else parts
    if not (isinstance(parts, Mapping) and parts):
        yield at, parts
        return
    for key, part in parts.items():
        if part is not None:
            yield from _leaves(part, f"{at}.{key}".lstrip("."))


def _written_fields(model: BaseModel) -> dict[str, Any]:
    """Return only the keys that the user wrote, so that a new key in a later hil makes no result stale."""
    return {name: getattr(model, name) for name in model.model_fields_set}
