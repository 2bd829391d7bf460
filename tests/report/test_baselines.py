import json
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hil.checks import Snapshot
from hil.checks.placement import Node, off_accelerator
from hil.checks.registry import CHECKS
from hil.inputs.models import model_of
from hil.protocol.files import Blob
from hil.protocol.job import DelegateSpec, Job
from hil.protocol.placement import DelegatedNodes, Placement
from hil.release.baselines import Baselines, file_name
from hil.report.rows import digest, rows
from hil.runner.finish import finish
from tests.report.project import hil
from tests.report.records import FINGERPRINT, MODEL, REAL, SIBLING, SIMULATED, entry, judged, passing, write_run
from tests.support.project import on_host

RETRAINED = Blob.of_bytes(MODEL.read() + b"\0", "retrained.tflite")
NEW_BSP = replace(REAL, fingerprint=replace(FINGERPRINT, bsp="6.12", hashes={"firmware:npu": "b" * 64}))


def timed(median, spread=0.01, **keys):
    figures = {"median_ms": median, "median_low_ms": median * (1 - spread), "median_high_ms": median * (1 + spread)}
    return entry("latency", figures=figures, **keys)


@pytest.fixture
def approved(tmp_path):
    baselines = Baselines(tmp_path / "baselines", "6.6")
    baselines.approve([*passing(on_cpu=(8,))[1:], timed(10)])
    return baselines


def test_nodes_that_leave_the_accelerator_fail_and_are_named(approved):
    verdict = judged(approved, entry("delegation", on_cpu=(1, 7, 8), board=NEW_BSP)).result.verdict
    assert verdict.outcome == "fail"
    assert verdict.summary == (
        "2 nodes left the accelerator: DEPTHWISE_CONV_2D (node 1), FULLY_CONNECTED (node 7), against baseline '6.6'"
    )
    assert verdict.causes[0].code == "regression"
    assert verdict.causes[0].evidence == ("BSP: 6.6 -> 6.12", "firmware:npu: aaaaaaaaaaaa -> bbbbbbbbbbbb")


def test_a_stored_baseline_keeps_the_figures_that_show_a_small_slowdown(tmp_path):
    def noisy(median, fastest):
        figures = {"median_ms": median, "median_low_ms": median - 1, "median_high_ms": median + 1}
        return entry("latency", figures=figures | {"p2_ms": fastest, "p10_ms": fastest + 0.01, "contention": 0.0123456})

    Baselines(tmp_path, "x").approve([noisy(10, 8)])
    assert '"contention": 0.0123456' in next(tmp_path.rglob("*.json")).read_text()
    assert judged(Baselines(tmp_path, "x"), noisy(11, 9)).change.trend == "regressed"


def test_a_board_that_lost_cores_is_still_held_to_its_latency(approved):
    crippled = replace(REAL, fingerprint=replace(FINGERPRINT, cores=2))
    assert judged(approved, timed(20, board=crippled)).change.trend == "regressed"


def test_a_row_says_what_was_not_compared(approved):
    other = replace(REAL, fingerprint=replace(FINGERPRINT, machine="another"))
    (row,) = rows(digest(judged(approved, one)) for one in (entry(board=other), timed(20, board=other)))
    assert row.comparison.startswith("same: parity; not compared: latency (20 ms, was 10 ms) because it was timed on ")


@pytest.mark.slow
def test_a_baseline_that_could_not_be_used_is_in_the_summaries(project):
    project.suite(net=on_host(inputs={"random": 2}))
    assert "not compared" not in project.pytest().output
    assert hil(project.folder, "approve").status == 0
    project.suite(net=on_host(inputs={"random": 3}))
    assert "parity not compared: the inputs changed" in project.pytest().output
    hil(project.folder, "report", "--no-allure", "--out", "site")
    assert "because the inputs changed" in (project.folder / "site/summary.md").read_text()


def test_a_swap_that_keeps_the_count_is_still_a_regression(approved):
    assert judged(approved, entry("delegation", on_cpu=(0,))).change.trend == "regressed"


def test_in_another_file_ops_are_counted_and_indices_ignored(tmp_path):
    baselines = Baselines(tmp_path, "x")
    baselines.approve([entry("delegation", on_cpu=(0,))])
    assert judged(baselines, entry("delegation", on_cpu=(2,), model=RETRAINED)).change.trend == "same"
    found = judged(baselines, entry("delegation", on_cpu=(2, 3), model=RETRAINED)).change
    assert found.text == "1 node left the accelerator: 1 CONV_2D"


def test_xnnpack_is_the_cpu_unless_it_is_alone():
    xnnpack, npu = DelegateSpec("xnnpack", "xnnpack"), DelegateSpec("npu")
    placement = Placement(9, (DelegatedNodes("xnnpack", "X", (7,), 1),), ())
    assert off_accelerator(Job(MODEL, (), (npu, xnnpack)), placement, model_of(MODEL)) == (
        Node(0, 7, "FULLY_CONNECTED"),
    )
    assert off_accelerator(Job(MODEL, (), (xnnpack,)), placement, model_of(MODEL)) == ()


