"""Turns what a project's code has read into hashes for the run's record, leaving out the run's own outputs."""

import ast
import os
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from hil.config.secrets import names_a_secret
from hil.inputs.files import matching_files
from hil.plugin.reads import Reads
from hil.release.entry import CHANGED_IN_RUN, NOT_HASHED
from hil.release.staleness import name_in_record
from hil.runner.used import file_hash, listing, names_hash

Hashes = tuple[dict[str, str], dict[str, str]]  # of files and of listings, as `Account` has them


class ReadHashes:
    def __init__(self, reads: Reads, root: Path, reports: Path, test_files: Collection[Path]) -> None:
        self._reads, self._root, self._test_files = reads, root, test_files
        self._reports = os.path.join(reports, "")

    def take(self) -> Hashes:
        """Those that are new since the last call. An empty hash withdraws an earlier one."""
        files, listings = {}, {}
        for file in filter(self._counts, map(Path, self._reads.new_files())):
            digest = "" if str(file) in self._reads.written else self._unless_output([file], partial(file_hash, file))
            is_secret = digest and names_a_secret(file.stem)  # the hash of a short one could be reversed by trying
            files[name_in_record(str(file), self._root)] = NOT_HASHED if is_secret else digest
        for pattern in (each for each in self._reads.new_patterns() if not each.startswith(self._reports)):
            names = listing(name := name_in_record(pattern, self._root), self._root)
            listings[name] = self._unless_output([self._root / found for found in names], partial(names_hash, names))
        return files, listings

    def _unless_output(self, files: list[Path], digest: Callable[[], str | None]) -> str:
        changed = any(str(file) in self._reads.written or self._is_fresh(file) for file in files)
        return CHANGED_IN_RUN if changed else digest() or ""

    def is_scratch(self, path: str) -> bool:
        """Whether a test made the file for itself. One that changed in the project may have been edited."""
        if not path or Path(path).is_relative_to(self._root):
            return path in self._reads.written
        return all(map(self._is_fresh, matching_files(Path(path))))

    def _is_fresh(self, file: Path) -> bool:
        """Whether it was written during this run, by whatever process."""
        try:
            return file.is_file() and self._reads.started <= file.stat().st_ctime <= time.time()
        except OSError:
            return True

    def _counts(self, file: Path) -> bool:
        # A test's file and its conftest.py count for that test alone, unless another test imports the file.
        if file.name == "conftest.py" or (file in self._test_files and file.stem not in self._imported_names):
            return False
        return not str(file).startswith(self._reports)

    @cached_property
    def _imported_names(self) -> set[str]:
        return {name for file in self._test_files if file.suffix == ".py" for name in _imports_of(file)}


def _imports_of(file: Path) -> Iterator[str]:
    """Each part of each dotted name that the file imports, or imports from."""
    with suppress(OSError, SyntaxError, ValueError):  # It may have been edited since it was collected.
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                yield from (node.module or "").split(".")
            elif isinstance(node, ast.alias):
                yield from node.name.split(".")
