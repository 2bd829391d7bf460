"""A pytest plugin that writes down how long it was from the start of the first item to the end of the last."""

from pathlib import Path

import pytest

FILE = "busy_seconds"
_moments: list[float] = []


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    _moments.extend((report.start, report.stop))


def pytest_sessionfinish(session: pytest.Session) -> None:
    if _moments and not hasattr(session.config, "workerinput"):
        Path(FILE).write_text(str(max(_moments) - min(_moments)))
