"""An approved figure is held to its baseline until another approval says otherwise."""

import json

import pytest

from hil.checks import Snapshot
from hil.checks.registry import check_named
from hil.plugin.measured_figures import MeasuredFigures
from hil.runner.snapshots import compared

FPS, MEMORY = ("fps", 30, "Hz", "higher"), ("memory", 2, "MB", "lower")
OWN_TEST = """
import json, os, pytest

@pytest.mark.host
def test_app(board):
    for figure in json.loads(os.environ["FIGURES"]):
        board.measure(*figure)
    if "SKIP" in os.environ:
        pytest.skip("no camera")
"""


def measured(*figures):
    own = MeasuredFigures()
    for figure in figures:
        own.add(*figure, 0.1)
    verdict = own.verdict()
    return Snapshot(verdict.figures, basis=verdict.basis, declared=verdict.declared)


@pytest.mark.parametrize(
    ("later", "text"),
    [
        (
            [("fps", 1, "Hz", "higher"), ("memory", 2048, "kB", "lower")],
            "fps 30 Hz -> 1 Hz, memory 2 MB -> 2048 kB in another unit",
        ),
        ([FPS], "memory 2 MB is no longer measured"),
        ([FPS, ("memory", 9, "MB", None)], "memory 2 MB is no longer compared, since `better` is None"),
        ([], "fps 30 Hz is no longer measured, memory 2 MB is no longer measured"),
    ],
)
def test_each_figure_is_accounted_for(later, text):
    change = compared(check_named("measure"), measured(FPS, MEMORY), measured(*later))
    assert (change.trend, change.text) == ("regressed", text)


def test_a_figure_may_be_added_and_one_that_was_only_recorded_may_go():
    assert compared(check_named("measure"), measured(FPS, ("n", 1, "", None)), measured(FPS, MEMORY)).trend == "same"


def test_a_checks_own_figure_must_not_vanish_either():
    before, after = Snapshot({"top1": 0.9, "top5": 1, "samples": 100}), Snapshot({"top1": 0.9, "samples": 100})
    change = compared(check_named("accuracy"), before, after)
    assert (change.trend, change.text) == ("regressed", "top-5 1 is no longer measured")


def test_a_test_that_stops_measuring_fails_until_that_is_approved(project):
    def run(*figures, **env):
        return project.pytest(env={"FIGURES": json.dumps(figures), **env})

    project.write("test_app.py", OWN_TEST)
    assert run(FPS, MEMORY).status == project.hil("approve").returncode == 0
    assert run(FPS, SKIP="1").outcomes == {"test_app": "skipped"}
    assert "No file changed" in project.hil("approve").stdout, "half of the figures must not become the baseline"
    assert "memory 2 MB is no longer measured" in run().messages["test_app"]
    assert project.hil("approve").returncode == 0
    assert run().status == 0
    assert "gone" not in project.hil("gate").stdout
