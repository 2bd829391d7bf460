"""Reporting's options and entry point. Nothing heavy is imported until hil is in use."""

from pathlib import Path
from typing import TYPE_CHECKING, cast

import pytest

if TYPE_CHECKING:
    from hil.plugin.report_session import Reporting

_NAME = "hil-reporting"


def add_options(group: pytest.OptionGroup) -> None:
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


def start(config: pytest.Config, inventory: Path | None) -> "Reporting":
    """Begin reporting for this session, once."""
    from hil.plugin.report_session import Reporting

    if not config.pluginmanager.has_plugin(_NAME):
        config.pluginmanager.register(Reporting(config, inventory), _NAME)
    return cast(Reporting, config.pluginmanager.get_plugin(_NAME))
