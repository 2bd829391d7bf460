"""The releases before a given one, as far as their runs are still beside it."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hil.errors import UsageError
from hil.release.entry import Header
from hil.release.folders import DEFAULT_LABEL, HEADER
from hil.release.merge import Release
from hil.release.runs import read_header, read_run

_MOST_RELEASES = 7
_MOST_RUNS_OF_EACH = 8


def earlier_releases(release: Release, reports: Path) -> Iterator[Release]:
    """Oldest first, each with all its results in the order taken. A run without a label counts as a release."""
    by_label: dict[str, list[Path]] = defaultdict(list)
    for header, folder in _earlier_runs(release, reports):
        label = header.id if header.label == DEFAULT_LABEL else header.label
        if label != release.label:
            by_label[label] = [*by_label.pop(label, ()), folder]
    for label, folders in list(by_label.items())[-_MOST_RELEASES:]:
        runs = []
        for folder in folders[-_MOST_RUNS_OF_EACH:]:
            with suppress(UsageError):  # A damaged old run must not stop this release's page.
                runs.append(read_run(folder))
        kept = tuple((run, entry) for run in runs for entry in run.entries)
        yield replace(release, label=label, runs=tuple(runs), kept=kept, run_problems=(), mended_elsewhere=())


def _earlier_runs(release: Release, reports: Path) -> list[tuple[Header, Path]]:
    found, own, latest = {}, {run.header.id for run in release.runs}, release.runs[-1].header
    for beside in {reports, *(run.folder.absolute().parent for run in release.runs)}:
        for path in beside.glob(f"*/{HEADER}"):
            with suppress(UsageError):
                header = read_header(path.parent)
                if header.place_in_time < latest.place_in_time and not (header.never_began or header.id in own):
                    found[header.id] = header, path.parent
    return sorted(found.values(), key=lambda pair: pair[0].place_in_time)
