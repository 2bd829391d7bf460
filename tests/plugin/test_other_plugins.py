"""Plugins that run a test again, or cut it short."""

from tests.support.project import on_neutron, simulated

# As pytest-rerunfailures does. The board's library appears only after the first try.
RERUN = """
import os
from _pytest.runner import runtestprotocol

def pytest_runtest_protocol(item, nextitem):
    if os.path.exists("late.so"):
        return None
    assert any(report.failed for report in runtestprotocol(item, log=False, nextitem=nextitem))
    os.rename("hidden.so", "late.so")
"""


def test_a_test_that_is_run_again_gets_a_job_of_its_own(project):
    board = simulated("imx95", "neutron")
    (project.folder / "hidden.so").symlink_to(board["library"])
    project.boards(evk={**board, "library": project.folder / "late.so"})
    project.write("conftest.py", RERUN)
    project.suite(net=on_neutron())
    run = project.pytest()
    assert (run.status, list(run.outcomes.values())) == (0, ["passed"] * 3), run


def test_a_timeout_of_pytests_own_is_one_line(project):
    project.boards(evk=simulated("imx95", "neutron"))
    project.suite(net=on_neutron("hang"))
    run = project.pytest("--timeout", "2", "-m", "parity")
    assert run.outcomes == {"net-imx95-parity": "failed"}, run
    assert "Timeout" in run.messages["net-imx95-parity"]
    assert len(run.messages["net-imx95-parity"].splitlines()) == 1