@pytest.mark.parametrize(
    ("later", "trend", "outcome"),
    [
        (entry("delegation", on_cpu=(8,), board=SIBLING), "same", "pass"),
        (entry("delegation"), "improved", "pass"),
        (entry("delegation", on_cpu=(8,), figures={"partitions": 3}), "regressed", "fail"),
        (entry("parity"), "same", "pass"),
        (entry("parity", figures={"max_steps": 2}), "regressed", "fail"),
        (entry("parity", figures={"max_steps": 0}), "improved", "pass"),
        (entry("parity", figures={"max_steps": 1, "min_cosine": 0.99}), "regressed", "fail"),
        (timed(10.2), "same", "pass"),
        (timed(11.5), "regressed", "fail"),
        (timed(8), "improved", "pass"),
        (timed(11.5, spread=0.3), "inconclusive", "inconclusive"),
    ],
)
def test_later_results_are_judged(approved, later, trend, outcome):
    done = judged(approved, later)
    assert (done.change.trend, done.result.verdict.outcome) == (trend, outcome)


@pytest.mark.parametrize(
    ("before", "after", "trend"),
    [
        ({"max_abs": 1e-7}, {"max_abs": 9e-7}, "same"),
        ({"max_abs": 1e-7}, {"max_abs": 1e-3}, "regressed"),
        ({"max_steps": 1, "error_over_limit": 0.1}, {"max_steps": 1, "error_over_limit": 1}, "same"),
        ({"error_over_limit": 0.1}, {"error_over_limit": 0.9}, "regressed"),
    ],
)
def test_rounding_and_a_tighter_tolerance_are_not_worse_parity(before, after, trend):
    assert CHECKS["parity"].compare(Snapshot(before), Snapshot(after)).trend == trend


@given(*[st.frozensets(st.integers(0, 9))] * 2)
def test_placement_regresses_exactly_when_a_node_leaves(before, after):
    old, new = (Snapshot({}, off_accelerator=tuple(Node(0, n, "ADD") for n in side)) for side in (before, after))
    expected = "regressed" if after - before else "improved" if before - after else "same"
    assert CHECKS["delegation"].compare(old, new).trend == expected


def test_what_cannot_be_compared_is_not(approved, tmp_path):
    other_machine = replace(REAL, fingerprint=replace(FINGERPRINT, machine="another"))
    for later in (timed(50, board=SIMULATED), timed(50, board=other_machine), timed(50, case="new")):
        assert replace(judged(approved, later), not_compared="", earlier=None) == later
        assert judged(approved, later).not_compared
    assert judged(Baselines(tmp_path / "baselines", "6.12"), timed(50)).not_compared == "there is no baseline '6.12'"


def test_a_failure_keeps_its_own_cause_first(approved):
    verdict = judged(approved, entry("delegation", "fail", on_cpu=(0, 8))).result.verdict
    assert [cause.code for cause in verdict.causes] == ["output-mismatch", "regression"]


def test_approve_writes_small_files_for_each_label_and_kind_of_board(tmp_path):
    for label, board in (("6.6", REAL), ("6.12", REAL), ("6.12", SIMULATED)):
        write_run(tmp_path, passing(board=board, on_cpu=(8,)), label=label)
        assert hil(tmp_path, "approve").status == 0
    files = {path.relative_to(tmp_path).as_posix(): path for path in tmp_path.glob("baselines/**/*.json")}
    assert set(files) == {
        f"baselines/{at}/test_models.yaml/net@imx95.json" for at in ("6.6/real", "6.12/real", "6.12/simulated")
    }
    for path in files.values():
        assert json.loads(path.read_text())["checks"]["delegation"]["off_accelerator"] == ["0:8 SOFTMAX"]
        assert path.stat().st_size < 1500
    assert hil(tmp_path, "approve", "--json").json["written"] == []


def test_approve_accepts_a_regression_but_no_failure(approved, tmp_path):
    regressed, noisy = judged(approved, entry("delegation", on_cpu=(7, 8))), judged(approved, timed(11.5, spread=0.3))
    write_run(tmp_path, [regressed, noisy, entry("parity", "fail", figures={"max_steps": 90})], label="6.6")
    done = hil(tmp_path, "approve", "--json").json
    assert list(done["accepted"]) == ["net-imx95-delegation"]
    assert done["left_out"] == {"net-imx95-latency": "inconclusive", "net-imx95-parity": "fail"}
    again = Baselines(tmp_path / "baselines", "6.6")
    assert [judged(again, one).change.trend for one in (entry("delegation", on_cpu=(7, 8)), entry(), timed(10))] == [
        "same"
    ] * 3


def test_approve_replaces_a_baseline_that_settles_nothing_only_when_told_to(approved, tmp_path):
    write_run(tmp_path, [judged(approved, timed(11.5, spread=0.3))], label="6.6")
    assert hil(tmp_path, "approve", "--only", "net-*", "--json").json["approved"] == 0
    assert hil(tmp_path, "approve", "--only", "net-imx95-latency", "--json").json["approved"] == 1


