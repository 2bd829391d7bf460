"""Finds results that are about something else than what is being released: an earlier suite, model or BSP."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from hil.protocol.files import Blob
from hil.release.merge import Release
from hil.runner.result import Result
from hil.runner.snapshots import setup

_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\noid sha256:([0-9a-f]{64})\n")


def file_hash(path: Path) -> str | None:
    """A checkout without Git LFS has, in a model's place, a pointer that gives its hash."""
    if not path.is_file():
        return None
    try:
        with path.open("rb") as file:
            pointer = _LFS_POINTER.match(file.read(200))
        return pointer[1].decode() if pointer else Blob.of_file(path).sha256
    except OSError:
        return None


def model_files(result: Result, root: Path) -> dict[str, str]:
    """The hashes of the files behind a result, by path: relative to the root for those under it."""
    found = {}
    for blob in (result.job and result.job.model, result.source_model):
        if blob and blob.source and isinstance(blob.source, str):
            path = blob.source.removeprefix(os.path.join(root, ""))
            # A Python test may write one temporary file again and again.
            if not (os.path.isabs(path) and result.subject.suite.endswith(".py")):
                found[path] = blob.sha256
    return found


def stale(release: Release) -> Iterator[tuple[str, str]]:
    """Each file or board that has changed since a result that counts, and what to say about it."""
    kept = sorted(release.kept, key=lambda pair: pair[0].header.started)
    files: dict[str, dict[str, str]] = {}
    boards: dict[tuple[str, str], dict[str, str]] = {}
    for run, entry in kept:
        suite, board = entry.result.subject.suite, entry.result.board
        own = {suite: run.header.sources[suite]} if suite in run.header.sources else {}
        for name, digest in {**own, **entry.models}.items():
            _note(files.setdefault(name, {}), digest, run.header.id)
        # Each CI job has a machine of its own, and all are called `host`.
        if board and board.soc != "host":
            for fact, value in _installed(entry.result).items():
                _note(boards.setdefault((board.name, fact), {}), value, run.header.id)
    root = release.root
    for name, runs in files.items():
        now = file_hash(root / name) or list(runs)[-1]
        if earlier := [run for digest, run in runs.items() if digest != now]:
            yield name, f"it has changed since run {earlier[-1]}. Run its tests again"
    for (name, fact), runs in boards.items():
        if len(runs) > 1:
            (old, run_id), *_, (new, _) = runs.items()
            yield name, f"its {fact} was {old} in run {run_id} and is now {new}. Run those tests again"


def _installed(result: Result) -> dict[str, str]:
    """Two cases may load different files under one delegate's name, so those are told apart by path."""
    facts = setup(result.board, None)
    delegates = result.job.delegates if result.job else ()
    by_path = {one.library: facts.get(f"delegate:{one.name}") for one in delegates if isinstance(one.library, str)}
    others = {fact: value for fact, value in facts.items() if not fact.startswith("delegate:")}
    return {fact: value for fact, value in (others | by_path).items() if value}


def _note(runs: dict[str, str], value: str, run_id: str) -> None:
    """Keeps the latest value last."""
    runs.pop(value, None)
    runs[value] = run_id
