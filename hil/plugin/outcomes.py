"""Verdicts as pytest's outcomes."""

import pytest

from hil.config.secrets import redact
from hil.errors import LabFault
from hil.runner.message import explain_result
from hil.runner.result import Result
from hil.text import printable


class CheckFailed(AssertionError):
    """An AssertionError, which Allure shows as a failure and not as a broken test."""


def raise_unless_passed(result: Result, strict: bool) -> None:
    __tracebackhide__ = True
    verdict = result.verdict
    if verdict.outcome == "pass":
        return
    if verdict.outcome == "lab-fault":
        raise LabFault(explain_result(result))
    if result.known_failure:
        pytest.xfail(printable(redact(f"{result.known_failure}: {verdict.summary}")))
    if verdict.outcome == "fail":
        raise CheckFailed(explain_result(result))
    if strict:
        raise CheckFailed(f"INCONCLUSIVE, which --hil-strict does not allow. {explain_result(result)}")
    pytest.skip(printable(redact(f"INCONCLUSIVE: {verdict.summary}")))
