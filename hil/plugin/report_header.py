"""Builds a run's header from what pytest collected. The gate checks the results against the plan in that header."""

import os
from collections.abc import Iterable
from pathlib import Path

import pytest

import hil
from hil.config.hashes import content_hash, file_hash
from hil.config.reading import Files
from hil.config.secrets import redact
from hil.lab.inventory.board import Board
from hil.plugin.board_needs import BOARD_NEED
from hil.release.baselines import Baselines
from hil.release.entry import Header
from hil.release.file_names import files_of_test
from hil.suite import Subject


class CollectedPlan:
    def __init__(self, config: pytest.Config, inventory: Path | None) -> None:
        self.skipped: dict[Subject, str] = {}
        self.without_values: list[str] = []
        self.unmarked: list[Subject] = []
        self._plan: dict[Subject, dict[str, None]] = {}  # each subject, and the boards that can run it
        self._config, self._inventory = config, inventory
        self._files_of_tests: dict[str, Files] = {}
        self._errors: list[str] = []
        self.python_files: set[Path] = set()
        self._selected: list[pytest.Item] = []

    def ask(self, subject: Subject, boards: Iterable[Board]) -> None:
        """Add a subject to the plan. It stays there if it is deselected, so that the gate reports it as missing."""
        self._plan.setdefault(subject, {}).update(dict.fromkeys(board.name for board in boards))

    @property
    def asks_for_boards(self) -> bool:
        return bool(self._plan)

    @property
    def has_python_tests(self) -> bool:
        return any(subject.is_python for subject in self._plan)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._errors.append(report.nodeid)

    @pytest.hookimpl(tryfirst=True)  # runs before any item is deselected
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        self.python_files = {item.path for item in items if item.path.suffix == ".py"}
        self._selected = items  # pytest filters this list in place, so it ends up holding the selected items

    def header(self, run: tuple[str, float], label: str, started: float, baselines: Baselines) -> Header:
        config = self._config
        alluredir = config.getoption("allure_report_dir", None)
        return Header(
            run[0],
            label,
            started,
            hil=hil.__version__,
            root=str(config.rootpath),
            suite_paths=tuple(self._suite_paths()),
            baselines=os.path.relpath(baselines.folder.parent, config.rootpath),
            each_board=bool(config.getoption("hil_each_board", False)),
            alluredir=alluredir and str(config.invocation_params.dir / alluredir),
            plan=tuple(self._plan),
            collection_errors=tuple(self._errors),
            sources=self._hashes({config.rootpath / subject.suite for subject in self._plan}),
            collected=self._hashes(self._collected_whole()),
            python_files=tuple(config.getini("python_files")),
            norecursedirs=tuple(config.getini("norecursedirs")),
            order=run[1],
            against=baselines.label,
            inventory=redact(str(self._inventory or "").removeprefix(os.path.join(config.rootpath, ""))),
            inventory_sha256=(self._inventory and content_hash(self._inventory)) or "",
            plan_by_board=self._plan_by_board() if config.getoption("hil_each_board", False) else {},
            skipped=tuple((subject, redact(reason)) for subject, reason in self.skipped.items()),
            without_values=tuple(dict.fromkeys(self.without_values)),
            unmarked=tuple(self.unmarked),
        )

    def files_of_test(self, suite: str) -> Files:
        if suite not in self._files_of_tests:
            file = self._config.rootpath / suite
            conftests = self._hashes({folder / "conftest.py" for folder in self._folders_above(file)})
            self._files_of_tests[suite] = files_of_test(suite, file_hash(file), conftests)
        return self._files_of_tests[suite]

    def _plan_by_board(self) -> dict[str, tuple[Subject, ...]]:
        """Return the subjects that each board must run under --hil-each-board.

        Only the SoCs selected in this run count, because another CI job may test another SoC on just one board.
        """
        socs = {item.stash[BOARD_NEED].soc for item in self._selected if BOARD_NEED in item.stash}
        wanted = {subject: boards for subject, boards in self._plan.items() if subject.soc in socs}
        names = sorted({name for boards in wanted.values() for name in boards})
        return {name: tuple(subject for subject, boards in wanted.items() if name in boards) for name in names}

    def _folders_above(self, file: Path) -> Iterable[Path]:
        return (folder for folder in file.parents if folder.is_relative_to(self._config.rootpath))

    def _suite_paths(self) -> Iterable[str]:
        config = self._config
        if config.inipath or config.rootpath == config.invocation_params.dir:
            return config.getini("testpaths") or ["."]
        # With no ini file, pytest's root may be a folder far above the project.
        return sorted({os.path.dirname(subject.suite) or "." for subject in self._plan})

    def _collected_whole(self) -> set[Path]:
        """Return the Python files whose tests were all collected. FILE::TEST and --last-failed collect only some."""
        here, arguments = self._config.invocation_params.dir, self._config.args
        partly = {Path(os.path.abspath(here / name.partition("::")[0])) for name in arguments if "::" in name}
        return set() if self._config.getoption("lf", False) else self.python_files - partly

    def _hashes(self, files: set[Path]) -> dict[str, str]:
        found = {Path(os.path.relpath(file, self._config.rootpath)).as_posix(): file_hash(file) for file in files}
        return {name: digest for name, digest in sorted(found.items()) if digest}
