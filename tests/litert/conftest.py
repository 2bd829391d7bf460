from dataclasses import replace

import pytest

from fixtures.litert import NXP_RELEASE, litert_library
from tests.runtime.conftest import runners  # noqa: F401


class OnLiteRt:
    """Runs jobs under the litert engine, on a bare Python 3.9 as on a board."""

    def __init__(self, runner, library):
        self._runner, self.library = runner, library

    def run(self, job):
        return self._runner.run(replace(job, engine="litert", library=self.library))

    def ok(self, job):
        return self._runner.ok(replace(job, engine="litert", library=self.library))


@pytest.fixture
def tflite(runners):  # noqa: F811
    return runners("ai-edge-litert")


@pytest.fixture
def current(runners):  # noqa: F811
    import ai_edge_litert

    return OnLiteRt(runners("2.17.1"), f"{ai_edge_litert.__path__[0]}/libLiteRt.so")


@pytest.fixture
def nxp(runners):  # noqa: F811
    return OnLiteRt(runners("2.17.1"), str(litert_library(NXP_RELEASE)))


@pytest.fixture(params=["current", "nxp"])
def litert(request):
    return request.getfixturevalue(request.param)
