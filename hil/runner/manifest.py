"""All that a result depends on, as names and hashes. The gate hashes the same names again."""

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
    """The paths that settings name are not in their hash, because a file may be elsewhere on another machine."""

    sha256: str
    paths: Mapping[str, str] = field(default_factory=dict)  # by the key that names each


@dataclass(frozen=True)
class BoardHashes:
    case: HashedSettings  # The case as it resolved for this board. For a Python test, the board's `vars`.
    software: HashedSettings  # What the inventory adds to the case.
    delegates: tuple[str, ...] = ()  # Those whose entries in the inventory `software` covers.
    meter: HashedSettings | None = None  # Only when power was measured.


@dataclass(frozen=True)
class Manifest:
    """In a record, a name is relative to the project's root if it is under it."""

    boards: Mapping[str, BoardHashes] = field(default_factory=dict)  # Every board that took part.
    siblings: tuple[BoardInfo, ...] = ()  # What those other than the result's own board said of themselves.
    files: Files = field(default_factory=dict)
    labelled_set: Files = field(default_factory=dict)
    compiled: str = ""  # The SHA-256 of what `compile` gave, which stands for a compiler that the gate cannot see.
    code: str = ""  # Of a check from another package.


def hash_case_settings(target: Target, settings: Settings, check: str) -> HashedSettings:
    """Leaves out the other checks that a case asks for, so that an edit to one of those does not touch this one."""
    expect = {key: value for key, value in _given(settings.expect).items() if key not in ON_REQUEST}
    known = [failure for failure in target.known_failures if failure.check in (None, check)]
    keys = {**_given(settings), "expect": expect, "known": known, "where": [target.soc, sorted(target.tags)]}
    if check not in ON_REQUEST:
        return _hashed(keys)
    own = _hashed({check: settings.expect.of(check)})
    whole = _hashed({**keys, "own": own.sha256})
    return HashedSettings(whole.sha256, {**whole.paths, **own.paths})


def hash_software(board: Board, delegates: Collection[str]) -> HashedSettings:
    profile = board.profile
    entries = {name: profile.delegates.get(name) for name in delegates}
    software = {"library": profile.library, "litert": profile.litert, "env": profile.env, "delegates": entries}
    return _hashed({"board": {**software, "chain": profile.chain, "profiles": profile.lineage}})


def hash_variables(board: Board) -> HashedSettings:
    """Stands for the settings of a Python test, which may read any of them."""
    return _hashed({"vars": board.vars})


def hash_meter(board: Board) -> HashedSettings:
    return _hashed({"meter": board.config.meter})


@cache
def external_code_hash(check: str) -> str:
    """The version and the sources of a check from another package. Empty for hil's own, and one not installed."""
    source = next((source for source in check_sources() if source.name == check), None)
    if source is None or source.dist is None:
        return ""
    top = import_module(source.module.partition(".")[0])
    folders: Sequence[str] = list(getattr(top, "__path__", ()))
    places = [Path(folder, "**/*.py") for folder in folders] or [Path(str(top.__file__))]
    return " ".join([source.dist.version, *(str(content_hash(place)) for place in places)])


def _hashed(keys: Mapping[str, Any]) -> HashedSettings:
    leaves = sorted(_leaves(keys, ""), key=lambda leaf: leaf[0])
    # A hash of a short secret could be reversed by trying, so secrets are left out.
    text = json.dumps([(at, "" if isinstance(value, Path) else redact(str(value))) for at, value in leaves])
    paths = {at: os.fspath(value) for at, value in leaves if isinstance(value, Path)}
    return HashedSettings(hashlib.sha256(text.encode()).hexdigest()[:24], paths)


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
