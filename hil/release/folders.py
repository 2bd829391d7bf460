"""Names run folders and their files. The plugin imports this in every pytest run, so it imports nothing heavy."""

import calendar
import os
import re
import time
from contextlib import suppress
from pathlib import Path

from hil.atomic import write_atomically

DEFAULT_LABEL = "default"
RECORD_VERSION = 2
HEADER = "run.json"
RESULTS = "results-*.jsonl"
FILES = "files"
IGNORE = ".gitignore"
RUN_ID = re.compile(r"(\d{8}-\d{6})-[0-9a-f]{6}")
_TIME = "%Y%m%d-%H%M%S"


def next_run(reports: Path, now: float) -> tuple[str, float]:
    """Return an id and a time that sort after every run in the folder, even a run whose clock was ahead."""
    order = now
    if last := newest(reports):
        with suppress(ValueError):
            order = max(now, calendar.timegm(time.strptime(last.rpartition("-")[0], _TIME)) + 1.0)
    return f"{time.strftime(_TIME, time.gmtime(order))}-{os.urandom(3).hex()}", order


def make_run_folder(folder: Path) -> None:
    """Make a run's folder and have git ignore it, because `git add .` must not publish logs and pictures."""
    make_ignored(folder.parent)
    _ignore(folder)


def make_ignored(folder: Path) -> None:
    """Make a folder that git ignores. An existing folder may be the user's, so it is left as it is."""
    with suppress(OSError):  # Either the folder exists, or the first write into it will report the error.
        folder.mkdir(parents=True)
        _ignore(folder)


def _ignore(folder: Path) -> None:
    write_atomically(folder / IGNORE, b"*\n")


def newest(reports: Path) -> str | None:
    try:
        return max(filter(RUN_ID.fullmatch, os.listdir(reports)), default=None)
    except OSError:
        return None
