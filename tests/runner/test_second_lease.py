"""Parity takes the board again for its nodes, unless it has their result from an earlier run."""

from contextlib import closing

import pytest

from fixtures.models import model_path
from hil.checks.registry import BASE_JOB_CHECKS
from hil.lab.inventory import load_inventory
from hil.lab.lab import Lab
from hil.runner.attempts import RetryOutcome, attempt
from hil.runner.case import CaseRun
from hil.suite.loader import load_suite
from tests.diagnosis.models import changed
from tests.support.project import simulated


def with_other_weights(model):
    graph = model.subgraphs[0]
    buffer = model.buffers[graph.tensors[graph.operators[5].inputs[1]].buffer]
    buffer.data = buffer.data[::-1].copy()


@pytest.fixture
def run(project, tmp_path, monkeypatch):
    """Gives parity's result and the board of each lease. Each board has its own file, and only b's is wrong."""
    monkeypatch.setenv("HIL_CACHE_DIR", str(tmp_path / "cache"))
    (project.folder / "a.tflite").write_bytes(model_path("classifier_int8").read_bytes())
    (project.folder / "b.tflite").write_bytes(changed("classifier_int8", with_other_weights))
    own = {name: {"vars": {"file": name}, "workdir": tmp_path / name} for name in "ab"}
    inventory = load_inventory(project.boards(**{name: simulated("imx8mp", "vx", **own[name]) for name in own}))
    keys = {"model": "{board.file}.tflite", "delegates": ["vx"]}
    (target,) = load_suite(
        project.suite(c={"model": model_path("classifier_int8"), "targets": {"imx8mp": keys}})
    ).targets

    def run(names, a_answers=99):
        boards, leases = [inventory.board(name) for name in names], []

        def on_a_board(offered, purpose, work):
            able = [board for board in offered if board.name != "a" or leases.count("a") < a_answers]
            if not able:
                return RetryOutcome(None, None, ("a is lost",))
            leases.append(able[0].name)
            return attempt(lab, able[:1], purpose, work)

        with closing(Lab(inventory)) as lab:
            case = CaseRun(target, on_a_board)
            case.prepare(BASE_JOB_CHECKS, boards[0])
            *others, parity = (
                case.result(target.subject("test_models.yaml", check), boards) for check in BASE_JOB_CHECKS
            )
        assert [each.verdict.outcome for each in others] == ["pass", "pass"]
        return parity, leases

    return run


def test_a_cold_case_takes_the_same_board_twice_and_a_warm_one_once(run):
    (cold, cold_leases), (warm, warm_leases) = run("ab"), run("ab")
    assert (cold_leases, warm_leases) == (["a", "a"], ["a"])
    assert (cold.verdict.outcome, cold.verdict.figures["nodes_compared"]) == ("pass", 9)
    assert warm.verdict.figures == cold.verdict.figures


def test_losing_the_only_board_between_the_leases_is_a_lab_fault_that_is_not_remembered(run):
    lost, _ = run("a", a_answers=1)
    assert (lost.verdict.outcome, lost.lab_faults) == ("lab-fault", ("a is lost",))
    again, leases = run("a")
    assert (again.verdict.outcome, leases) == ("pass", ["a", "a"])


@pytest.mark.parametrize(("a_answers", "wanted"), [(1, ["a", "b"]), (0, ["b", "b"])])
def test_the_nodes_are_those_of_the_file_of_the_board_that_answers(run, a_answers, wanted):
    result, leases = run("ab", a_answers)
    assert (leases, result.board.name, result.job.model.name) == (wanted, "b", "b.tflite")
    assert (result.verdict.causes[0].code, result.verdict.figures["first_wrong_node"]) == ("wrong-node", 5)
