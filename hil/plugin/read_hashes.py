"""Turns what a project's code has read into hashes for the run's record, leaving out the run's own outputs."""

import os
import time
from pathlib import Path

from hil.config.hashes import listing, matching_files
from hil.config.reading import HASHES, NOTHING, Files
from hil.config.secrets import names_a_secret
from hil.plugin.reads import FileAccessWatcher
from hil.release.entry import CHANGED_IN_RUN, NOT_HASHED
from hil.release.file_names import name_in_record

_SHORT_BYTES = 128  # The hash of a short secret could be reversed by trying.


class ReadHasher:
    def __init__(self, reads: FileAccessWatcher, root: Path, reports: Path) -> None:
        self._reads, self._root, self._reports = reads, root, os.path.join(reports, "")

    def take(self) -> Files:
        """Those that are new since the last call. An empty hash withdraws an earlier one."""
        contents, listings = {}, {}
        for path in (each for each in self._reads.new_files() if not each.startswith(self._reports)):
            name, file = name_in_record(path, self._root), Path(path)
            if path in self._reads.written or not os.path.isfile(path):
                contents[name] = ""
            elif names_a_secret(file.stem) and file.stat().st_size <= _SHORT_BYTES:
                contents[name] = NOT_HASHED
            else:
                contents[name] = self._unless_output("content", path, [file])
        for pattern in (each for each in self._reads.new_patterns() if not each.startswith(self._reports)):
            name = name_in_record(pattern, self._root)
            matches = [self._root / found for found in listing(name, self._root)]
            listings[name] = self._unless_output("listing", name, matches)
        return {"content": contents, "listing": listings}

    def is_scratch(self, path: str) -> bool:
        """Whether a test made the file for itself. One that changed in the project may have been edited."""
        if Path(path).is_relative_to(self._root):
            return path in self._reads.written
        files = matching_files(Path(path, "**", "*") if os.path.isdir(path) else Path(path))
        return all(map(self._is_fresh, files))

    def _unless_output(self, how: str, name: str, files: list[Path]) -> str:
        if any(str(file) in self._reads.written or self._is_fresh(file) for file in files):
            return CHANGED_IN_RUN
        return HASHES[how](name, self._root) or NOTHING

    def _is_fresh(self, file: Path) -> bool:
        """Whether it was written during this run, by whatever process."""
        try:
            return file.is_file() and self._reads.started <= file.stat().st_ctime <= time.time()
        except OSError:
            return True
