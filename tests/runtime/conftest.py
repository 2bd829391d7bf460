from functools import cache
from pathlib import Path

import pytest

from fixtures import standins, tools
from tests.runtime.jobs import C_LIBRARIES, WHEELS, Runner


@pytest.fixture(scope="session")
def runners(tmp_path_factory):
    started = {}

    def runner(name):
        if name not in started:
            started[name] = Runner(name, tmp_path_factory.mktemp("graphs"))
        return started[name]

    yield runner
    for each in started.values():
        each.close()


@pytest.fixture(params=C_LIBRARIES + WHEELS)
def any_tflite(request, runners):
    return runners(request.param)


@pytest.fixture(params=["2.17.1", "ai-edge-litert"])
def each_engine(request, runners):
    return runners(request.param)


@pytest.fixture(params=C_LIBRARIES)
def c_library(request, runners):
    return runners(request.param)


@pytest.fixture(params=WHEELS)
def wheel(request, runners):
    return runners(request.param)


@pytest.fixture
def newest(runners):
    return runners("2.17.1")


@pytest.fixture(params=[*C_LIBRARIES, "wheel"])
def library_path(request):
    """For the public API, in this process."""
    return request.param if request.param == "wheel" else tools.c_library(request.param)


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    @cache
    def build(name, *flags):
        library = tmp_path_factory.mktemp("c") / f"lib{name}.so"
        source = Path(__file__).parent / "c" / f"{name}.c"
        command = ("gcc", "-std=gnu11", "-shared", "-fPIC", f"-I{standins.FOLDER}", *flags, source, "-o", library)
        tools.run(*command, "-ldl", install="gcc")
        return str(library)

    return build
