import os
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.project import Project

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _private_state(tmp_path_factory):
    """Keep leases, host keys and caches of the tests away from the user's own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HIL_STATE_DIR", str(tmp_path_factory.mktemp("state")))
        patch.setenv("HIL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("TFLITE_LIBRARY_PATH", raising=False)
        yield


@pytest.fixture(scope="session")
def public_models():
    folder = os.environ.get("HIL_PUBLIC_MODELS")
    if not folder:
        pytest.skip("set HIL_PUBLIC_MODELS to the folder of public models to run this test")
    return Path(folder)


@pytest.fixture
def project(tmp_path):
    with closing(Project(tmp_path / "project")) as made:
        yield made
