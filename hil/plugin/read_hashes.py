"""Hashes the files that a project's code has read, for the run record. The run's own outputs are left out."""

import os
import time
from pathlib import Path

from hil.config.hashes import listing, matching_files
from hil.config.reading import HASHES, NOTHING, Files
from hil.config.secrets import names_a_secret
from hil.plugin.reads import FileAccessWatcher
from hil.release.entry import CHANGED_IN_RUN, NOT_HASHED
from hil.release.file_names import name_in_record

_SHORT_BYTES = 128  # A secret file up to this size is not hashed, because brute force could reverse the hash.


class ReadHasher:
    def __init__(self, reads: FileAccessWatcher, root: Path, reports: Path) -> None:
        self._reads, self._root, self._reports = reads, root, os.path.join(reports, "")

    def take(self) -> Files:
        """Hash the files and folder listings that were read since the last call.

        An empty hash withdraws the earlier hash of a file that has since been written or deleted.
        """
        contents, listings = {}, {}
        for path in (each for each in self._reads.new_files() if not each.startswith(self._reports)):
            name, file = name_in_record(path, self._root), Path(path)
            if path in self._reads.written or not os.path.isfile(path):
                contents[name] = ""
            elif names_a_secret(file.stem) and file.stat().st_size <= _SHORT_BYTES:
                contents[name] = NOT_HASHED
            else:
                contents[name] = self._hash_unless_output("content", path, [file])
        for pattern in (each for each in self._reads.new_patterns() if not each.startswith(self._reports)):
            name = name_in_record(pattern, self._root)
            matches = [self._root / found for found in listing(name, self._root)]
            listings[name] = self._hash_unless_output("listing", name, matches)
        return {"content": contents, "listing": listings}

    def is_scratch(self, path: str) -> bool:
        """Whether a test made the file for its own use.

        Inside the project, a recent change does not prove that, because someone may have edited the file during the
        run.
        """
        if Path(path).is_relative_to(self._root):
            return path in self._reads.written
        files = matching_files(Path(path, "**", "*") if os.path.isdir(path) else Path(path))
        return all(map(self._was_written_in_run, files))

    def _hash_unless_output(self, how: str, name: str, files: list[Path]) -> str:
        if any(str(file) in self._reads.written or self._was_written_in_run(file) for file in files):
            return CHANGED_IN_RUN
        return HASHES[how](name, self._root) or NOTHING

    def _was_written_in_run(self, file: Path) -> bool:
        """Whether any process wrote the file during this run."""
        try:
            return file.is_file() and self._reads.started <= file.stat().st_ctime <= time.time()
        except OSError:
            return True
