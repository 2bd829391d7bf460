"""The plugin's state and hooks. They are registered only once a run is known to use boards."""

import signal
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pytest

from hil import progress
from hil.config.secrets import redact
from hil.errors import HilError, LabFault
from hil.lab.inventory.board import Board
from hil.lab.inventory.profiles import built_in
from hil.lab.lookahead import LookaheadLab
from hil.lab.station import import_transports
from hil.plugin import board_fixture, distribution
from hil.plugin.board_needs import BOARD_NEED, leave_out_unserved
from hil.plugin.cases import CaseRunner
from hil.plugin.items import CheckItem, SuiteFile
from hil.plugin.last_failed import return_to_failed_boards
from hil.plugin.leased_board import LeasedBoard
from hil.plugin.mask_attachments import AttachmentMasking
from hil.plugin.outcomes import EXPLANATION, shorten_repeats
from hil.plugin.report_session import ResultPublisher
from hil.plugin.selection import Selection
from hil.report.allure_results import FOLDER
from hil.runner.finish import finish
from hil.runner.result import Result
from hil.runner.slowdown import Retime
from hil.suite import Subject
from hil.suite.schema import KnownFailure
from hil.text import printable

EXIT_LAB_FAULT = 75  # EX_TEMPFAIL
_LEFT_OUT = "hil_left_out"
_LAB_FAULT = "hil_lab_fault"


class Harness:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._left_out = ""
        self._cases: CaseRunner | None = None
        self._lab_faults = 0
        # A usage error is kept until collection ends. Raised now, pytest would blame it on the file being collected.
        self._usage_error: pytest.UsageError | None = None
        try:
            self.selection = Selection.of(config)
            self.reporting = ResultPublisher(config, self.selection.inventory.path)
        except pytest.UsageError as error:
            self._usage_error = error
            return
        config.pluginmanager.register(self.reporting, "hil-reporting")
        config.pluginmanager.register(AttachmentMasking(config, self.reporting.folder / FOLDER), "hil-attachments")
        for soc in set(self.selection.inventory.socs) - set(built_in()):
            config.addinivalue_line("markers", f"{soc}: hil: runs on a board with this profile")
        _stop_on_sigterm(config)
        if capture := config.pluginmanager.get_plugin("capturemanager"):
            progress.uncaptured = capture.global_and_fixture_disabled

    def distribute(self) -> None:
        if self._usage_error:
            raise self._usage_error
        self._config.pluginmanager.register(distribution.XdistController(self._config, self.lab), "hil-distribution")

    def suite_file(self, path: Path, parent: pytest.Collector) -> SuiteFile | None:
        return None if self._usage_error else SuiteFile.from_parent(parent, path=path, runner=self)

    def parametrize(self, metafunc: pytest.Metafunc) -> None:
        if not self._usage_error:
            board_fixture.parametrize(metafunc, self.selection)

    def leased_board(self, item: pytest.Item) -> Iterator[LeasedBoard]:
        return board_fixture.lease(
            item,
            self.selection,
            lambda boards: self.lab.lease(self.assigned_first(boards), item.name),
            partial(self.conclude, item),
            self.reporting.baselines,
        )

    @cached_property
    def lab(self) -> LookaheadLab:
        lab = LookaheadLab(self.selection.inventory, queue_timeout_s=self._config.option.hil_queue_timeout)
        self._config.add_cleanup(lab.close)
        return lab

    def plan(self, subject: Subject, boards: Sequence[Board]) -> None:
        self.reporting.collection.ask(subject, boards)

    def run(self, item: CheckItem) -> Result:
        if self._cases is None:
            self._cases = CaseRunner(item.session, self.lab, self.assigned_first)
            self._config.pluginmanager.register(self._cases, "hil-cases")
        return self.conclude(
            item, self._cases.check(item), item.target.known_failures, partial(self._cases.retime, item)
        )

    def conclude(
        self,
        item: pytest.Item,
        judge: Callable[[], Result],
        known: Sequence[KnownFailure] = (),
        retime: Retime | None = None,
    ) -> Result:
        """Call `judge`, apply the baseline and the known failures to its result, and publish that result."""
        entry = finish(item.nodeid, judge, self.reporting.baselines, known, retime)
        self.reporting.publish(item, entry)
        return entry.result

    def assigned_first(self, boards: Sequence[Board]) -> list[Board]:
        """Sort the boards so that the one that the scheduler assigned to this worker comes first."""
        mine = distribution.assigned_board(self._config) if len(boards) > 1 else None
        return sorted(boards, key=lambda board: board.name != mine)

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        if self._usage_error:
            raise self._usage_error
        board_fixture.assign_needs(items, self.selection, self.reporting.collection)
        collected = list(items)
        yield
        if not items:
            markers = {mark.name for item in collected for mark in item.iter_markers()}
            self.selection.refuse_misspelt(self._config.option.markexpr, markers)
        unwanted = board_fixture.for_other_socs(items, self.selection)
        self._deselect(items, unwanted)
        unserved, self._left_out = leave_out_unserved(items, self.selection)
        self._deselect(items, unserved)
        return_to_failed_boards(self._config, items, self.reporting.folder.parent)
        distribution.describe_items(self._config, items)
        if not self._config.option.collectonly:
            import_transports(
                board for item in items if BOARD_NEED in item.stash for board in item.stash[BOARD_NEED].boards
            )
        getattr(self._config, "workeroutput", {})[_LEFT_OUT] = self._left_out

    def _deselect(self, items: list[pytest.Item], unwanted: list[pytest.Item]) -> None:
        if unwanted:
            self._config.hook.pytest_deselected(items=unwanted)
            dropped = set(unwanted)
            items[:] = [item for item in items if item not in dropped]

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        yield
        board_fixture.judge_figures(item)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        error = call.excinfo and call.excinfo.value
        # a skip: show the suite's line as its location
        if isinstance(item, CheckItem) and isinstance(report.longrepr, tuple):
            report.longrepr = (str(item.path), item.reportinfo()[1] + 1, report.longrepr[2])
        if isinstance(item, CheckItem) and report.failed:
            setattr(report, EXPLANATION, item.explanation)
        if isinstance(error, HilError):
            report.longrepr = printable(redact(str(error)))
        if isinstance(error, LabFault):
            # Report a lab fault as an error, which pytest does only for failures outside the call phase. An xfail mark
            # must not excuse it.
            report.outcome, report.when = "failed", "setup" if report.when == "call" else report.when
            vars(report).pop("wasxfail", None)
            setattr(report, _LAB_FAULT, True)
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._lab_faults += getattr(report, _LAB_FAULT, False)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._left_out = getattr(node, "workeroutput", {}).get(_LEFT_OUT) or self._left_out

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None, None, None]:
        for kind in ("error", "failed"):
            shorten_repeats(terminalreporter.stats.get(kind, ()))
        yield
        if self._left_out:
            terminalreporter.write_line(self._left_out, yellow=True)
        # Name the quarantined boards. Other boards take their work, so a green run would otherwise hide them.
        for board in () if self._usage_error or self._config.option.collectonly else self.selection.boards:
            if quarantined := self.lab.why_quarantined(board):
                terminalreporter.write_line(printable(redact(f"hil: {quarantined}")), yellow=True)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus == pytest.ExitCode.TESTS_FAILED and session.testsfailed == self._lab_faults:
            session.exitstatus = EXIT_LAB_FAULT


def _stop_on_sigterm(config: pytest.Config) -> None:
    """Treat SIGTERM as Ctrl-C, so that a cancelled CI job releases its boards and reports its results so far."""
    if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        config.add_cleanup(_restore_sigterm)


def _restore_sigterm() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
