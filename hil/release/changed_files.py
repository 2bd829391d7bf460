"""Finds which files in a result's manifest have changed, by hashing them again.

If this machine lacks a file, its hash in the latest result that used it stands in for the current one.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from hil.config.reading import HASHES, NOTHING, Files, joined
from hil.inputs.labelled.sets import SAMPLE_SUFFIXES
from hil.release.changes import Changes
from hil.release.entry import CHANGED_IN_RUN, NOT_HASHED, UNNAMED, Run
from hil.release.file_names import current_path

_NOT_HERE = "it cannot be found on this machine"
_WITHOUT_A_HASH = {
    CHANGED_IN_RUN: "it changed during the run, so hil cannot tell an edit from an output",
    NOT_HASHED: "it is named like a secret, so no hash of it was kept",
    UNNAMED: "the hil that recorded it did not keep the names of its samples",
}


class CurrentFiles:
    """The project's files as they are now. In the methods, `places` maps each recorded path to its current one."""

    def __init__(self, root: Path, runs: Sequence[Run]) -> None:
        self._hash = cache(lambda how, name: HASHES[how](name, root))
        recorded = []
        for run in runs:
            manifests = [entry.result.manifest for entry in run.entries]
            recorded += [
                run.header.account.read,
                *(part for one in manifests for part in (one.files, one.labelled_set)),
            ]
        self._latest = joined(*reversed(recorded))

    def changes(self, files: Files, places: Mapping[str, str]) -> Changes:
        found = Changes()
        for how, hashes in files.items():
            for name, was in hashes.items():
                if was in _WITHOUT_A_HASH or how not in HASHES:
                    found.unverified[name] = _WITHOUT_A_HASH.get(was, "this hil cannot hash it")
                    continue
                now = self._hash(how, current_path(name, places)) or NOTHING
                if now == NOTHING != was:
                    found.unverified[name], now = _NOT_HERE, self._latest[how][name]
                if now != was and now not in _WITHOUT_A_HASH:
                    found.changed[name] = _what_happened(how, was)
        return found

    def changes_of_set(self, title: str, files: Files, places: Mapping[str, str]) -> Changes:
        """Report a labelled set as one change. If any sample is on this machine, missing files count as deleted."""
        each = self.changes(files, places)
        missing = [name for name, why in each.unverified.items() if why == _NOT_HERE]
        samples = (name for hashes in files.values() for name in hashes if name.lower().endswith(SAMPLE_SUFFIXES))
        if missing and any(self._hash("presence", current_path(name, places)) for name in samples):
            each.changed = dict.fromkeys(missing, "it has been deleted") | each.changed
        if not each.changed:
            return Changes(unverified={title: min(each.unverified.values())} if each.unverified else {})
        (name, what), *others = each.changed.items()
        more = f", and {len(others)} more" if others else ""
        return Changes({title: f"it has changed ({name}: {what}{more})"})


def _what_happened(how: str, was: str) -> str:
    if how in ("listing", "tree"):
        return "files have been added or removed"
    return "it has been added" if was == NOTHING else "it has changed"
