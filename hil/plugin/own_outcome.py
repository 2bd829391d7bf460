"""pytest's reports are the truth about a Python test. This keeps the gravest of them, as a verdict."""

import pytest

from hil.checks import Verdict
from hil.errors import LabFault
from hil.plugin.outcomes import FigureRegressed, TooNoisy
from hil.plugin.own_failure import failure_verdict
from hil.release.entry import WORST_FIRST
from hil.runner.case import lab_fault

OUTCOME = pytest.StashKey[Verdict | None]()  # None until the test's body has run, or its setup has failed
LAB_FAULT = pytest.StashKey[LabFault | None]()


def note(item: pytest.Item, report: pytest.TestReport, error: BaseException | None) -> Verdict | None:
    """A test may be reported many times, as once for each of its subtests, and a later pass undoes nothing."""
    if report.when == "setup":
        item.stash[OUTCOME] = item.stash[LAB_FAULT] = None
    if isinstance(error, LabFault):
        item.stash[LAB_FAULT] = error
    verdicts = filter(None, (item.stash.get(OUTCOME, None), _verdict(report, error)))
    item.stash[OUTCOME] = min(verdicts, key=lambda verdict: WORST_FIRST.index(verdict.outcome), default=None)
    return item.stash[OUTCOME]


def _verdict(report: pytest.TestReport, error: BaseException | None) -> Verdict | None:
    if isinstance(error, LabFault):
        return lab_fault((str(error),))
    if report.passed or isinstance(error, FigureRegressed):
        return Verdict("pass", "the test's own assertions hold") if report.when == "call" else None
    if isinstance(error, TooNoisy) or (report.skipped and not hasattr(report, "wasxfail")):
        return Verdict("inconclusive", f"skipped: {error}")
    return failure_verdict(report)
