"""Writes a run record.

Each process appends lines of JSON to a file of its own, with one write for each item, so a kill loses only the
item that was running. The checks that share a job refer to one line that holds the job and its evidence.
"""

import json
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from hil.protocol.codec import encode
from hil.release import stored
from hil.release.entry import Header, PytestOutcome
from hil.release.folders import HEADER, RECORD_VERSION, RESULTS, make_run_folder
from hil.release.kept_files import keep
from hil.release.runs import read_header
from hil.runner.result import Entry


class Recorder:
    def __init__(self, folder: Path, header: Header) -> None:
        self._folder = folder
        make_run_folder(folder)
        if not any(folder.glob(RESULTS)):  # otherwise another worker has already written the header
            stored.save(folder / HEADER, header, RECORD_VERSION)
        self._file = (folder / RESULTS.replace("*", uuid.uuid4().hex[:8])).open("ab")
        self._shared: tuple[object, ...] = ()

    def append(self, entries: Sequence[Entry]) -> None:
        """Write all of one item's entries. A reader accepts them only if all of them reached the disk."""
        attempt = time.time()
        lines = (line for entry in entries for line in self._lines(entry, attempt, len(entries)))
        self._file.write("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines).encode())
        self._file.flush()

    def close(self) -> None:
        with suppress(OSError):  # `append` has reported the same error
            self._file.close()

    def _lines(self, entry: Entry, attempt: float, of: int) -> Iterator[dict[str, Any]]:
        result = entry.result
        shared = (result.job, result.evidence and replace(result.evidence, outputs=()), entry.off_accelerator)
        if shared != self._shared:
            self._shared = shared
            yield dict(zip(("job", "evidence", "off_accelerator"), encode(shared), strict=True))
        own = encode(replace(entry, result=replace(result, job=None, evidence=None), off_accelerator=None))
        if result.verdict.outcome == "fail":
            own["tensors"] = keep(result, self._folder)
        yield {"attempt": attempt, "of": of, "entry": own}


def close_record(folder: Path, account: PytestOutcome, finished: float | None) -> None:
    stored.save(folder / HEADER, replace(read_header(folder), account=account, finished=finished), RECORD_VERSION)
