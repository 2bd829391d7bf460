"""One boot serves every test in this folder, so run them in one process."""

from pathlib import Path

import pytest

from fixtures.virtual_board import VirtualBoard


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.slow)
            item.add_marker(pytest.mark.timeout(900))  # the first one builds and boots


@pytest.fixture(scope="package")
def _booted(tmp_path_factory):
    with VirtualBoard(tmp_path_factory.mktemp("virtual-board")) as board:
        yield board


@pytest.fixture
def virtual_board(_booted):
    _booted.wait_until_up()
    return _booted
