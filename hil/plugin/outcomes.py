"""Turns verdicts into pytest's outcomes: passed, failed, skipped or xfailed."""

from collections.abc import Iterable

import pytest

from hil.errors import LabFault
from hil.runner.message import explain_result
from hil.runner.result import Result
from hil.text import printable

EXPLANATION = "hil_explanation"  # a test report's attribute that holds `CheckItem.explanation`


class CheckFailed(AssertionError):
    """A check failed. This is an AssertionError so that Allure shows a failed test, not a broken one."""


class FigureRegressed(CheckFailed):
    """A figure from `board.measure` regressed, although the test's own assertions held."""


class TooNoisy(CheckFailed):
    """A check was inconclusive, which --hil-strict does not allow."""


def raise_unless_passed(result: Result, strict: bool) -> None:
    __tracebackhide__ = True
    verdict = result.verdict
    if verdict.outcome == "pass":
        return
    if verdict.outcome == "lab-fault":
        raise LabFault(explain_result(result))
    if result.known_failure:
        pytest.xfail(printable(f"{result.known_failure}: {verdict.summary}"))
    if verdict.outcome == "fail":
        raise CheckFailed(explain_result(result))
    if strict:
        raise TooNoisy(f"INCONCLUSIVE, which --hil-strict does not allow. {explain_result(result)}")
    pytest.skip(printable(f"INCONCLUSIVE: {verdict.summary}"))


def shorten_repeats(reports: Iterable[pytest.TestReport]) -> None:
    """Print a failed job's explanation and log only once, although each check that shares the job fails with them."""
    first_with: dict[str, str] = {}
    for report in reports:
        if "\n" in (text := getattr(report, EXPLANATION, "")):
            first = first_with.setdefault(text, report.nodeid).rpartition("::")[2]
            if first_with[text] != report.nodeid:
                report.longrepr = f"{report.longreprtext.splitlines()[0]}\nThe rest is as for {first}, above."
