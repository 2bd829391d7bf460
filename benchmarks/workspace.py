"""A throwaway project with its own caches, and an OpenSSH server on loopback to be its boards."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

from fixtures import standins
from fixtures.tools import c_library
from hil.lab.session import Session
from hil.protocol.job import Job
from hil.runner.adhoc import choose_board, hold, prepare
from tests.support.sshd import Sshd

ROOT = Path(__file__).parent.parent
_DEADLINE_S = 900


def public_model(name: str) -> Path:
    if not (folder := os.environ.get("HIL_PUBLIC_MODELS")):
        raise SystemExit("Set HIL_PUBLIC_MODELS to the folder of public models to run this benchmark.")
    return Path(folder, f"{name}.tflite").absolute()


def case(model: Path, delegate: str = "xnnpack", **keys: Any) -> dict[str, Any]:
    return {"model": str(model), **keys, "targets": {"host": {"delegates": [delegate]}}}


def xnnpack_job(session: Session, model: Path) -> Job:
    return prepare(session.board, model=model, delegates=["xnnpack"]).base_job


@dataclass(frozen=True)
class Workspace:
    folder: Path
    server: Sshd

    def board(self, name: str = "board", **keys: Any) -> dict[str, Any]:
        """An SSH board with the C library. Its `vx` is a stand-in, which can be told to sleep."""
        delegates = {"vx": {"path": str(standins.build("vx"))}}
        return {"soc": "host", **self.server.board(name), "library": str(c_library()), "delegates": delegates, **keys}

    def inventory(self, boards: Mapping[str, Any]) -> Path:
        return self._write("boards.yaml", boards=boards)

    def suite(self, name: str, cases: list[dict[str, Any]]) -> Path:
        return self._write(f"test_{name}.yaml", cases={f"case{index}": each for index, each in enumerate(cases)})

    def bench(self, **keys: Any) -> AbstractContextManager[Session]:
        return hold(*choose_board(self.inventory({"board": self.board(**keys)}), "board"), "a benchmark")

    def command(self, *arguments: str | Path) -> list[str]:
        return [sys.executable, "-m", "pytest", "-q", *map(str, arguments)]

    def pytest(self, *arguments: str | Path) -> float:
        """The seconds that a whole run takes. It must pass."""
        began = time.perf_counter()
        done = subprocess.run(self.command(*arguments), cwd=self.folder, capture_output=True, timeout=_DEADLINE_S)
        if done.returncode:
            raise RuntimeError(f"pytest failed:\n{(done.stdout + done.stderr).decode()[-4000:]}")
        return time.perf_counter() - began

    def hil(self, *arguments: str | Path) -> float:
        return self.pytest("--hil-boards", "boards.yaml", *arguments)

    def _write(self, name: str, **content: Any) -> Path:
        (self.folder / name).write_text(json.dumps({"version": 1, **content}, indent=1))
        return self.folder / name


@contextmanager
def workspace() -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory(prefix="hil-benchmark-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        (folder / "pytest.ini").touch()
        private = {"HIL_CACHE_DIR": f"{name}/cache", "HIL_STATE_DIR": f"{name}/state", "PYTHONPATH": str(ROOT)}
        with patch.dict(os.environ, private), Sshd(folder / "sshd", options=["Subsystem sftp internal-sftp"]) as server:
            os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every run would mostly time the compiler
            yield Workspace(folder, server)
