"""pytest over SSH, to a board with dropbear, no SFTP and no numpy, with parity against this machine."""

from fixtures import standins
from tests.support.own_application import OUTCOMES, run_own_application
from tests.support.project import Project, on_host
from tests.support.virtual_board import inventory_entry, results


def test_the_board_has_only_what_a_small_bsp_has(virtual_board):
    probe = "python3 -c 'import numpy' 2>&1 | tail -n 1; find / -xdev -name 'sftp*' -o -name scp"
    assert virtual_board.shell(probe) == "ModuleNotFoundError: No module named 'numpy'\n"


def test_a_public_model_has_parity_with_the_host(virtual_board, public_models, tmp_path):
    project = Project(tmp_path)
    project.suite(mobilenet={**on_host(), "model": public_models / "mobilenet_v1_025_128_int8.tflite"})
    run = project.pytest(f"--hil-boards={virtual_board.inventory}", timeout=600)
    assert (run.status, list(run.outcomes.values())) == (0, ["passed"] * 3), run
    parity = results(project)["mobilenet-host-parity"]
    assert (parity.board.fingerprint.machine, parity.board.real) == ("aarch64", False)
    assert (parity.evidence.engine.kind, parity.evidence.engine.version) == ("c", "2.17.1")
    assert "simulated" in run.output.lower()


def test_an_unprivileged_user_gets_verdicts_and_is_told_what_needs_root(virtual_board, tmp_path):
    project = Project(tmp_path)
    project.boards(virtual=inventory_entry(virtual_board, "tester", privilege="none"))
    project.suite(own=on_host(expect={"latency": {"max_median_ms": 60000, "runs": 20, "governor": "performance"}}))
    run = project.pytest(timeout=600)
    assert (run.status, list(run.outcomes.values())) == (0, ["passed"] * 4), run
    latency = results(project)["own-host-latency"].evidence
    assert latency.kernel_log is None
    assert "governor" in latency.state.not_set[0]
    assert virtual_board.shell("ls -d .cache/tflite-hil", user="tester")


def test_a_teams_own_application_runs_and_reports(virtual_board, tmp_path):
    project = Project(tmp_path)
    npu = {"path": {"push": standins.build("vx", "aarch64")}}
    project.boards(virtual=inventory_entry(virtual_board, delegates={"npu": npu}))
    run = run_own_application(project, timeout=600)
    assert run.outcomes == OUTCOMES, run
