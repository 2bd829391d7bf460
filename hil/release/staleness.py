"""Finds what has changed since a result was recorded."""

import os
from collections.abc import Iterator, Sequence
from functools import cache

from hil.checks import NotCompared
from hil.errors import UsageError
from hil.protocol.board import BoardInfo
from hil.release.baselines import Baselines
from hil.release.changed_files import CurrentFiles
from hil.release.changed_settings import CurrentSettings
from hil.release.changes import Changes
from hil.release.checkout import Checkout
from hil.release.entry import Run
from hil.runner.manifest import Manifest, external_code_hash
from hil.runner.result import Entry, Result
from hil.runner.snapshots import setup

_UNWATCHED = "hil cannot see the variables that they read, nor files that native code or another program opened"


class Staleness:
    def __init__(self, checkout: Checkout, runs: Sequence[Run]) -> None:
        self.checkout = checkout
        self._files, self._settings = CurrentFiles(checkout.root, runs), CurrentSettings(checkout, runs)
        self._baselines = cache(lambda folder, label: Baselines(checkout.root / folder, label, checkout))
        facts = (fact for run in runs for entry in run.entries for fact in _installed(entry.result))
        self._latest_software = {(board.name, fact): value for board, fact, value in facts}
        suites = {subject.suite for run in runs for subject in run.header.plan}
        self._is_in_checkout = any((checkout.root / suite).is_file() for suite in suites)
        self._code_changes = {run.header.id: self._changes_of_code(run) for run in runs}
        # Keyed by the manifest's id(). The manifest is stored too, so that Python cannot reuse its id.
        self._found: dict[int, tuple[Manifest, Changes]] = {}

    def since(self, run: Run, entry: Entry) -> Changes:
        """Return what has changed since the entry was recorded, and what cannot be verified on this machine."""
        manifest = entry.result.manifest
        if id(manifest) not in self._found:
            self._found[id(manifest)] = manifest, self._changes(run, entry.result)
        return self._found[id(manifest)][1]

    def code_has_changed(self, run: Run, test_file: str) -> bool:
        """Whether the test file, or any file that the run's code read, has changed. Other test files do not count."""
        header = run.header
        was, now = header.collected.get(test_file), self.checkout.hash_of(test_file)
        changed = self._code_changes[header.id].changed.keys() - (header.collected.keys() - {test_file})
        return bool(changed or (was and now and was != now))

    def is_deleted(self, name: str) -> bool:
        """Whether a suite or a test file has been deleted. Always false outside a checkout of the project."""
        return self._is_in_checkout and not (self.checkout.root / name).exists()

    def may_be_mended(self, run: Run, entry: Entry) -> bool:
        """Whether anything that a failure depended on has changed. An edit to another test file does not count."""
        libraries = (each for each in _installed(entry.result) if each[1] not in ("BSP", "kernel"))
        return (
            bool(self.since(run, entry).changed.keys() - (run.header.collected.keys() - {entry.result.subject.suite}))
            or run.header.is_of_another_version
            or any(self._latest_software[board.name, fact] != value for board, fact, value in libraries)
            or self._has_another_baseline(run, entry)
        )

    def _changes_of_code(self, run: Run) -> Changes:
        found = self._files.changes(run.header.account.read, {})
        # A missing data file may only be absent from this machine, but a missing module has been deleted.
        modules = (name for name in found.unverified if name.endswith(".py") and not os.path.isabs(name))
        gone = [name for name in modules if self.is_deleted(name) and name not in run.header.collected]
        found.changed |= dict.fromkeys(gone, "it has been deleted")
        return Changes(found.changed, {name: why for name, why in found.unverified.items() if name not in gone})

    def _has_another_baseline(self, run: Run, entry: Entry) -> bool:
        """Whether the check passed on its own, and the baseline that it was compared with has changed since."""
        if not (entry.met_expectation and (was := entry.earlier)):
            return False
        try:
            now = self._baselines(run.header.baselines, was.label).approved(entry.result)
        except (NotCompared, UsageError):
            return self._is_in_checkout
        has_other_nodes = was.off_accelerator not in (None, now.off_accelerator)
        return has_other_nodes or (was.figures, was.invoke_ms) != (now.figures, now.invoke_ms)

    def _changes(self, run: Run, result: Result) -> Changes:
        manifest, subject = result.manifest, result.subject
        if self.is_deleted(subject.suite):
            return Changes(unverified={subject.suite: "it is no longer in the checkout"})
        if manifest.boards and self.checkout.no_longer_asks_for(subject):
            return Changes()
        found, places = self._settings.changes(run, result)
        found.add(self._files.changes(manifest.files, places))
        found.add(self._files.changes_of_set(f"the data of {subject.name}", manifest.labelled_set, places))
        if subject.is_python:
            # Tests share modules and fixtures, so each Python test depends on every file that its run's code read.
            found.add(self._code_changes[run.header.id])
            found.unverified["Python tests"] = _UNWATCHED
        if run.header.is_of_another_version:
            found.unverified[f"run {run.header.id}"] = f"it was judged by another version of hil, {run.header.hil}"
        if manifest.code and (code := external_code_hash(subject.check)) != manifest.code:
            if code:
                found.changed[f"the check {subject.check}"] = "its code or version has changed"
            else:
                found.unverified[f"the check {subject.check}"] = "it is not installed here"
        for board, fact, was in _installed(result):
            # The host is exempt, because each CI job has a different machine and all of them are called `host`.
            if board.soc != "host" and (now := self._latest_software[board.name, fact]) != was:
                found.changed[board.name] = f"its {fact} has changed from {was} to {now}"
        return found


def _installed(result: Result) -> Iterator[tuple[BoardInfo, str, str]]:
    """Yield the board, name and version of each piece of software that the result used.

    A delegate is named by its library's path, because two cases may load different files under one delegate name.
    """
    for board in filter(None, (result.board, *result.manifest.siblings)):
        facts = setup(board, None)
        yield from ((board, fact, value) for fact, value in facts.items() if not fact.startswith("delegate:"))
        if compiled := result.manifest.compiled:
            yield board, f"compiled file for {result.subject.case}-{result.subject.target}", compiled[:12]
        for delegate in result.job.delegates if result.job else ():
            if isinstance(delegate.library, str) and (value := facts.get(f"delegate:{delegate.name}")):
                yield board, delegate.library, value
