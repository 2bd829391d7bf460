"""The options that hil adds to pytest."""

from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("hil", "TensorFlow Lite on boards")
    group.addoption("--hil-boards", type=Path, metavar="PATH", help="inventory file or folder (default: boards/)")
    group.addoption("--hil-board", action="append", default=[], metavar="NAME", help="use only the boards so named")
    group.addoption("--hil-tag", action="append", default=[], metavar="TAG", help="use only boards with all such tags")
    group.addoption("--hil-each-board", action="store_true", help="run each case on every board that matches it")
    group.addoption("--hil-strict", action="store_true", help="fail a check whose timing is too noisy to judge")
    group.addoption("--hil-lockstep", action="store_true", help="start no job before its own test has started")
    group.addoption(
        "--hil-queue-timeout",
        type=float,
        default=1800.0,
        metavar="SECONDS",
        help="how long a case waits for a free board (default: 1800)",
    )
    group.addoption("--hil-reports", type=Path, metavar="DIR", help="where runs are recorded (default: reports/)")
    group.addoption(
        "--hil-label", metavar="TEXT", help="what is under test, such as a BSP; keys baselines and the gate"
    )
    group.addoption("--hil-baselines", type=Path, metavar="DIR", help="approved results (default: baselines/)")
    group.addoption("--hil-against", metavar="LABEL", help="compare with this label's baseline (default: the run's)")
    group.addoption(
        "--hil-progress",
        type=float,
        default=60.0,
        metavar="SECONDS",
        help="time between lines of progress; 0 for none (default: 60)",
    )
