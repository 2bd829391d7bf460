"""Passes data between xdist's controller and its workers: what each item needs, and which board each worker has.

xdist itself sends only node ids, so this data goes through a temporary folder.
"""

import json
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pytest

from hil.atomic import write_atomically
from hil.checks.registry import ON_REQUEST
from hil.lab.lab import Lab
from hil.plugin.board_needs import BOARD_NEED
from hil.plugin.items import CheckItem
from hil.plugin.scheduler import BoardScheduler, WorkItem

UNFINISHED = "hil_unfinished"  # a test report's attribute: true if the test must run again should its worker die now
_FOLDER = "hil_folder"
_ITEMS = "items.json"
_DURATIONS = "hil/durations"
# Estimates of an item's duration in seconds, used until a run has measured it.
_GUESS_S = {"own job": 5.0, "shared job": 0.1, "per megabyte": 0.1}


class XdistController:
    def __init__(self, config: pytest.Config, lab: Lab) -> None:
        self._config = config
        self._lab = lab
        self._folder = Path(tempfile.mkdtemp(prefix="hil-xdist-"))
        self._scheduler: BoardScheduler | None = None
        self._durations: dict[str, float] = defaultdict(float)
        config.add_cleanup(lambda: shutil.rmtree(self._folder, ignore_errors=True))

    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_FOLDER] = str(self._folder)

    def pytest_xdist_make_scheduler(self, config: pytest.Config) -> BoardScheduler | None:
        if config.getoption("dist") == "load":
            workers = len(config.pluginmanager.getplugin("dsession").nodemanager.specs)
            self._scheduler = BoardScheduler(workers, self._work, self._assign, self._report_mismatch)
        return self._scheduler

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._durations[report.nodeid] += report.duration
        if self._scheduler and not getattr(report, UNFINISHED, report.when == "setup" and report.passed):
            self._scheduler.note_verdict(report.nodeid)

    def pytest_sessionfinish(self) -> None:
        if self._durations and hasattr(self._config, "cache"):
            self._config.cache.set(_DURATIONS, {**self._earlier_durations(), **self._durations})

    def _earlier_durations(self) -> dict[str, float]:
        return dict(self._config.cache.get(_DURATIONS, {})) if hasattr(self._config, "cache") else {}

    def _work(self, collection: Sequence[str]) -> list[WorkItem]:
        file = self._folder / _ITEMS
        described = json.loads(file.read_text()) if file.exists() else {}
        measured = self._earlier_durations()
        boards = self._lab.inventory.boards
        usable = {name for name, board in boards.items() if self._lab.usable(board)}
        work = []
        for nodeid in collection:
            group, names, own_job, guess_s = described.get(nodeid, (nodeid, (), False, 0.0))
            able = tuple(name for name in names if name in usable) or tuple(names)
            work.append(WorkItem(group, able, own_job, measured.get(nodeid, guess_s)))
        return work

    def _assign(self, node: Any, board: str) -> None:
        write_atomically(self._folder / node.gateway.id, board.encode())

    def _report_mismatch(self, message: str) -> None:
        self._config.hook.pytest_collectreport(report=pytest.CollectReport("xdist", "failed", message, []))


def describe_items(config: pytest.Config, items: Sequence[pytest.Item]) -> None:
    """On a worker, write each item's group, boards and estimated duration for the controller to read."""
    if folder := getattr(config, "workerinput", {}).get(_FOLDER):
        described = {item.nodeid: _describe(item) for item in items if BOARD_NEED in item.stash}
        write_atomically(Path(folder, _ITEMS), json.dumps(described).encode())


def assigned_board(config: pytest.Config) -> str | None:
    """Return the name of the board that the scheduler assigned to this worker, if there is one."""
    worker = getattr(config, "workerinput", {})
    try:
        return Path(worker[_FOLDER], worker["workerid"]).read_text("utf-8")
    except (KeyError, OSError):
        return None


def _describe(item: pytest.Item) -> tuple[str, list[str], bool, float]:
    need = item.stash[BOARD_NEED]
    own_job = not isinstance(item, CheckItem) or item.subject.check in ON_REQUEST
    guess_s = _GUESS_S["own job" if own_job else "shared job"]
    if isinstance(item, CheckItem):
        guess_s += item.target.model_size() / 2**20 * _GUESS_S["per megabyte"]
    return need.group or item.nodeid, [board.name for board in need.boards], own_job, guess_s
