"""Publishes each result to the run record, Allure, JUnit and the terminal."""

import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from hil.checks.registry import PYTHON_TEST
from hil.checks.verdict import Verdict
from hil.config.reading import joined
from hil.errors import UsageError
from hil.plugin import python_outcome
from hil.plugin.board_needs import BOARD_NEED
from hil.plugin.distribution import UNFINISHED
from hil.plugin.items import CheckItem
from hil.plugin.masking import ReportMasking
from hil.plugin.report_allure import AllureBridge
from hil.plugin.report_header import CollectedPlan
from hil.plugin.report_terminal import TerminalSummary, attach_digests
from hil.plugin.run_tracker import RECORDED, tracker_of
from hil.release.baselines import Baselines
from hil.release.checkout import Checkout
from hil.release.entry import WORST_FIRST, hardware
from hil.release.file_names import under_root
from hil.release.recorder import Recorder
from hil.release.redaction import redacted
from hil.report.allure_results import FOLDER
from hil.report.rows import digest
from hil.runner.manifest import Manifest
from hil.runner.result import Entry, Result
from hil.text import printable


class ResultPublisher:
    def __init__(self, config: pytest.Config, inventory: Path | None) -> None:
        self._config, self._tracker = config, tracker_of(config)
        self._is_worker = hasattr(config, "workerinput")
        self._started = time.time()
        self._label = self._tracker.label
        self.folder = self._tracker.reports / self._tracker.run[0]
        self.baselines = self._open_baselines()
        self.collection = CollectedPlan(config, inventory)
        self._outputs: tuple[Recorder, AllureBridge] | None = None
        self._entries: list[Entry] = []  # the entries of the item that is running
        self._session: pytest.Session | None = None
        self._write_error = ""
        config.pluginmanager.register(self.collection, "hil-collection")
        config.pluginmanager.register(ReportMasking(), "hil-masking")
        if not self._is_worker:
            config.pluginmanager.register(TerminalSummary(config, self.folder), "hil-terminal")

    def publish(self, item: pytest.Item, entry: Entry) -> None:
        """Mask an entry and queue it. Queued entries are written to the record when their item ends."""
        boards = item.stash[BOARD_NEED].boards
        entry = replace(
            entry,
            result=redacted(replace(entry.result, manifest=self._manifest(entry.result))),
            pinned_to=boards[0].name if self._config.option.hil_each_board and len(boards) == 1 else "",
        )
        self._entries.append(entry)
        item.user_properties += _junit_properties(entry, self._label)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        self._session = session
        if self.collection.has_python_tests:
            self._tracker.start_hashing_reads()
        else:
            self._tracker.reads.stop()
        # Open the record before the first result, so that even a run that is killed early has recorded its plan.
        if not self._tracker.is_dry_run and any(BOARD_NEED in item.stash for item in session.items):
            with self._stopping_if_unwritable():
                self._open()
        if self._write_error and not self._is_worker:
            pytest.exit(self._write_error, pytest.ExitCode.USAGE_ERROR)
        try:
            return (yield)
        finally:
            # A failure must be on record even if the project's board tests were all deselected.
            if session.testsfailed and self.collection.asks_for_boards and not self._tracker.is_dry_run:
                with self._stopping_if_unwritable():
                    self._open()

    def pytest_runtest_logstart(self) -> None:
        self._entries = []

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if BOARD_NEED in item.stash and not isinstance(item, CheckItem):
            # For a unittest.TestCase, `call.excinfo` is set only after the yield.
            error = call.excinfo.value if call.excinfo else None
            self._publish_if_worse(item, python_outcome.update_outcome(item, report, error))
            setattr(report, UNFINISHED, call.when != "teardown")
        # A suite's check is recorded before xdist hears its verdict, because a worker may die at any moment. A Python
        # test is recorded at teardown, so that a test that is killed halfway does not leave only its passed checks on
        # record.
        due = "call" if isinstance(item, CheckItem) else "teardown"
        if call.when == due and self._entries and not self._tracker.is_dry_run:
            setattr(report, RECORDED, True)
            with self._stopping_if_unwritable():
                recorder, allure = self._open()
                recorder.append(self._entries)
                allure.add(self._entries)
            attach_digests(report, map(digest, self._entries))
        return report

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._outputs:
            self._outputs[0].close()
        if self._write_error and not self._is_worker:
            session.exitstatus = pytest.ExitCode.USAGE_ERROR

    def _manifest(self, result: Result) -> Manifest:
        """Return the manifest as a record holds it: with relative paths, and with a Python test's own source files."""
        if not result.subject.is_python:
            return under_root(result.manifest, self._config.rootpath)
        manifest = under_root(result.manifest, self._config.rootpath, self._tracker.read_hashes.is_scratch)
        return replace(manifest, files=joined(manifest.files, self.collection.files_of_test(result.subject.suite)))

    def _publish_if_worse(self, item: pytest.Item, own: Verdict | None) -> None:
        """Add an entry if a Python test's own outcome, such as a failure or a skip, is worse than its checks'."""
        worst = min((entry.state for entry in self._entries), key=WORST_FIRST.index, default="fail")
        # The `board` fixture publishes a lab fault.
        if own and own.outcome != "lab-fault" and WORST_FIRST.index(own.outcome) < WORST_FIRST.index(worst):
            first = self._entries[0].result
            result = Result(replace(first.subject, check=PYTHON_TEST), own, time.time(), board=first.board)
            self.publish(item, Entry(item.nodeid, result))

    def _open(self) -> tuple[Recorder, AllureBridge]:
        if self._outputs is None:
            header = self.collection.header(self._tracker.run, self._label, self._started, self.baselines)
            recorder = Recorder(self.folder, header)
            allure = AllureBridge(self._config, self.folder / FOLDER, header, self._stopping_if_unwritable)
            self._outputs = recorder, allure
        return self._outputs

    @contextmanager
    def _stopping_if_unwritable(self) -> Iterator[None]:
        """If the record cannot be written, stop the run after the current test.

        Raising from a hook would show as an internal error of pytest or xdist.
        """
        try:
            yield
        except (OSError, UsageError) as error:
            self._write_error = self._write_error or f"the run cannot be recorded (see --hil-reports): {error}"
            if self._session:
                self._session.shouldstop = self._write_error

    def _open_baselines(self) -> Baselines:
        against = self._config.option.hil_against
        given, root = self._config.option.hil_baselines, self._config.rootpath
        folder = self._config.invocation_params.dir / given if given else root / "baselines"
        baselines = Baselines(folder, against or self._label, Checkout(root))
        if against and not baselines.folder.is_dir():
            raise pytest.UsageError(
                f"--hil-against: there is no baseline in {baselines.folder}. "
                f"Run with --hil-label '{printable(against)}' and then `hil approve`, or name another label."
            )
        return baselines


def _junit_properties(entry: Entry, label: str) -> list[tuple[str, object]]:
    result = entry.result
    facts = {"verdict": entry.state, "label": label, "board": entry.board, "hardware": hardware(result.board)}
    facts["model_sha256"] = result.job.model.sha256 if result.job else None
    facts["cause"] = result.verdict.causes[0].code if result.verdict.causes else None
    facts["change"] = entry.change.trend if entry.change else None
    figures = [(f"hil.{result.subject.check}.{name}", value) for name, value in result.verdict.figures.items()]
    return [*((f"hil.{name}", printable(value)) for name, value in facts.items() if value), *figures]
