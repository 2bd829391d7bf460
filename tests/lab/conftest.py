import pytest

from fixtures.tools import cache_dir
from tests.support.sshd import Sshd


@pytest.fixture(autouse=True)
def _own_lab(tmp_path, monkeypatch):
    """No lease, quarantine, key or SSH setting of another test, or of the user."""
    monkeypatch.setenv("HIL_DEV_CACHE", str(cache_dir()))
    monkeypatch.setenv("HIL_STATE_DIR", str(tmp_path / "state"))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    (tmp_path / "home/.ssh").mkdir(parents=True)


@pytest.fixture
def sshd(tmp_path):
    with Sshd(tmp_path / "sshd") as server:
        yield server
