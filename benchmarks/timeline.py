"""A pytest plugin that writes down when the first item started, and when each worker finished each of its cases."""

import json
from collections import defaultdict
from pathlib import Path

import pytest

FILE = "timeline.json"
_starts: list[float] = []
_finished: dict[str, list[float]] = defaultdict(list)


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    _starts.append(report.start)
    # This check runs the job, and the case's others only read its evidence.
    if report.when == "call" and report.nodeid.endswith("-ops_resolved"):
        _finished[getattr(report, "worker_id", "")].append(report.stop)


def pytest_sessionfinish(session: pytest.Session) -> None:
    if _starts and not hasattr(session.config, "workerinput"):
        Path(FILE).write_text(json.dumps({"busy_s": max(_starts) - min(_starts), "finished": list(_finished.values())}))