@pytest.mark.parametrize(
    ("second", "state"),
    [
        (timed(10), "pass"),
        (timed(12), "fail"),
        (timed(10, spread=0.5), "fail"),
        (entry("latency", "lab-fault"), "fail"),
    ],
)
def test_only_a_second_run_that_passes_overrules_a_slow_one(approved, second, state):
    kept = judged(approved, timed(12), second)
    assert kept.state == state
    assert ("10 ms -> 12 ms" in "".join(kept.result.verdict.details)) == (state == "pass")


def test_a_fast_sibling_does_not_overrule_a_slow_board(approved):
    fast = timed(10, board=SIBLING)
    assert judged(approved, fast).state == "pass"
    assert judged(approved, timed(12), fast).state == "fail"


@pytest.mark.parametrize("first", [timed(10), timed(11.5, spread=0.3), entry("parity", figures={"max_steps": 2})])
def test_nothing_else_is_run_twice(approved, first):
    results = [first.result]
    assert finish("item", results.pop, approved).change


def test_approve_only_some(tmp_path):
    write_run(tmp_path, passing() + passing("other"))
    assert hil(tmp_path, "approve", "--only", "oter-*").status == 2
    (written,) = hil(tmp_path, "approve", "--only", "other-*", "--json").json["written"]
    assert written.endswith("other@imx95.json")


def test_of_sibling_boards_the_slower_is_approved(tmp_path):
    baselines = Baselines(tmp_path, "x")
    baselines.approve([timed(12, board=SIBLING), timed(10)])
    assert judged(baselines, timed(12)).change.trend == "same"


@pytest.mark.parametrize("spoil", [lambda text: "<<<<<<< HEAD\n" + text, lambda text: text.replace("0:8", "eight")])
def test_a_spoilt_baseline_is_named(approved, tmp_path, spoil):
    path = approved.path(entry().result)
    path.write_text(spoil(path.read_text()))
    verdict = judged(Baselines(tmp_path / "baselines", "6.6"), entry()).result.verdict
    assert verdict.outcome == "fail"
    assert re.search(r"net@imx95\.json is damaged.*hil approve", verdict.summary)


@given(st.text(), st.text())
def test_any_label_gets_a_harmless_folder_of_its_own(one, other):
    name = file_name(one)
    assert name
    assert not name.startswith(".")
    assert "/" not in name
    assert len(name.encode()) < 120
    assert (name == file_name(other)) == (one == other)


def test_compare_shows_regressions_beside_what_changed(tmp_path):
    write_run(tmp_path, [*passing(), timed(10), *passing("gone"), entry(case="mended", outcome="fail")], label="6.6")
    keys = {"board": NEW_BSP, "model": RETRAINED}
    later = [entry("ops_resolved", "fail", **keys), entry("delegation", on_cpu=(8,), **keys), timed(20, **keys)]
    write_run(tmp_path, [*later, entry(figures={"max_steps": 4}, **keys), entry(case="mended")], label="6.12")
    done = hil(tmp_path, "compare", "6.6", "6.12")
    assert done.status == 1
    for expected in (
        "1 node left the accelerator: 1 SOFTMAX",
        "latency 10 ms -> 20 ms (+100%)",
        "largest error in steps 1 -> 4",
        "pass -> fail: ops_resolved: fail",
        "BSP: 6.6 -> 6.12",
        "firmware:npu: aaaaaaaaaaaa -> bbbbbbbbbbbb",
        f"model: {MODEL.sha256[:12]} -> {RETRAINED.sha256[:12]}",
        "gone-imx95-parity",
        "Compared 5 checks: 4 regressed, 1 improved.",
    ):
        assert expected in done.out


def test_compare_finds_nothing_between_like_runs_and_refuses_unlike_ones(tmp_path):
    first, sibling, simulated = (write_run(tmp_path, passing(board=board)) for board in (REAL, SIBLING, SIMULATED))
    done = hil(tmp_path, "compare", first, sibling.name, "--json")
    assert (done.status, done.json["compared"], done.json["differences"]) == (0, 3, [])
    refused = hil(tmp_path, "compare", first, simulated)
    assert refused.status == 2
    assert "never compared" in refused.err


def test_a_check_without_figures_worked_before_only_if_its_pass_was_approved(tmp_path):
    write_run(tmp_path, [*passing(), entry("finds"), entry("stability", "fail")])
    assert hil(tmp_path, "approve").status == 0
    baselines = Baselines(tmp_path / "baselines", "default")
    failed = {check: judged(baselines, entry(check, "fail")) for check in ("finds", "stability", "zero_copy")}
    assert [check for check, each in failed.items() if each.worked_before] == ["finds"]
    assert not judged(baselines, entry("finds")).earlier


def test_a_wrong_node_is_not_set_beside_a_count_of_right_ones():
    now, was = {"wrong_nodes": 1, "first_wrong_node": 3}, {"wrong_nodes": 0, "nodes_compared": 31}
    assert (CHECKS["parity"].cell(now), CHECKS["parity"].earlier_cell(now, was)) == ("node 3", "no wrong node")
