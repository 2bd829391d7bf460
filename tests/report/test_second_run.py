"""A latency that looks like a regression is measured again, in a suite and in a Python test."""

from fixtures.models import model_path
from tests.support.project import on_neutron, simulated

LATENCY = {"latency": {"runs": 10, "duration_s": 0}}
OWN_TEST = f"""
import pytest

@pytest.mark.imx95
def test_own(board):
    board.check({str(model_path("classifier_int8"))!r}, ["xnnpack"], {LATENCY})
"""
# Noise cannot be ordered, so each latency job is given the next of these medians.
SCRIPTED = """
import os
from hil.checks import latency
from hil.checks.verdict import Verdict

medians = map(float, os.environ["MEDIANS"].split())
latency.CHECK.judge = lambda *_: Verdict("pass", "scripted", figures={"median_ms": next(medians)})
"""


def test_one_slow_run_passes_and_two_fail(project):
    project.boards(evk=simulated("imx95", "neutron"))
    project.suite(net=on_neutron(expect=LATENCY))
    project.write("test_own.py", OWN_TEST)
    project.write("conftest.py", SCRIPTED)
    assert project.pytest(env={"MEDIANS": "10 10"}).status == 0
    assert project.hil("approve").returncode == 0
    for medians, outcome in (("12 10 12 10", "passed"), ("12 12 12 12", "failed")):
        run = project.pytest(env={"MEDIANS": medians})
        assert run.outcomes["net-imx95-latency"] == run.outcomes["test_own"] == outcome, run
    assert "10 ms -> 12 ms" in run.messages["test_own"]
