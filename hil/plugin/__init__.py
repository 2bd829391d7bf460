"""The pytest plugin. It loads in every pytest run, so all but the options waits until a suite or a board is met."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pytest

from hil.check_sources import check_sources
from hil.plugin.detection import NEED_FIXTURE, has_host_tests, has_inventory, uses_hil
from hil.plugin.options import pytest_addoption as pytest_addoption
from hil.plugin.run_tracker import tracker_of
from hil.suite_files import has_suite_name, looks_like_suite

if TYPE_CHECKING:
    from hil.plugin.harness import Harness
    from hil.plugin.leased_board import LeasedBoard

_HARNESS = "hil-harness"
_PATH_OPTIONS = ("--hil-boards", "--hil-reports", "--hil-baselines")
_SOCS = ("host", "imx95", "imx943", "imx952", "imx937", "imx8mp", "snapdragon", "snapdragon_v66", "qrb2210")


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    """pytest picks its root and ini file before it knows these options, and takes their values for test paths.

    With `--hil-boards /etc/lab.yaml` it would miss the project's settings, so start again with `--hil-boards=...`.
    """
    given, folder = config.invocation_params.args, config.invocation_params.dir
    joined: list[str] = []
    for argument in map(str, given):
        if joined and joined[-1] in _PATH_OPTIONS and (folder / argument).exists():
            joined[-1] += f"={argument}"
        else:
            joined.append(argument)
    if len(joined) == len(given) or config.rootpath == folder or hasattr(config, "workerinput"):
        return None
    return pytest.main(joined, config.invocation_params.plugins)


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    if "PYTEST_XDIST_WORKER" not in os.environ:  # which is all that tells a worker so early
        tracker_of(early_config).begin()
    if has_inventory(early_config):
        tracker_of(early_config).reads.watch()


def pytest_configure(config: pytest.Config) -> None:
    tracker_of(config).begin()
    for soc in _SOCS:
        config.addinivalue_line("markers", f"{soc}: hil: runs on a board with this SoC")
    for check in check_sources():
        config.addinivalue_line("markers", f"{check.name}: hil: this check of a suite's case")
    distributing = config.getoption("dist", "no") != "no" and not hasattr(config, "workerinput")
    # The controller collects nothing, so it has to look for itself.
    if distributing and uses_hil(config):
        _harness(config).distribute()


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_auto_num_workers(config: pytest.Config) -> int | None:
    if not uses_hil(config):
        return None
    from hil.plugin.selection import Selection

    return Selection.of(config).workers_wanted()


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix == ".py" and has_host_tests(file_path):  # they need no inventory
        tracker_of(parent.config).reads.watch()
    if file_path.suffix not in (".yaml", ".yml"):
        return None
    if has_suite_name(file_path):
        wanted = looks_like_suite(file_path) or has_inventory(parent.config)
    else:
        wanted = parent.session.isinitpath(file_path) and looks_like_suite(file_path)
    return _harness(parent.config).suite_file(file_path, parent) if wanted else None


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if NEED_FIXTURE in metafunc.fixturenames:
        _harness(metafunc.config).parametrize(metafunc)


def pytest_itemcollected(item: pytest.Item) -> None:
    """pytest generates no tests from a unittest.TestCase."""
    if NEED_FIXTURE in getattr(item, "fixturenames", ()):
        _harness(item.config)


@pytest.fixture(name=NEED_FIXTURE)
def _need(request: pytest.FixtureRequest) -> Any:
    """Shows that a test's `board` is this plugin's, and not a fixture of the project with the same name."""
    return getattr(request, "param", None)


@pytest.fixture
def board(request: pytest.FixtureRequest, _hil_board_need: Any) -> Iterator["LeasedBoard"]:
    """A board with the SoC that the test is marked with, leased for the whole test."""
    yield from _harness(request.config).leased_board(request.node)


def _harness(config: pytest.Config) -> "Harness":
    if not config.pluginmanager.has_plugin(_HARNESS):
        from hil.plugin.harness import Harness

        config.pluginmanager.register(Harness(config), _HARNESS)
    return cast("Harness", config.pluginmanager.get_plugin(_HARNESS))
