"""What the tests of the lab and the agent share."""

import json
import os
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from fixtures import standins
from fixtures.tools import c_library
from hil.lab.health.known_good import known_good_job
from hil.lab.inventory import load_inventory
from hil.lab.lookahead import LookaheadLab

ROOT = Path(__file__).parents[2]


def write_inventory(folder, name="lab.yaml", **boards):
    """Each board is a host with the C library and a stand-in NPU, and is local unless it says otherwise."""

    def complete(board_name, keys):
        route = {} if "ssh" in keys else {"local": True, "workdir": str(folder / board_name)}
        software = {"library": str(c_library()), "delegates": {"npu": {"path": str(standins.build("vx"))}}}
        return {"soc": "host", **route, **software, **keys}

    path = folder / name
    path.write_text(json.dumps({"version": 1, "boards": {name: complete(name, keys) for name, keys in boards.items()}}))
    return path


@contextmanager
def open_lab(folder, queue_timeout_s=60, **boards):
    inventory = load_inventory(write_inventory(folder, **boards))
    with closing(LookaheadLab(inventory, queue_timeout_s)) as lab:
        yield lab, *inventory.boards.values()


@contextmanager
def open_session(folder, **keys):
    with open_lab(folder, a=keys) as (lab, board), lab.lease([board], "a test") as session:
        yield session


def faulty_job(board, fault, **changes):
    return replace(known_good_job(board, (board.delegate("npu"),)), env={"STANDIN_FAULT": fault}, **changes)


def agent_pid(session):
    return int(session.shell("echo $PPID").stdout)


def children_of(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] not in "ZX"
    except OSError:
        return False


def eventually(condition, timeout_s=30):
    """Gives the condition's first true value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


def hil(*arguments, **options):
    command = [sys.executable, "-m", "hil.cli", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=100, **options)


_CONTROLLER = """
import sys
from pathlib import Path
from hil.lab.inventory import load_inventory
from hil.lab.lab import Lab
from tests.lab.helpers import *
lab = Lab(load_inventory(Path(sys.argv[1])))
with lab.lease(list(lab.inventory.boards.values()), "another run") as session:
    print(agent_pid(session), flush=True)
    exec(sys.argv[2])
"""


@contextmanager
def controller(inventory, code="sys.stdin.read()", **env):
    """Another process that takes a lease and runs `code`. Gives it, and the pid of its agent."""
    command = [sys.executable, "-c", _CONTROLLER, inventory, code]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=ROOT, stdin=pipe, stdout=pipe, env={**os.environ, **env}) as process:
        try:
            yield process, int(process.stdout.readline())
        finally:
            process.kill()
