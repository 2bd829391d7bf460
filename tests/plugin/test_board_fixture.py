import pytest

from fixtures.models import model_path
from hil.release.runs import load_runs
from tests.support.project import Project, simulated

TESTS = f"""
import numpy as np
import pytest

SOURCE, COMPILED = {str(model_path("classifier_int8"))!r}, {str(model_path("classifier_neutron"))!r}
ZEROS = {{"STANDIN_FAULT": "zeros"}}

@pytest.mark.imx95
def test_run(board):
    image = np.random.default_rng(0).integers(-128, 127, (1, 32, 32, 3), np.int8)
    npu = board.run(COMPILED, delegates=["neutron"], inputs=[image], threads=2)
    cpu = board.run(SOURCE, delegates=[], inputs=[image])
    assert npu.placement.delegates[0].node_indices == (0,)
    assert npu.outputs[0].shape == (1, 10)
    assert np.array_equal(npu.outputs[0], cpu.outputs[0])

@pytest.mark.imx95
def test_run_that_fails(board):
    assert board.run(COMPILED, delegates=[], check=False).unresolved_ops == ("NeutronGraph",)
    board.run(COMPILED, delegates=[])

@pytest.mark.imx95
def test_check(board):
    board.check(COMPILED, delegates=["neutron"], expect={{"delegation": {{"neutron": {{"nodes": 1}}}}}}, source=SOURCE)

@pytest.mark.imx95
def test_check_that_fails(board):
    board.check(COMPILED, delegates=["neutron"], source=SOURCE, env=ZEROS)

@pytest.mark.imx95
def test_typo(board):
    board.check(SOURCE, expect={{"paritty": {{}}}})

@pytest.mark.imx95
def test_expect_of_a_run(board):
    board.run(SOURCE, expect={{"cpu_ops": []}})

@pytest.mark.host
@pytest.mark.imx95
@pytest.mark.imx8mp
def test_shell(board, tmp_path):
    (tmp_path / "sent").write_text(board.name)
    board.put(tmp_path / "sent", str(tmp_path / "got"))
    assert board.shell(f"cat '{{tmp_path}}/got'; exit 3")[:2] == (3, board.name)
    assert board.shell(["echo", "a;  $b"]).stdout.strip() == "a;  $b"

@pytest.mark.host
def test_own_assertion(board):
    assert board.run(SOURCE).outputs[0].shape == (1, 11)

def test_unmarked(board):
    board.shell("true")
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("python"))
    project.boards(evk=simulated("imx95", "neutron"), host={"soc": "host", "local": True})
    project.write("test_python.py", TESTS)
    return project


@pytest.fixture(scope="module")
def run(lab):
    return lab.pytest("--hil-reports", "whole")


def test_outcomes(run):
    assert run.outcomes == {
        "test_run": "passed",
        "test_run_that_fails": "failed",
        "test_check": "passed",
        "test_check_that_fails": "failed",
        "test_typo": "failed",
        "test_expect_of_a_run": "failed",
        "test_shell[host]": "passed",
        "test_shell[imx95]": "passed",
        "test_own_assertion": "failed",
        "test_unmarked": "error",
    }, run
    assert "unresolved-custom-op" in run.messages["test_run_that_fails"]
    assert "output-zero" in run.messages["test_check_that_fails"]
    assert "Did you mean 'parity'?" in run.messages["test_typo"]
    assert "needs a marker" in run.messages["test_unmarked"]
    assert "imx8mp (1)" in run.output


def test_they_reach_the_run_record(lab, run):
    (record,) = load_runs([], lab.folder / "whole")
    recorded = {entry.result.subject.name: entry.result.verdict.outcome for entry in record.entries}
    assert recorded["test_run-imx95-test"] == "pass"
    assert recorded["test_check_that_fails-imx95-parity"] == "fail"
    assert recorded["test_own_assertion-host-test"] == "fail"
    assert recorded["test_shell-host-test"] == recorded["test_shell-imx95-test"] == "pass"


def test_a_marker_selects_only_its_own_socs_run(lab):
    assert lab.pytest("-m", "imx95", "-k", "shell").outcomes == {"test_shell[imx95]": "passed"}
    assert "test_shell[host]" in lab.pytest("-m", "not imx95", "--collect-only", "-q").output


def test_a_misspelt_marker_is_an_error(lab):
    run = lab.pytest("-m", "imx59")
    assert run.status == 4, run
    assert "no test is marked 'imx59'. Did you mean 'imx95'?" in run.output


def test_a_test_that_was_only_set_up_is_not_on_record_as_passed(lab):
    assert lab.pytest("--setup-only", "-k", "own_assertion", "--hil-reports", "set-up").status == 0
    assert not list(lab.folder.glob("set-up/*/results*"))
