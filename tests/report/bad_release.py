"""Takes a simulated lab from a good release to one with every kind of trouble that a page could misstate."""

import socket

from fixtures.models import model_path
from tests.report.project import hil, simulated_lab
from tests.support.project import Project, simulated
from tests.support.sshd import make_key

PYTHON_TEST = f"""\
import os

import numpy as np
import pytest


@pytest.mark.imx8mp
def test_scores(board):
    board.run({str(model_path("classifier_int8"))!r}, ["vx"])
    print("calibrated with table 7")
    np.testing.assert_allclose([1.0, float(os.environ["SCORE"])], [1.0, 2.0], rtol=0.01)
"""
TIMED = {"latency": {"max_median_ms": 5000, "runs": 20, "duration_s": 0}}


def case(fault="sleep=0", snapdragon=False, **keys):
    targets = {"imx8mp": {"delegates": ["vx"]}} | ({"snapdragon": {"delegates": ["qnn"]}} if snapdragon else {})
    return {"model": model_path("classifier_int8"), "env": {"STANDIN_FAULT": fault}, "targets": targets, **keys}


def cases(slower="sleep=2", crashes="sleep=0", undelegated="sleep=0", inexact="sleep=0"):
    return {
        "steady": case(snapdragon=True),
        "slower": case(slower, snapdragon=True),
        "crashes": case(crashes, expect=TIMED),
        "undelegated": case(undelegated),
        "inexact": case(inexact),
    }


def bad_release(folder):
    project = Project(folder)
    boards = simulated_lab(project)
    project.write("test_scores.py", PYTHON_TEST)
    project.suite(**cases())
    first = project.pytest("--hil-label", "good", env={"SCORE": "2"})
    assert first.status == 0, first
    assert hil(folder, "approve").status == 0
    with socket.socket() as deaf:  # holds a port on which nothing listens
        deaf.bind(("127.0.0.1", 0))
        ssh = {"host": "127.0.0.1", "port": deaf.getsockname()[1], "key": make_key(project.folder / "key")}
        project.boards(**boards | {"snapdragon-sim": simulated("snapdragon", "qnn", ssh=ssh)})
        project.suite(**cases("sleep=200", "segfault", "nothing", "wrong=100"))
        return project.pytest("--hil-label", "bad", "--hil-against", "good", env={"SCORE": "2.5"})
