"""A Python test's own failure, as pytest reported it."""

import os
import re
from collections.abc import Iterator

import pytest

from hil.checks.verdict import Verdict

_SUMMARY_LINES = 3  # numpy starts its messages with an empty line, and gives the figures after a heading
_LONGEST_SUMMARY = 300
_MOST_LINES = 200  # of the traceback, and of each stream that was captured
_LONGEST_LINE = 500


def failure_verdict(report: pytest.TestReport) -> Verdict:
    """The summary has the message and the line. The details have the traceback and what the test printed."""
    details = list(_last_lines(report.longreprtext))
    for title, text in report.sections:
        details += ["", f"{title}:", *_last_lines(text)]
    return Verdict("fail", _summary(report), details=tuple(details))


def _summary(report: pytest.TestReport) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    # A report that had a secret masked is only text.
    message = crash.message if crash else "\n".join(re.findall(r"^E +(.*)", report.longreprtext, re.MULTILINE))
    lines = [line.strip() for line in (message or report.longreprtext).splitlines() if line.strip()] or ["it failed"]
    said = f"{lines[0]} {'; '.join(lines[1:_SUMMARY_LINES])}" if lines[0].endswith(":") else lines[0]
    said = said.removeprefix("hil.plugin.outcomes.CheckFailed: ")[:_LONGEST_SUMMARY].strip()
    return f"{said} ({os.path.basename(crash.path)}:{crash.lineno})" if crash else said


def _last_lines(text: str) -> Iterator[str]:
    lines = text.strip("\n").splitlines()
    if len(lines) > _MOST_LINES:
        yield f"[{len(lines) - _MOST_LINES} earlier lines are left out]"
    yield from (line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}…" for line in lines[-_MOST_LINES:])
