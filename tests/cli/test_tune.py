import pytest

from fixtures.models import model_path
from hil.lab.inventory.delegate_use import DelegateUse
from hil.protocol.job import DelegateSpec
from hil.tune import report
from hil.tune.candidates import TuningCandidate, knobs, thread_counts
from hil.tune.trial import TuningTrial
from tests.diagnosis.conftest import hil  # noqa: F401
from tests.support.project import simulated

QUICKLY = ("--threads=1", "--rounds=6", "--json")


@pytest.fixture
def tune(hil, project, monkeypatch):  # noqa: F811
    monkeypatch.chdir(project.folder)
    return lambda *arguments: hil("tune", *arguments, *QUICKLY)


def test_the_rollback_model_gets_neutron_with_a_fenced_xnnpack(project, tune):
    project.boards(evk=simulated("imx95", "neutron"))
    target = {"model": model_path("rollback_neutron"), "delegates": ["neutron", "xnnpack"]}
    project.suite(rollback={"model": model_path("rollback_source"), "targets": {"imx95": target}})
    done = tune("rollback-imx95")
    assert done.status == 0, done.text
    data = done.data
    assert data["best"]["delegates"] == ["neutron", {"name": "xnnpack", "exclude_nodes": [2]}]
    assert (data["best"]["threads"], data["simulated"]) == (1, True)
    assert [each["result"] for each in data["trials"] if each["delegates"] == target["delegates"]] == ["failed"]
    # This board's library has no GPU delegate, which one trial is enough to show.
    assert [each["delegates"] for each in data["trials"] if "gpu" in each["delegates"]] == [["gpu", "xnnpack"]]


@pytest.mark.parametrize("wrongly", ["zeros", "after=10,wrong"])
def test_a_slow_delegate_is_dropped_and_a_wrong_one_is_never_ranked(project, tune, wrongly):
    board = simulated("host", "vx")
    plugin = board["delegates"]["vx"]
    board["delegates"] = {
        name: plugin | {"options": {"fault": fault}} for name, fault in (("slow", "sleep=5"), ("bad", wrongly))
    }
    on_the_board = (model_path("healthy_source"), "--boards", project.boards(evk=board))
    data = tune(*on_the_board, "--delegate=slow", "--delegate=bad").data
    results = {str(each["delegates"]): each["result"] for each in data["trials"]}
    assert (results["['slow']"], results["['bad']"], data["best"]["delegates"]) == ("slow", "wrong", [])


def test_nothing_is_recommended_when_no_output_can_be_compared(project, tune):
    boards = project.boards(evk=simulated("imx95", "neutron"))
    target = {"delegates": ["neutron"]}
    project.suite(opaque={"model": model_path("classifier_neutron"), "targets": {"imx95": target}})
    done = tune("opaque-imx95", "--boards", boards)
    data = done.data
    assert (done.status, data["best"]) == (4, None)
    assert "--source" in data["note"]


def timed(threads, *rounds_ms):
    candidate = TuningCandidate((DelegateUse(name="xnnpack"),), threads)
    return TuningTrial(candidate, "right", rounds_ms=list(rounds_ms), contentions=[0.0])


def test_a_tie_is_said_and_keeps_the_case_as_it_is():
    trials = [timed(1, 10, 11, 12), timed(2, 9, 10, 11), timed(4, 13, 14, 15)]
    found = [(each["threads"], each["among_fastest"]) for each in report.as_json(trials)["trials"]]
    assert found == [(2, True), (1, True), (4, False)]
    text = "\n".join(report.lines(trials, trials[0].candidate, simulated=True))
    assert "The 2 marked = cannot be told apart" in text
    assert "already has this:\n  delegates: [xnnpack]  # timed on a SIMULATED board" in text


def test_a_clear_winner_replaces_the_case():
    trials = [timed(1, 10, 11, 12), timed(2, 5, 6, 7)]
    lines = report.lines(trials, trials[0].candidate, simulated=False)
    assert lines[-4:] == ["", "For the suite's target:", "  delegates: [xnnpack]", "  threads: 2"]


def test_threads_and_options_suit_the_board_and_the_model():
    assert (thread_counts(1), thread_counts(6)) == ([1], [1, 2, 4, 6])
    qnn = DelegateSpec("qnn", "qnn", options={"backend_type": "htp"})
    assert [list(knob[0]) for knob in knobs(qnn, "tflite", True)] == [["htp_performance_mode"], ["htp_precision"]]
    assert knobs(DelegateSpec("xnnpack", "xnnpack"), "tflite", False) == []
