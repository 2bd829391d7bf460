"""Starts a run's record, and closes it with what pytest saw: the exit status, the failures and the recorded items.

This module is loaded in every pytest run, before the options are parsed, so it imports nothing heavy until it has to
write.
"""

import json
import os
import sys
import time
from collections import Counter
from collections.abc import Generator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pytest

from hil.atomic import write_atomically
from hil.errors import UsageError
from hil.plugin.reads import FileAccessWatcher
from hil.release.folders import DEFAULT_LABEL, HEADER, IGNORE, RECORD_VERSION, make_run_folder, newest, next_run

if TYPE_CHECKING:
    from hil.config.reading import Files
    from hil.plugin.read_hashes import ReadHasher

RECORDED = "hil_recorded"  # a test report has this attribute when its item wrote results to the record
READ = "hil_read"  # a test report's attribute with the hashes of the files read since the previous report
_NAME = "hil-account"
_RUN = "hil_run"
_STOPPED = (pytest.ExitCode.INTERRUPTED, pytest.ExitCode.INTERNAL_ERROR, pytest.ExitCode.USAGE_ERROR)
_LONGEST_MESSAGE = 300


def tracker_of(config: pytest.Config) -> "RunTracker":
    """Return this pytest run's tracker, and register it on first use."""
    if not config.pluginmanager.has_plugin(_NAME):
        config.pluginmanager.register(RunTracker(config), _NAME)
    return cast(RunTracker, config.pluginmanager.get_plugin(_NAME))


class RunTracker:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._session: pytest.Session | None = None
        self._recorded: Counter[str] = Counter()
        self._failures: dict[str, str] = {}
        self._passed: dict[str, None] = {}
        self._read: dict[str, dict[str, str]] = {}
        # File hashes for the next test report, which carries them to the controller under xdist.
        self._unsent: list[Files] = []
        self._is_hashing = False
        # Keyed by the reports folder, because a conftest.py may change that folder after the run has begun.
        self._runs: dict[Path, tuple[str, float]] = {}
        self.reads = FileAccessWatcher(str(config.rootpath))
        config.add_cleanup(self._close)

    @property
    def reports(self) -> Path:
        given: Path | None = self._option("hil_reports")
        return self._config.invocation_params.dir / given if given else self._config.rootpath / "reports"

    @property
    def run(self) -> tuple[str, float]:
        """The run's id, and the timestamp by which runs are sorted."""
        if self.reports not in self._runs:
            given = getattr(self._config, "workerinput", {}).get(_RUN)
            self._runs[self.reports] = given or next_run(self.reports, time.time())
        return self._runs[self.reports]

    @property
    def label(self) -> str:
        return self._option("hil_label") or DEFAULT_LABEL

    @property
    def is_dry_run(self) -> bool:
        """Whether pytest runs no test bodies, as under --collect-only, --setup-only and --setup-plan."""
        return any(map(self._option, ("collectonly", "setuponly", "setupplan")))

    @cached_property
    def read_hashes(self) -> "ReadHasher":
        from hil.plugin.read_hashes import ReadHasher

        return ReadHasher(self.reads, self._config.rootpath, self.reports)

    def start_hashing_reads(self) -> None:
        """Hash the files that the project's code reads, after every test, because Python board tests depend on them.

        Unless this is called, the files are hashed only when a Python test fails.
        """
        self._is_hashing = True
        self._unsent.append(self.read_hashes.take())

    def begin(self) -> None:
        """Write an empty record, so that an older run is not taken for the latest even if this run is killed."""
        if newest(self.reports) and not self.is_dry_run and not hasattr(self._config, "workerinput"):
            run_id, order = self.run
            header = {"id": run_id, "label": self.label, "started": time.time(), "order": order, "account": {}}
            with suppress(UsageError):  # a run that uses a board reports this error when it opens the record
                make_run_folder(self.reports / run_id)
                text = json.dumps({"version": RECORD_VERSION, **header})
                write_atomically(self.reports / run_id / HEADER, text.encode())

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_RUN] = self.run

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._failures[report.nodeid] = "it could not be collected"

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        has_failed_on_record = report.failed and item.path.suffix == ".py" and newest(self.reports)
        if has_failed_on_record or (self._is_hashing and report.when == "teardown"):
            self._unsent.append(self.read_hashes.take())
        if self._unsent:
            setattr(report, READ, self._unsent)
            self._unsent = []
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, RECORDED):
            self._recorded[report.nodeid] += 1
        for how, more in (pair for files in getattr(report, READ, ()) for pair in files.items()):
            known = self._read.setdefault(how, {})
            # Keep a file's first hash. An empty hash means that the run has since written the file, and replaces it.
            known.update({name: digest for name, digest in more.items() if name not in known or not digest})
        if report.passed and report.when == "call":
            self._passed[report.nodeid] = None
        if report.failed:
            self._failures.setdefault(report.nodeid, failure_line(report))

    def _option(self, name: str) -> Any:
        return getattr(self._config.option, name, None) or getattr(self._config.known_args_namespace, name, None)

    def _close(self) -> None:
        """Complete the record when pytest exits, or remove it if the run used no board and nothing went wrong."""
        self.reads.stop()
        error = sys.exc_info()[1]
        status = int(self._session.exitstatus) if self._session else 0
        if error:
            status = pytest.ExitCode.USAGE_ERROR if isinstance(error, pytest.UsageError) else status or 3
        if hasattr(self._config, "workerinput"):
            return
        for reports, (run_id, _) in list(self._runs.items()):
            went_wrong = reports == self.reports and not self.is_dry_run and (status or self._failures)
            with suppress(OSError):
                if set(os.listdir(folder := reports / run_id)) - {IGNORE} != {HEADER}:
                    self._write(folder, int(status), self._failures)
                elif went_wrong:
                    # The messages are left out: the inventory may not have been read, so its secrets cannot be masked.
                    self._write(folder, int(status), dict.fromkeys(self._failures, "a failure or an error"))
                else:  # the run used no board and did not fail, so the previous run stays the latest
                    (folder / HEADER).unlink()
                    (folder / IGNORE).unlink(missing_ok=True)
                    folder.rmdir()

    def _write(self, folder: Path, status: int, failed: dict[str, str]) -> None:
        from hil.config.secrets import redact
        from hil.release.entry import PytestOutcome
        from hil.release.file_names import name_in_record
        from hil.release.recorder import close_record

        failures = {redact(item): redact(line)[:_LONGEST_MESSAGE] for item, line in failed.items()}
        passed = tuple(redact(item) for item in self._passed if item not in self._recorded and item not in failed)
        written = {name_in_record(path, self._config.rootpath) for path in self.reads.written}
        read = {
            how: {name: digest for name, digest in hashes.items() if digest and name not in written}
            for how, hashes in self._read.items()
        }
        try:
            account = PytestOutcome(status, dict(self._recorded), failures, passed, read)
            close_record(folder, account, None if status in _STOPPED else time.time())
        except UsageError as error:
            print(f"hil: the run's record could not be closed: {error}", file=sys.stderr)
            if self._session:
                self._session.exitstatus = pytest.ExitCode.USAGE_ERROR


def failure_line(report: pytest.TestReport) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    return str(crash.message if crash else report.longreprtext).strip().partition("\n")[0]
