"""Takes each result to the run record, Allure, JUnit and the terminal."""

import time
import uuid
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from hil.checks.verdict import Outcome, Verdict
from hil.config.secrets import redact
from hil.errors import LabFault, UsageError
from hil.plugin.board_needs import BOARD_NEED
from hil.plugin.masking import Masking
from hil.plugin.report_allure import AllureBridge
from hil.plugin.report_header import Collection
from hil.plugin.report_terminal import Terminal, carry
from hil.release.baselines import Baselines
from hil.release.entry import DEFAULT_LABEL, hardware
from hil.release.recorder import HEADER, Recorder, mark_finished
from hil.release.redaction import redacted
from hil.release.staleness import model_files
from hil.report.allure_results import FOLDER
from hil.report.rows import digest
from hil.runner.result import Entry, Result
from hil.suite import Subject
from hil.text import printable

_RUN_ID = "hil_run_id"
_CUT_SHORT = (pytest.ExitCode.INTERRUPTED, pytest.ExitCode.INTERNAL_ERROR, pytest.ExitCode.USAGE_ERROR)


class Reporting:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        worker = getattr(config, "workerinput", None)
        self._is_worker = worker is not None
        self._started = time.time()
        self._id = worker.get(_RUN_ID, worker["testrunuid"]) if worker else _new_id(self._started)
        self._label = config.option.hil_label or DEFAULT_LABEL
        self.folder = self._place("hil_reports", "reports") / self._id
        self.baselines = self._open_baselines()
        self._collection = Collection(config)
        self._outputs: tuple[Recorder, AllureBridge] | None = None
        self._entries: list[Entry] = []  # of the item that is running
        config.pluginmanager.register(self._collection, "hil-collection")
        config.pluginmanager.register(Masking(), "hil-masking")
        if not self._is_worker:
            config.pluginmanager.register(Terminal(config, self.folder), "hil-terminal")

    def plan(self, subjects: Iterable[Subject]) -> None:
        """Note what the suites ask for, left-out and deselected included, so that the gate can miss it."""
        self._collection.plan.update(dict.fromkeys(subjects))

    def publish(self, item: pytest.Item, entry: Entry) -> None:
        """It is recorded when its item ends."""
        models = model_files(entry.result, self._config.rootpath)
        self._entries.append(
            replace(
                entry, result=redacted(entry.result), models={redact(path): sha256 for path, sha256 in models.items()}
            )
        )
        item.user_properties += _junit_properties(self._entries[-1], self._label)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_RUN_ID] = self._id

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        # Opened before the first result, so that a run killed early cannot leave an older one as the latest.
        if not self._rehearsing and any(BOARD_NEED in item.stash for item in session.items):
            with _stopping_if_unwritable():
                self._open()
        return (yield)

    def pytest_runtest_logstart(self) -> None:
        self._entries = []

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if call.excinfo and self._entries and all(entry.state == "pass" for entry in self._entries):
            self._publish_own_failure(item, call.excinfo)
        # Not before: a Python test that is killed halfway must not be on record with the checks that it had passed.
        if call.when == "teardown" and self._entries and not self._rehearsing:
            with _stopping_if_unwritable():
                recorder, allure = self._open()
                recorder.append(self._entries)
                allure.add(self._entries)
            carry(report, map(digest, self._entries))
        return report

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, exitstatus: int) -> None:
        if self._outputs:
            self._outputs[0].close()
        if not self._is_worker and exitstatus not in _CUT_SHORT and (self.folder / HEADER).exists():
            mark_finished(self.folder, time.time())

    @property
    def _rehearsing(self) -> bool:
        """Under --setup-only and --setup-plan, fixtures run and tests do not."""
        return bool(self._config.option.collectonly or self._config.getoption("setuponly", False))

    def _publish_own_failure(self, item: pytest.Item, error: pytest.ExceptionInfo[BaseException]) -> None:
        """A Python test failed, xfailed or was skipped after its checks had passed: the record must show it."""
        if not isinstance(error.value, LabFault):  # which the `board` fixture publishes
            first = self._entries[0].result
            outcome: Outcome = "inconclusive" if error.errisinstance(pytest.skip.Exception) else "fail"
            verdict = Verdict(outcome, f"{error.typename}: {error.value}".partition("\n")[0])
            result = Result(replace(first.subject, check="test"), verdict, time.time(), board=first.board)
            self.publish(item, Entry(item.nodeid, result))

    def _open(self) -> tuple[Recorder, AllureBridge]:
        if self._outputs is None:
            header = self._collection.header(self._id, self._label, self._started, self.baselines.folder.parent)
            recorder = Recorder(self.folder, header)
            self._outputs = recorder, AllureBridge(self._config, self.folder / FOLDER, self._id, self._label)
        return self._outputs

    def _open_baselines(self) -> Baselines:
        against = self._config.option.hil_against
        baselines = Baselines(self._place("hil_baselines", "baselines"), against or self._label)
        if against and not baselines.folder.is_dir():
            raise pytest.UsageError(
                f"--hil-against: there is no baseline in {baselines.folder}. "
                f"Run with --hil-label '{printable(against)}' and then `hil approve`, or name another label."
            )
        return baselines

    def _place(self, option: str, default: str) -> Path:
        given: Path | None = self._config.getoption(option)
        return self._config.invocation_params.dir / given if given else self._config.rootpath / default


@contextmanager
def _stopping_if_unwritable() -> Iterator[None]:
    try:
        yield
    except (OSError, UsageError) as error:
        pytest.exit(f"the run cannot be recorded (see --hil-reports): {error}", pytest.ExitCode.USAGE_ERROR)


def _new_id(started: float) -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(started))}-{uuid.uuid4().hex[:6]}"


def _junit_properties(entry: Entry, label: str) -> list[tuple[str, object]]:
    result = entry.result
    facts = {"verdict": entry.state, "label": label, "board": entry.board, "hardware": hardware(result.board)}
    facts["model_sha256"] = result.job.model.sha256 if result.job else None
    facts["cause"] = result.verdict.causes[0].code if result.verdict.causes else None
    facts["change"] = entry.change.trend if entry.change else None
    figures = [(f"hil.{result.subject.check}.{name}", value) for name, value in result.verdict.figures.items()]
    return [*((f"hil.{name}", printable(value)) for name, value in facts.items() if value), *figures]
