"""Closes a run's record with pytest's own account of it: how it ended, what failed, and what was recorded.

This watches every pytest run from before its options are read, so it imports nothing heavy until it has to write.
"""

import sys
import time
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import pytest

from hil.errors import UsageError
from hil.release.folders import HEADER, newest, next_run

RECORDED = "hil_recorded"  # an attribute of a report, set when its item has results for the record
_NAME = "hil-account"
_RUN = "hil_run"
_STOPPED = (pytest.ExitCode.INTERRUPTED, pytest.ExitCode.INTERNAL_ERROR, pytest.ExitCode.USAGE_ERROR)
_LONGEST_MESSAGE = 300
_NOT_COLLECTED = "it could not be collected"


def accountant(config: pytest.Config) -> "Accountant":
    if not config.pluginmanager.has_plugin(_NAME):
        config.pluginmanager.register(Accountant(config), _NAME)
    return cast(Accountant, config.pluginmanager.get_plugin(_NAME))


class Accountant:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._session: pytest.Session | None = None
        self._recorded: Counter[str] = Counter()
        self._failures: dict[str, str] = {}
        config.add_cleanup(self._close)

    @cached_property
    def reports(self) -> Path:
        given: Path | None = self._option("hil_reports")
        return self._config.invocation_params.dir / given if given else self._config.rootpath / "reports"

    @cached_property
    def run(self) -> tuple[str, float]:
        """Its id, and its place in the order of runs."""
        return getattr(self._config, "workerinput", {}).get(_RUN) or next_run(self.reports, time.time())

    @property
    def rehearsing(self) -> bool:
        """Under --setup-only and --setup-plan, fixtures run and tests do not."""
        return any(map(self._option, ("collectonly", "setuponly", "setupplan")))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_RUN] = self.run

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._failures[report.nodeid] = _NOT_COLLECTED

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, RECORDED):
            self._recorded[report.nodeid] += 1
        if report.failed:
            self._failures.setdefault(report.nodeid, failure_line(report))

    def _option(self, name: str) -> Any:
        return getattr(self._config.option, name, None) or getattr(self._config.known_args_namespace, name, None)

    def _close(self) -> None:
        error = sys.exc_info()[1]
        status = int(self._session.exitstatus) if self._session else 0
        if isinstance(error, Exception):
            status = pytest.ExitCode.USAGE_ERROR if isinstance(error, pytest.UsageError) else status or 3
        if hasattr(self._config, "workerinput") or self.rehearsing:
            return
        opened = "run" in vars(self) and (self.reports / self.run[0] / HEADER).exists()
        # A run that stopped before its first test leaves a record too, or an older one would pass for the latest.
        nothing_selected = status == pytest.ExitCode.NO_TESTS_COLLECTED and "run" in vars(self)
        stopped = status in _STOPPED or nothing_selected or _NOT_COLLECTED in self._failures.values()
        if opened or (stopped and newest(self.reports)):
            self._write(int(status))

    def _write(self, status: int) -> None:
        from hil.config.secrets import redact
        from hil.release.entry import DEFAULT_LABEL, Account, Header
        from hil.release.recorder import close_record

        failures = {redact(item): redact(line)[:_LONGEST_MESSAGE] for item, line in self._failures.items()}
        (run_id, order), now = self.run, time.time()
        empty = Header(run_id, self._option("hil_label") or DEFAULT_LABEL, now, order=order)
        try:
            account = Account(status, dict(self._recorded), failures)
            close_record(self.reports / run_id, empty, account, None if status in _STOPPED else now)
        except UsageError as error:
            print(f"hil: the run's record could not be closed: {error}", file=sys.stderr)
            if self._session:
                self._session.exitstatus = pytest.ExitCode.USAGE_ERROR


def failure_line(report: pytest.TestReport) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    return str(crash.message if crash else report.longreprtext).strip().partition("\n")[0]
