import pytest

from tests.lab.helpers import open_lab


@pytest.fixture(scope="module")
def resident(tmp_path_factory):
    """One agent for a whole module, which shows that no job harms the next."""
    with open_lab(tmp_path_factory.mktemp("resident"), a={}) as (lab, board):
        yield lab, board


@pytest.fixture
def session(resident):
    lab, board = resident
    with lab.lease([board], "a test") as session:
        yield session
