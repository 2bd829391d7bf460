"""Saves and loads the table that `hil ops` makes."""

import time
from dataclasses import replace
from pathlib import Path

from hil.config.secrets import redact
from hil.errors import UsageError, file_errors
from hil.ops.table import VERSION, OpTable
from hil.protocol.codec import decode
from hil.release import stored
from hil.release.folders import make_ignored, next_run

TABLE_FILE = "ops.json"
_REPORTS = Path("reports")


def folder_for_table(given: Path | None) -> Path:
    """Return the folder for the table: `given`, or else a new one under reports/ops.

    Call this before probing, so that no board time is spent on a table that cannot be saved.
    """
    if given is None:
        make_ignored(_REPORTS)
        make_ignored(_REPORTS / "ops")
    folder = given or _REPORTS / "ops" / next_run(_REPORTS / "ops", time.time())[0]
    # Overwrite only hil's own files. hil writes the page and the table together, so a page without a valid table beside
    # it is not hil's.
    if (folder / "ops.html").exists() or (folder / TABLE_FILE).exists():
        try:
            load_table(folder)
        except UsageError:
            raise UsageError(
                f"{folder} has an ops.json or ops.html that hil did not write. Choose another --out."
            ) from None
    with file_errors(folder, "made", "Choose another folder with --out."):
        (given or folder.parent).mkdir(parents=True, exist_ok=True)
    return folder


def save_table(folder: Path, table: OpTable) -> Path:
    stored.save(folder / TABLE_FILE, table, VERSION, indent=1)
    return folder / TABLE_FILE


def load_table(path: Path) -> OpTable:
    remedy = f"Give the {TABLE_FILE} that `hil ops` wrote, its folder, or the saved output of `hil ops --json`."
    with stored.opened(path / TABLE_FILE if path.is_dir() else path, VERSION, remedy) as data:
        return decode(OpTable, data)


def masked(table: OpTable) -> OpTable:
    """Mask the table's secrets.

    The probes' names and traits stay, because hil wrote them and matches tables by them.
    """
    return replace(
        table,
        delegates=tuple(map(redact, table.delegates)),
        compile=redact(table.compile),
        software={name: redact(value) for name, value in table.software.items()},
        only_together=tuple(map(redact, table.only_together)),
        probes=tuple(replace(row, detail=redact(row.detail)) for row in table.probes),
    )
