"""docs/api.md lists every public name, and no other."""

import re
from importlib import import_module
from pathlib import Path
from unittest.mock import Mock

import pytest
import typer

import hil
from hil import plugin
from hil.check_sources import OWN_CHECKS
from hil.checks import Check
from hil.cli import _app
from hil.plugin.board_run import RunResult
from hil.plugin.leased_board import LeasedBoard

ROOT = Path(__file__).parents[1]
TABLE = (ROOT / "docs/api.md").read_text().partition("\n## ")[0]
LISTED = {
    where: set(re.findall(r"`(.+?)`", names))
    for where, names in re.findall(r"^\| \[?(.+?)(?:\]\(.*?\))? \| (`.*) \|$", TABLE, re.MULTILINE)
}


def members(thing):
    return {name for name in (*dir(thing), *getattr(thing, "__annotations__", ())) if not name.startswith("_")}


def pytest_options():
    parser = Mock()
    plugin.pytest_addoption(parser)
    return {call.args[0] for call in parser.getgroup().addoption.call_args_list}


def test_the_code_has_exactly_the_listed_names():
    modules = ("hil.runtime", "hil.runtime.compat", "hil.runtime.dmabuf", "hil.checks")
    assert {
        **{name: set(import_module(name).__all__) for name in modules},
        "a Check": members(Check),
        "the board fixture": members(LeasedBoard(Mock(), Mock(), Mock())),
        "a run": members(RunResult),
        "markers": {*plugin._SOCS, *OWN_CHECKS},
        "pytest options": pytest_options(),
        "commands": set(typer.main.get_command(_app([])).commands),
    } == LISTED


@pytest.mark.parametrize("module", [where for where in LISTED if where.startswith("hil.")])
def test_each_name_can_be_imported(module):
    assert [name for name in LISTED[module] if not hasattr(import_module(module), name)] == []


def test_the_changelog_starts_with_this_version():
    assert re.search(r"^## (\d.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1] == hil.__version__
