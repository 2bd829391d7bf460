"""Under --last-failed, --failed-first and --stepwise, sends each failed test back to the board that it failed on."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pytest

from hil.plugin.board_needs import BOARD_NEED
from hil.release.failed_boards import standing_failures

_OPTIONS = ("lf", "failedfirst", "stepwise")


def return_to_failed_boards(config: pytest.Config, items: Sequence[pytest.Item], reports: Path) -> None:
    if not (hasattr(config, "cache") and any(config.getoption(name, None) for name in _OPTIONS)):
        return
    failed = config.cache.get("cache/lastfailed", {})
    waiting = {item.nodeid: item for item in items if item.nodeid in failed and BOARD_NEED in item.stash}
    for entry in standing_failures(reports) if waiting else ():
        if item := waiting.get(entry.item):
            need = item.stash[BOARD_NEED]
            # --hil-board, or a change to the inventory, may have ruled that board out.
            if boards := tuple(board for board in need.boards if board.name == entry.board):
                # A group of its own keeps the item from sharing a job with checks that run on another board.
                group = need.group and f"{need.group}@{entry.board}"
                item.stash[BOARD_NEED] = replace(need, boards=boards, group=group)
                del waiting[entry.item]
        if not waiting:
            return
