"""Derives a Python test's verdict from pytest's reports about it. The worst report decides."""

import os
from collections.abc import Iterator

import pytest

from hil.checks import Verdict
from hil.errors import LabFault, UsageError
from hil.plugin.masking import CRASH
from hil.plugin.outcomes import CheckFailed, FigureRegressed, TooNoisy
from hil.release.entry import WORST_FIRST
from hil.runner.judge import bad_input, lab_fault

OUTCOME = pytest.StashKey[Verdict | None]()  # None until the test's body has run, or its setup has failed
LAB_FAULT = pytest.StashKey[LabFault | None]()
_SUMMARY_LINES = 3  # numpy starts its messages with an empty line, and gives the figures after a heading
_LONGEST_SUMMARY = 300
_MOST_LINES = 200  # applies to the traceback, and to each captured stream
_LONGEST_LINE = 500


def update_outcome(item: pytest.Item, report: pytest.TestReport, error: BaseException | None) -> Verdict | None:
    """Fold one report into the test's verdict, and return the verdict so far.

    A test may have many reports, such as one for each subtest, and a later pass does not undo a failure.
    """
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
    details = list(_last_lines(report.longreprtext))
    for title, text in report.sections:
        details += ["", f"{title}:", *_last_lines(text)]
    causes = bad_input(UsageError(_summary(report, error))).causes if isinstance(error, UsageError) else ()
    return Verdict("fail", _summary(report, error), causes, tuple(details))


def _summary(report: pytest.TestReport, error: BaseException | None) -> str:
    message, path, line_number = getattr(report, CRASH, (report.longreprtext, "", 0))
    message = str(error) if isinstance(error, CheckFailed) else message
    lines = [line.strip() for line in message.splitlines() if line.strip()] or ["it failed"]
    summary = f"{lines[0]} {'; '.join(lines[1:_SUMMARY_LINES])}" if lines[0].endswith(":") else lines[0]
    return summary[:_LONGEST_SUMMARY].strip() + (f" ({os.path.basename(path)}:{line_number})" if path else "")


def _last_lines(text: str) -> Iterator[str]:
    lines = text.strip("\n").splitlines()
    if len(lines) > _MOST_LINES:
        yield f"[{len(lines) - _MOST_LINES} earlier lines are left out]"
    yield from (line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}…" for line in lines[-_MOST_LINES:])
