"""Finds run records and reads them."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hil.checks.placement import Node
from hil.errors import UsageError
from hil.protocol.codec import decode
from hil.protocol.evidence import Evidence
from hil.protocol.job import Job
from hil.release import stored
from hil.release.entry import Header, Run
from hil.release.folders import HEADER, RECORD_VERSION, RESULTS, RUN_ID
from hil.release.upgrade import JsonObject, upgraded_entry, upgraded_header
from hil.runner.result import Entry
from hil.text import did_you_mean

_REMEDY = "Delete this run's folder, or name the runs to use."
_DEPTHS = ("", "*/", "*/*/", "*/*/*/")  # CI services unpack artifacts into folders of their own


@dataclass(frozen=True)
class _JobLine:
    """A line of a results file that holds a job and its evidence, which the entries after it share."""

    job: Job | None = None
    evidence: Evidence | None = None
    off_accelerator: tuple[Node, ...] | None = None


def load_runs(paths: Sequence[Path], reports: Path, label: str | None = None) -> list[Run]:
    """Read the runs in or under `paths`, oldest first. With no paths, read those in `reports` with the latest label."""
    found = _headers(paths or [reports], reports, label)
    label = label if paths else found[-1][0].label
    chosen = {header.id: folder for header, folder in found if label in (None, header.label)}
    return list(map(read_run, chosen.values()))


def latest_run(reports: Path, label: str) -> Run:
    return read_run(_headers([reports], reports, label)[-1][1])


def latest_runs(reports: Path, most: int) -> Iterator[Run]:
    """Yield up to `most` runs, newest first, reading each on demand. Unreadable runs are skipped."""
    folders = (header.parent for header in reports.glob(f"*/{HEADER}"))
    for folder in sorted(folders, reverse=True)[:most]:
        try:
            yield read_run(folder)
        except UsageError:
            continue


def read_header(folder: Path) -> Header:
    with stored.opened(folder / HEADER, RECORD_VERSION, _REMEDY) as data:
        return decode(Header, upgraded_header(data))


def _headers(paths: Sequence[Path], reports: Path, label: str | None) -> list[tuple[Header, Path]]:
    headers = ((read_header(folder), folder) for path in paths for folder in _folders(path, reports))
    found = sorted(headers, key=lambda pair: pair[0].place_in_time)
    labels = {header.label for header, _ in found}
    if label is not None and label not in labels:
        raise UsageError(f"no run has the label '{label}'. {did_you_mean(label, labels)}")
    return [(header, folder) for header, folder in found if label in (None, header.label)]


def _folders(path: Path, reports: Path) -> list[Path]:
    if not path.exists() and (reports / path).exists():
        path = reports / path
    if path.name == HEADER and path.is_file():
        return [path.parent]
    found = [header.parent for depth in _DEPTHS for header in path.glob(depth + HEADER)]
    # Refuse a run folder that has lost its header, because skipping it would hide whatever failed in it.
    named = [folder for depth in _DEPTHS[:-1] for folder in path.glob(f"{depth}*-*-*") if RUN_ID.fullmatch(folder.name)]
    for folder in sorted(named):
        if folder not in found and not any(folder in other.parents for other in found):
            raise UsageError(f"{folder} has no {HEADER}. Delete the folder, or run it again.")
    if not found:
        problem = "holds no run record" if path.exists() else "does not exist"
        raise UsageError(f"{path} {problem}. Run pytest first, or name the folder that --hil-reports pointed at.")
    return found


def read_run(folder: Path) -> Run:
    """Read one run. A rerun item keeps its last attempt, unless an earlier one failed, which a retry must not hide."""
    with stored.opened(folder / HEADER, RECORD_VERSION, _REMEDY) as as_stored:
        header = decode(Header, upgraded_header(as_stored))
    by_item: dict[str, list[Entry]] = {}
    attempts = [found for path in sorted(folder.glob(RESULTS)) for found in _read(path, as_stored)]
    for _, entries in sorted(attempts, key=lambda pair: pair[0]):
        if not any(entry.state == "fail" for entry in by_item.get(entries[0].item, ())):
            by_item[entries[0].item] = entries
    lost = Counter(header.account.recorded) - Counter(found[0].item for _, found in attempts)
    return Run(folder, header, tuple(entry for entries in by_item.values() for entry in entries), tuple(lost))


def _read(path: Path, header: JsonObject) -> Iterator[tuple[float, list[Entry]]]:
    """Return the time and the entries of each attempt at an item that was written in full."""
    attempts: dict[tuple[float, str], list[Entry]] = defaultdict(list)
    sizes = {}
    shared = _JobLine()
    try:
        # Drop any text after the last newline: the process was killed while it wrote that line.
        lines = path.read_bytes().split(b"\n")[:-1]
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}. {_REMEDY}") from None
    for number, line in enumerate(lines, 1):
        try:
            data = json.loads(line)
            if "entry" not in data:
                shared = decode(_JobLine, data)
                continue
            entry = decode(Entry, upgraded_entry(data["entry"], header))
            result = replace(entry.result, job=shared.job, evidence=shared.evidence)
            key = float(data["attempt"]), entry.item
            attempts[key].append(replace(entry, result=result, off_accelerator=shared.off_accelerator))
            sizes[key] = int(data.get("of", 1))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise UsageError(f"{path}:{number} is damaged: {error}. {_REMEDY}") from None
    return ((key[0], entries) for key, entries in attempts.items() if len(entries) >= sizes[key])
