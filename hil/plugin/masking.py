"""Masks secrets in what a test printed or raised, before that reaches the terminal, JUnit or Allure."""

import warnings
from collections.abc import Generator
from typing import Any

import pytest

from hil.config.secrets import redact

# A test report's attribute with the failure's message, file and line. Masking a secret turns a traceback into plain
# text, which no longer has them.
CRASH = "hil_crash"


class ReportMasking:
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        _mask(report)
        report.user_properties = [(name, _masked(name, value)) for name, value in report.user_properties]
        return report

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_make_collect_report(self) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        _mask(report)
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "wasxfail"):  # pytest sets this after the report has been masked
            report.wasxfail = redact(report.wasxfail)
        if context := getattr(report, "context", None):  # pytest also adds a subtest's title and output that late
            _mask(report)
            object.__setattr__(context, "msg", context.msg and redact(str(context.msg)))
            context.kwargs.update({name: _masked(name, value) for name, value in context.kwargs.items()})

    @pytest.hookimpl(tryfirst=True)
    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage) -> None:
        if (masked := redact(text := str(warning_message.message))) != text:
            warning_message.message = masked


def _mask(report: pytest.TestReport | pytest.CollectReport) -> None:
    report.sections = [(title, redact(text)) for title, text in report.sections]
    if isinstance(report.longrepr, tuple):
        report.longrepr = (*report.longrepr[:2], redact(report.longrepr[2]))
    elif report.longrepr:
        # The summary and JUnit quote this message, even where --tb leaves it out of the traceback.
        if crash := getattr(report.longrepr, "reprcrash", None):
            crash.message = redact(crash.message)
            setattr(report, CRASH, (crash.message, str(crash.path), crash.lineno))
        if (masked := redact(text := report.longreprtext)) != text:
            report.longrepr = masked


def _masked(name: str, value: Any) -> Any:
    """Mask a property's value, unless it is one of hil's own, which a password such as "pass" must not garble."""
    return value if str(name).startswith("hil.") or redact(str(value)) == str(value) else redact(str(value))
