"""Faults that one plain run cannot show: a wrong graph cache, and a read of uninitialised memory."""

import re
from dataclasses import replace

import pytest

from fixtures.models import model_path
from hil.checks import Observation
from hil.checks.parity.heap import try_poisoned_heap, with_heap
from hil.checks.parity.measurement import ParityMeasurement
from hil.checks.registry import CHECKS
from hil.protocol.tasks import TapTask
from hil.runner.adhoc import choose_board, hold, prepare
from hil.runner.judge import judge
from tests.diagnosis.conftest import hil, inventory  # noqa: F401
from tests.parity.test_nodes import on_vx, two_heads, verdicts
from tests.support.product_cases import CACHED_VX
from tests.support.project import simulated

PARITY = CHECKS["parity"]


def codes(verdict):
    return [cause.code for cause in verdict.causes]


@pytest.fixture(autouse=True)
def fresh_board(monkeypatch, tmp_path):
    monkeypatch.setenv("HIL_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def heads(tmp_path):
    (file := tmp_path / "heads.tflite").write_bytes(two_heads())
    return file


@pytest.fixture
def bench(inventory):  # noqa: F811
    with hold(*choose_board(inventory(), "bench"), "tests") as session:
        yield session


def plain_run(bench, model="classifier_int8", delegates=("vx",), fault="", env=(), **settings):
    model = model_path(model) if isinstance(model, str) else model
    env = {"STANDIN_FAULT": fault, **dict(env)}
    case = prepare(bench.board, model=model, delegates=list(delegates), env=env, **settings)
    work = PARITY.prepare(case.settings.expect.parity, case)
    return Observation(case.base_job, bench.run(case.base_job), case.model, case.source, work)


def parity_of(bench, seen, change=lambda job: job):
    """The verdict, and the jobs that followed the plain run."""
    expectation, jobs = seen.prepared.case.settings.expect.parity, []
    measurement = ParityMeasurement(expectation, seen)
    measurement.follow_up(lambda job: jobs.append(job) or bench.run(change(job)))
    return judge(PARITY, expectation, replace(seen, measured=measurement)), jobs


def with_fault(job, fault):
    return replace(job, env={**job.env, "STANDIN_FAULT": fault})


def test_a_wrong_cache_fails_alike_on_a_fresh_board_and_on_later_runs(project, heads, tmp_path):
    project.boards(evk=simulated("imx8mp", "vx"))
    project.suite(
        swapped=on_vx("swapped-cache", heads, [CACHED_VX]),
        no_nodes=on_vx("stale-cache", delegates=[CACHED_VX], nodes=False),
        healthy=on_vx(model=model_path("classifier_twin_float"), delegates=[CACHED_VX]),
    )
    runs = []
    for _ in range(2):
        project.pytest("-m", "parity", env={"HIL_CACHE_DIR": str(tmp_path / "cache")})
        runs.append(found := verdicts(project))
        assert {name: codes(each) for name, each in found.items()} == {
            "swapped": ["cache-mismatch"],
            "no_nodes": ["cache-mismatch"],
            "healthy": [],
        }
        assert "graph cache: a start from it is right too" in found["healthy"].details
    assert runs[0]["swapped"].figures == runs[1]["swapped"].figures
    assert runs[0]["swapped"].figures["wrong_nodes"] == 0


def test_a_healthy_cache_costs_one_short_start_and_only_once(bench):
    settings = {"delegates": [CACHED_VX], "inputs": {"random": 6}, "expect": {"parity": {"nodes": False}}}
    for samples in ([2], []):
        verdict, jobs = parity_of(bench, plain_run(bench, **settings))
        assert (verdict.outcome, [len(job.samples) for job in jobs]) == ("pass", samples)
    assert parity_of(bench, plain_run(bench, **settings | {"delegates": ["vx"]}))[1] == []


def test_a_cache_is_not_blamed_for_a_wrong_node_and_does_not_hide_one(bench, heads):
    verdict, _ = parity_of(bench, plain_run(bench, delegates=[CACHED_VX], fault="wrong@1"))
    assert codes(verdict) == ["wrong-node", "output-mismatch"]
    verdict, _ = parity_of(bench, plain_run(bench, heads, [CACHED_VX], "swapped-cache,wrong=2@1"))
    assert (codes(verdict), verdict.figures["wrong_nodes"]) == (["cache-mismatch", "wrong-node"], 1)


def test_a_token_cache_is_tried_too(bench, tmp_path):
    qnn = {"name": "qnn", "options": {"cache_dir": str(tmp_path)}}
    assert codes(parity_of(bench, plain_run(bench, delegates=[qnn], fault="stale-cache"))[0]) == ["cache-mismatch"]


@pytest.mark.parametrize(("fault", "words"), [("segfault", "crashed in first-invoke"), ("nothing", "other nodes")])
def test_a_start_from_the_cache_must_also_run_and_take_its_nodes(bench, fault, words):
    seen = plain_run(bench, delegates=[CACHED_VX])
    verdict, _ = parity_of(bench, seen, lambda job: with_fault(job, fault) if job.delegates[0].options else job)
    assert codes(verdict)[0] == "cache-mismatch"
    assert words in verdict.causes[0].evidence[0]


def test_later_starts_that_are_wrong_without_the_cache_too_are_drift(bench):
    seen = plain_run(bench, delegates=[CACHED_VX], expect={"parity": {"nodes": False}})
    assert codes(parity_of(bench, seen, lambda job: with_fault(job, "wrong"))[0]) == ["output-drift"]


def test_bisect_names_the_cache_and_goes_on_without_it(hil, inventory, heads, tmp_path, monkeypatch):  # noqa: F811
    boards = inventory("swapped-cache,wrong=2@1")
    (tmp_path / "test_models.yaml").write_text(
        f"version: 1\ncases:\n  heads:\n    model: {heads}\n    targets:\n      host:\n        delegates:\n"
        "          - {name: vx, options: {allowed_cache_mode: true, cache_file_path: " + f"{tmp_path}/a.nb}}}}\n"
    )
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        said = hil("bisect", "heads", "--boards", boards, "--board", "bench", "--json")
        assert (said.status, said.codes[0]) == (1, "cache-mismatch")
        assert [(each["kind"], each["nodes"]) for each in said.data["findings"]] == [("cache", []), ("node", [1])]
        line = "delegates: [{name: vx, options: {allowed_cache_mode: false}, exclude_nodes: [1]}]"
        assert said.data["delegates"] == line


def test_a_node_that_is_right_by_luck_is_named_with_its_cause(bench):
    verdict, _ = parity_of(bench, plain_run(bench, fault="uninitialised@7"))
    assert (codes(verdict), verdict.figures["first_wrong_node"]) == (["wrong-node", "uninitialised-memory"], 7)
    assert verdict.figures["error_over_limit"] <= 1
    assert "ignore" not in verdict.causes[0].remedy


def test_the_cause_fails_parity_even_when_no_node_is_wrong_alone(bench):
    def only_in_the_first_copy(job):
        taps.extend([job] * isinstance(job.task, TapTask))
        return with_fault(job, "") if isinstance(job.task, TapTask) and job.model != taps[0].model else job

    taps = []
    verdict, _ = parity_of(bench, plain_run(bench, fault="uninitialised@7"), only_in_the_first_copy)
    assert (verdict.outcome, codes(verdict), verdict.figures["wrong_nodes"]) == ("fail", ["uninitialised-memory"], 0)


def test_an_ignored_node_may_read_uninitialised_memory(bench):
    seen = plain_run(bench, fault="uninitialised@7", expect={"parity": {"nodes": {"ignore": [7]}}})
    assert parity_of(bench, seen)[0].outcome == "pass"


def test_bisect_keeps_the_delegate_off_a_node_that_is_right_by_luck(hil, inventory):  # noqa: F811
    boards = inventory("uninitialised@7")
    said = hil("bisect", model_path("classifier_int8"), "--delegate", "vx", "--boards", boards, "--json")
    assert (said.codes, said.data["exclude_nodes"]) == (["wrong-node", "uninitialised-memory"], {"vx": [7]})


def test_stability_names_uninitialised_memory_and_respects_a_heap_that_the_case_sets(project):
    def case(fault, **env):
        target = {"delegates": ["vx"], "env": {"STANDIN_FAULT": fault, **env}}
        expect = {"stability": {"runs": 25, "reloads": 0, "cpu_load": False}}
        return {"model": model_path("classifier_int8"), "targets": {"imx8mp": target}, "expect": expect}

    project.boards(evk=simulated("imx8mp", "vx"))
    project.suite(lucky=case("uninitialised"), zeroed=case("uninitialised", MALLOC_PERTURB_="255"), healthy=case(""))
    finished = project.pytest("-m", "stability or parity")
    failed = {name for name, outcome in finished.outcomes.items() if outcome != "passed"}
    assert failed == {"lucky-imx8mp-stability", "lucky-imx8mp-parity"}, finished
    assert re.findall(r"hil explain (\S+)", finished.messages["lucky-imx8mp-stability"]) == ["uninitialised-memory"]


@pytest.mark.parametrize("model", ["classifier_int8", "classifier_twin_float", "detector"])
def test_a_healthy_model_takes_two_starts(bench, model):
    jobs = []
    found = try_poisoned_heap(plain_run(bench, model, ["xnnpack"]), lambda job: jobs.append(job) or bench.run(job))
    assert (found.note, found.cause, len(jobs)) == ("the same answers as with a zeroed one", None, 2)


@pytest.mark.parametrize(
    ("faults", "words"),
    [
        (["", "wrong", "wrong=9"], None),  # No two starts agree.
        (["", "wrong", "", ""], None),  # only once
        (["segfault"], None),
        (["nothing"], None),
        (["", "segfault", "", "segfault"], "the job crashed"),
        (["", "nan", "", "nan"], "became NaN"),
    ],
)
def test_the_heap_is_blamed_only_when_the_answers_follow_it(bench, faults, words):
    left = list(faults)
    seen = plain_run(bench, "classifier_twin_float")
    found = try_poisoned_heap(seen, lambda job: bench.run(with_fault(job, left.pop(0))))
    assert not left
    assert words in found.cause.message if words else (found.cause, found.note[:10]) == (None, "not judged")


def test_the_heap_is_blamed_when_the_plain_run_had_no_luck_either(bench):
    seen = plain_run(bench, fault="uninitialised")
    unlucky = replace(seen, evidence=bench.run(with_heap(seen.job)))
    assert try_poisoned_heap(unlucky, bench.run).cause.code == "uninitialised-memory"


def test_the_limits_of_stability_hold_for_the_poisoned_start(bench):
    def run(job):
        return bench.run(with_fault(job, "wrong=2" * (job.env["MALLOC_PERTURB_"] == "165")))

    assert [bool(try_poisoned_heap(plain_run(bench), run, max_steps).cause) for max_steps in (1, 2)] == [True, False]


def test_a_heap_that_could_not_be_poisoned_is_not_called_healthy(bench):
    found = try_poisoned_heap(plain_run(bench), lambda job: replace(bench.run(job), has_filled_heap=False))
    assert found.note == "not collected, as the board's C library is not glibc"
