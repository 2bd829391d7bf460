import json
import os
import shutil
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from fixtures import benchmark_model, standins
from fixtures.benchmark_model.build import build
from fixtures.tools import c_library
from hil.lab.inventory import load_inventory
from hil.lab.lab import Lab


@pytest.fixture
def phone_inventory(tmp_path, monkeypatch):
    """Writes the inventory of a simulated phone. Keywords become keys of the board."""
    (tools := tmp_path / "bin").mkdir()
    shutil.copy(Path(__file__).with_name("adb"), tools)
    shutil.copy(Path(benchmark_model.__file__).with_name("getprop"), tools)
    (tools / "python3").symlink_to(Path(sys.executable).resolve())
    monkeypatch.setenv("PATH", f"{tools}:{os.environ['PATH']}")
    monkeypatch.setenv("ADB_TROUBLE", str(tmp_path / "trouble"))
    monkeypatch.setenv("HIL_STATE_DIR", str(tmp_path / "state"))

    def write(env=(), libraries=("gpu", "hexagon"), program=None, **keys):
        board = {
            "soc": "snapdragon",
            "simulated": True,
            "adb": {
                "serial": tmp_path.name,
                "benchmark_model": program or {"push": str(build())},
                "libraries": [{"push": str(standins.build(name))} for name in libraries],
            },
            "workdir": str(tmp_path / "the phone's é, tmp"),
            "env": {"TFLITE_LIBRARY_PATH": str(c_library()), **dict(env)},
            "delegates": {"qnn": {"path": {"push": str(standins.build("qnn"))}}},
            **keys,
        }
        (path := tmp_path / "boards.yaml").write_text(json.dumps({"version": 1, "boards": {"phone": board}}))
        return path

    return write


@pytest.fixture
def phone(phone_inventory):
    """Gives a leased session on that phone."""
    with ExitStack() as stack:

        def lease(**keys):
            inventory = load_inventory(phone_inventory(**keys))
            lab = stack.enter_context(closing(Lab(inventory, queue_timeout_s=60)))
            return stack.enter_context(lab.lease([inventory.boards["phone"]], "a test"))

        yield lease
