"""Finds results that are about something else than what is being released."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import hil
from hil.config.secrets import MASK, redact
from hil.errors import UsageError
from hil.release.checkout import Checkout
from hil.release.entry import CHANGED_IN_RUN, NOT_HASHED, Account, Run
from hil.release.merge import Kept, Release, question
from hil.runner.result import Entry, Result
from hil.runner.snapshots import setup
from hil.runner.used import Described, Used, code_of, content_hash, listing, names_hash, of_board, of_case, of_variables
from hil.suite import Subject

_AGAIN = "Run its tests again"
_UNWATCHED = "hil cannot see the variables that they read, nor files that native code or another program opened"


def name_in_record(path: str, root: Path) -> str:
    """Names a file as any checkout would: relative to the root, if it is under it."""
    return redact(path.removeprefix(os.path.join(root, "")))


def under_root(result: Result, root: Path, is_scratch: Callable[[str], bool] | None = None) -> Result:
    """`is_scratch` tells the files that a Python test made for itself, perhaps again and again under one name."""
    if result.used is None:
        return result
    files = {
        key: replace(file, path=name_in_record(file.path, root))
        for key, file in result.used.files.items()
        if key.startswith("board.") or not (result.subject.is_python and is_scratch and is_scratch(file.path))
    }
    return replace(result, used=replace(result.used, files=files))


def model_files(result: Result, root: Path) -> dict[str, str]:
    blobs = filter(None, (result.job.model if result.job else None, result.source_model))
    found = {name_in_record(blob.source, root): blob.sha256 for blob in blobs if isinstance(blob.source, str)}
    return {path: sha for path, sha in found.items() if path and not (os.path.isabs(path) and result.subject.is_python)}


@dataclass
class _Findings:
    """Of one result, by the name of a file or a board."""

    changed: dict[str, str] = field(default_factory=dict)
    unknown: dict[str, str] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)  # the recorded hashes of files that are not here


class Staleness:
    """Gives `stale` and `unverified`: each file or board, and what to say about it."""

    def __init__(self, release: Release, checkout: Checkout, asked: Iterable[Subject]) -> None:
        self._checkout, self._hash = checkout, cache(content_hash)
        self._in_checkout = any((checkout.root / suite).is_file() for suite in {one.suite for one in asked})
        self.stale: dict[str, str] = {}
        self.unverified: dict[str, str] = {}
        self._read: dict[str, _Findings] = {}  # by run
        order = {run.header.id: index for index, run in enumerate(release.runs)}
        kept = sorted(release.kept, key=lambda pair: order[pair[0].header.id])
        found = [(run, entry, self._findings(run, entry)) for run, entry in kept]
        # A sibling board may have answered since, and the old answer is then only history.
        # A Python test has several results, and its answer is fresh only if all of them are.
        answers = [((question(entry.result.subject), entry.board), entry, seen) for _, entry, seen in found]
        outdated = {answer for answer, _, seen in answers if seen.changed}
        fresh = {
            answer[0] for answer, entry, _ in answers if entry.result.used and entry.good and answer not in outdated
        }
        on_each = {(question(subject), board) for subject, board in release.plan_by_board}
        counted = [
            (run, entry, seen)
            for run, entry, seen in found
            if not (seen.changed and entry.good and question(entry.result.subject) in fresh)
            or (question(entry.result.subject), entry.board) in on_each
        ]
        latest = {name: digest for _, _, seen in counted for name, digest in seen.absent.items()}
        for run, _, seen in counted:
            superseded = {name: "it has changed" for name, digest in seen.absent.items() if digest != latest[name]}
            changed = seen.changed | superseded
            self.stale |= {name: f"{what} since run {run.header.id}. {_AGAIN}" for name, what in changed.items()}
            self.unverified |= seen.unknown | dict.fromkeys(seen.absent, "it cannot be found on this machine")
        self.stale |= _reflashed([(run, entry) for run, entry, _ in counted])

    def _findings(self, run: Run, entry: Entry) -> _Findings:
        result, seen = entry.result, _Findings()
        suite, sources = result.subject.suite, run.header.sources
        files = {} if result.used else dict(entry.models)
        if result.subject.is_python or run.header.account is None:
            helpers = {
                name: sha for name, sha in run.header.conftests.items() if Path(name).parent in Path(suite).parents
            }
            files = ({suite: sources[suite]} if suite in sources else {}) | helpers | files
        for name, digest in files.items():
            self._compare(seen, name, digest, (self._checkout.root / name,))
        if run.header.account and run.header.hil not in ("", hil.__version__):
            seen.unknown[f"run {run.header.id}"] = f"it was judged by another version of hil, {run.header.hil}"
        if result.used:
            self._compare_used(seen, run, entry, result.used)
        if result.subject.is_python and run.header.account:
            above = () if suite.startswith("../") else Path(suite).parents  # none outside the root is recorded
            for name in ((folder / "conftest.py").as_posix() for folder in above):
                if name not in run.header.conftests and (self._checkout.root / name).is_file():
                    seen.changed[name] = "it has been added"
            if run.header.id not in self._read:
                self._read[run.header.id] = self._compare_read(run.header.account)
            shared = self._read[run.header.id]
            return _Findings(seen.changed | shared.changed, seen.unknown | shared.unknown, seen.absent | shared.absent)
        return seen

    def _compare_read(self, account: Account) -> _Findings:
        """Tests share modules and fixtures, so what any of them read counts for all of a run's."""
        seen, root = _Findings(unknown={"Python tests": _UNWATCHED}), self._checkout.root
        for name, digest in (*account.read.items(), *account.listed.items()):
            if digest == CHANGED_IN_RUN:
                seen.unknown[name] = "it changed during the run, so hil cannot tell an edit from an output"
            elif digest == NOT_HASHED:
                seen.unknown[name] = "it is named like a secret, so no hash of it was kept"
            elif name in account.read:
                self._compare(seen, name, digest, (root / name,))
            elif names_hash(names := listing(name, root)) != digest:
                if names:
                    seen.changed[name] = "files have been added or removed"
                else:
                    seen.absent[name] = digest
        return seen

    def _compare_used(self, seen: _Findings, run: Run, entry: Entry, used: Used) -> None:
        subject, board = entry.result.subject, None
        if self._in_checkout and not (self._checkout.root / subject.suite).exists():
            seen.unknown[subject.suite] = "it is no longer in the checkout"
            return
        paths: dict[str, tuple[Path, ...]] = {}

        def hold(name: str, what: str, before: str, now: Described) -> None:
            paths.update(now.paths)
            if now.digest != before or any(self._hash(now.paths[key]) for key in now.paths.keys() - used.files.keys()):
                seen.changed[name] = f"{what} have changed"

        try:
            board = self._checkout.board(run.header.inventory, entry.board)
            now = of_board(board, used.chain)
            hold(entry.board, "its settings in the inventory", used.board, now)
            if subject.is_python:
                hold(entry.board, "its `vars`", used.settings, of_variables(board))
        except UsageError as error:
            seen.unknown[entry.board] = f"its settings cannot be read here: {error}"
        if not subject.is_python:
            try:
                target = self._checkout.target(subject)
                if target is None:  # the suite no longer asks for it
                    seen.changed.clear()
                    return
                now = of_case(target, target.settings(board), subject.check)
                hold(subject.suite, f"the settings of {subject.case}", used.settings, now)
            except UsageError as error:
                seen.unknown[subject.suite] = f"its settings cannot be resolved here: {error}"
        if used.code and (code := code_of(subject.check)) != used.code:
            if code:
                seen.changed[f"the check {subject.check}"] = "its code or version has changed"
            else:
                seen.unknown[f"the check {subject.check}"] = "it is not installed here"
        for key, file in used.files.items():
            recorded = (self._checkout.root / file.path,) if file.path else ()
            self._compare(seen, file.path or f"the data of {subject.name}", file.sha256, paths.get(key, recorded))

    def _compare(self, seen: _Findings, name: str, digest: str, paths: tuple[Path, ...]) -> None:
        paths = tuple(path for path in paths if MASK not in str(path))
        now = self._hash(paths)
        if now is not None and now != digest:
            seen.changed[name] = "it has changed"
        elif now is None and MASK not in name and len(paths) == 1 and paths[0].name != Path(name).name:
            seen.changed[name] = f"it has been replaced by {paths[0].name}"
        elif now is None:
            seen.absent[name] = digest


def _reflashed(kept: list[Kept]) -> Mapping[str, str]:
    """Boards whose software differs between two results."""
    runs: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for run, entry in kept:
        # Each CI job has a machine of its own, and all are called `host`.
        if entry.result.board and entry.result.board.soc != "host":
            for fact, value in _installed(entry.result):
                runs[entry.board, fact].pop(value, None)  # keeps the latest value last
                runs[entry.board, fact][value] = run.header.id
    found = {}
    for (name, fact), values in runs.items():
        if len(values) > 1:
            (old, run_id), *_, (new, _) = values.items()
            found[name] = f"its {fact} was {old} in run {run_id} and is now {new}. Run those tests again"
    return found


def _installed(result: Result) -> Iterator[tuple[str, str]]:
    """Two cases may load different files under one delegate's name, so those are told apart by path."""
    facts = setup(result.board, None)
    yield from ((fact, value) for fact, value in facts.items() if not fact.startswith("delegate:"))
    for delegate in result.job.delegates if result.job else ():
        if isinstance(delegate.library, str) and (value := facts.get(f"delegate:{delegate.name}")):
            yield delegate.library, value
