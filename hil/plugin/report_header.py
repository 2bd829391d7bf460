"""What a run set out to do, as pytest collected it: the gate holds the results to this."""

import os
from collections.abc import Iterable
from pathlib import Path

import pytest

from hil import __version__
from hil.release.entry import Header
from hil.release.staleness import file_hash
from hil.suite import Subject


class Collection:
    def __init__(self, config: pytest.Config) -> None:
        self.plan: dict[Subject, None] = {}
        self._config = config
        self._errors: list[str] = []
        self._python_files: set[Path] = set()

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._errors.append(report.nodeid)

    @pytest.hookimpl(tryfirst=True)  # before any is deselected
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        self._python_files = {item.path for item in items if item.path.suffix == ".py"}

    def header(self, run_id: str, label: str, started: float, baselines: Path) -> Header:
        config = self._config
        alluredir = config.getoption("allure_report_dir", None)
        return Header(
            run_id,
            label,
            started,
            hil=__version__,
            root=str(config.rootpath),
            suite_paths=tuple(self._suite_paths()),
            baselines=os.path.relpath(baselines, config.rootpath),
            each_board=bool(config.getoption("hil_each_board", False)),
            alluredir=alluredir and str(config.invocation_params.dir / alluredir),
            plan=tuple(self.plan),
            collection_errors=tuple(self._errors),
            sources=self._hashes({config.rootpath / subject.suite for subject in self.plan}),
            collected=self._hashes(self._collected_whole()),
            python_files=tuple(config.getini("python_files")),
            norecursedirs=tuple(config.getini("norecursedirs")),
        )

    def _suite_paths(self) -> Iterable[str]:
        config = self._config
        if config.inipath or config.rootpath == config.invocation_params.dir:
            return config.getini("testpaths") or ["."]
        # With no ini file, pytest's root may be a folder far above the project.
        return sorted({os.path.dirname(subject.suite) or "." for subject in self.plan})

    def _collected_whole(self) -> set[Path]:
        """Of a file named as FILE::TEST, or under --last-failed, pytest shows only some tests."""
        here, arguments = self._config.invocation_params.dir, self._config.args
        partly = {Path(os.path.abspath(here / name.partition("::")[0])) for name in arguments if "::" in name}
        return set() if self._config.getoption("lf", False) else self._python_files - partly

    def _hashes(self, files: set[Path]) -> dict[str, str]:
        found = {Path(os.path.relpath(file, self._config.rootpath)).as_posix(): file_hash(file) for file in files}
        return {name: digest for name, digest in sorted(found.items()) if digest}
