import pytest

from fixtures.tools import cached, run
from hil.report.dashboard import ALLURE
from tests.report.browser import Browser


@pytest.fixture(scope="session")
def allure():
    def install(folder):
        run("npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix", folder, ALLURE, install="npm")

    return cached(f"npm-installed-{ALLURE}", install) / "node_modules" / ".bin" / "allure"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    started = Browser(tmp_path_factory.mktemp("chromium"))
    yield started
    started.close()
