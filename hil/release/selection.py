"""Finds the releases that a user names on the command line, to be compared."""

from pathlib import Path

from hil.errors import UsageError
from hil.release.compare import on_board
from hil.release.merge import Release, merge
from hil.release.runs import latest_run, load_runs


def release_named(name: str, reports: Path) -> Release:
    """`name` is a run folder, a folder of runs, or a label, which stands for its latest run."""
    is_path = Path(name).exists() or (reports / name).exists() or not reports.is_dir()
    return merge(load_runs([Path(name)], reports) if is_path else [latest_run(reports, name)])


def results_of_two_boards(
    boards: list[str], before: str | None, after: str | None, reports: Path
) -> tuple[Release, Release]:
    """Take the first board's results from `before` or the latest run, and the second's from `after` or the same run."""
    if len(boards) != 2 or (boards[0] == boards[1] and not after):
        raise UsageError("name two different boards, as in --board A --board B.")
    old = release_named(before, reports) if before else merge(load_runs([], reports)[-1:])
    return on_board(old, boards[0]), on_board(release_named(after, reports) if after else old, boards[1])
