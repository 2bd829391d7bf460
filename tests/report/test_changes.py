"""What the page and `hil compare` say of two or more releases."""

import re
from dataclasses import replace

import pytest

from hil.checks import Figure
from hil.protocol.evidence import EngineInfo
from hil.release.baselines import ApprovedSnapshot, Baselines
from hil.report import cards
from hil.runner.snapshots import snapshot
from tests.report.project import hil
from tests.report.reading import Page
from tests.report.records import FINGERPRINT, REAL, SIMULATED, entry, judged, passing, write_run
from tests.report.test_baselines import timed

OTHER_MACHINE = replace(REAL, fingerprint=replace(FINGERPRINT, machine="another"))


def page(root, *arguments):
    done = hil(root, "report", "--no-allure", "--json", *arguments)
    assert done.status == 0, done.err
    return Page(root / done.json["page"])


def own_figure(value, board=REAL):
    made = entry("measure", figures={"fps": value}, board=board)
    verdict = replace(made.result.verdict, declared={"fps": Figure("fps", "Hz", "higher", 0.1)})
    return replace(made, result=replace(made.result, verdict=verdict))


def with_evidence(made, **fields):
    return replace(made, result=replace(made.result, evidence=replace(made.result.evidence, **fields)))


@pytest.mark.parametrize(
    ("old", "new", "flagged"), [(2.4, 40, True), (2.4, 5, False), (0.05, 0.4, False), (40, 2.4, False)]
)
def test_a_time_taken_in_passing_is_shown_beside_the_earlier_and_flagged_if_gross(tmp_path, old, new, flagged):
    baselines = Baselines(tmp_path / "baselines", "a")
    baselines.approve(passing(invoke_ms=(old,))[1:])
    write_run(tmp_path, passing(invoke_ms=(old,)), label="a")
    write_run(tmp_path, [judged(baselines, one) for one in passing(invoke_ms=(new,))], label="b")
    cell, compared = page(tmp_path).cell("net", "imx95"), hil(tmp_path, "compare", "a", "b")
    assert f"parity 1 step same latency ~{new} ms was ~{old} ms, not compared" in cell
    assert f"~{old} ms -> ~{new} ms  no latency check" in compared.out
    assert ("far slower" in cell, "no change" not in compared.out, compared.status) == (flagged, flagged, 4 * flagged)


def test_the_page_and_compare_count_the_same_figures_as_not_compared(tmp_path):
    for label, board in (("a", REAL), ("b", OTHER_MACHINE)):
        rough = [with_evidence(each, invoke_ms=(5.0,)) for each in passing("rough", board=board)]
        write_run(tmp_path, [*rough, timed(10, board=board)], label=label)
    assert "2 figures could not be compared" in hil(tmp_path, "compare", "a", "b").out
    assert "Not compared: 2" in page(tmp_path, "--against", "a").text


def test_a_baseline_knows_its_kind_of_runtime():
    before = snapshot(with_evidence(entry(), engine=EngineInfo("c", "2.17.1", "lib.so")))
    assert ApprovedSnapshot.of(before).snapshot().runtime == before.runtime == ("c", "2.17.1")


def test_only_a_gross_change_in_that_time_rewrites_a_baseline(tmp_path):
    baselines = Baselines(tmp_path, "a")
    written = [any(baselines.approve([entry("delegation", invoke_ms=(ms,))]).values()) for ms in (10, 14, 31)]
    assert written == [True, False, True]


@pytest.mark.parametrize(
    ("later", "note"),
    [
        (timed(40, outcome="inconclusive"), "40 ms was 10 ms, not compared far slower"),
        (timed(12, outcome="inconclusive"), "12 ms was 10 ms, not compared"),
        (timed(40, board=OTHER_MACHINE), "far slower: latency 10 ms → 40 ms, but it was timed on constructed"),
        (timed(10.2), "10.2 ms was 10 ms, same"),
    ],
)
def test_both_figures_are_shown_whenever_both_exist(tmp_path, later, note):
    baselines = Baselines(tmp_path / "baselines", "a")
    baselines.approve([timed(10)])
    write_run(tmp_path, [timed(10)], label="a")
    write_run(tmp_path, [judged(baselines, later)], label="b")
    assert note in page(tmp_path).cell("net", "imx95")
    if "same" not in note:
        assert re.search(r"10 ms -> \d\d ms", hil(tmp_path, "compare", "a", "b").out)


def test_another_kind_of_runtime_is_not_shown_as_a_downgrade(tmp_path):
    for label, engine in (("a", "c 2.17.1"), ("b", "wheel 2.4.1"), ("c", "wheel 2.5.0")):
        write_run(tmp_path, [with_evidence(entry(), engine=EngineInfo(*engine.split(), "lib.so"))], label=label)
    swapped = hil(tmp_path, "compare", "a", "b").out
    assert "the C library (2.17.1) was replaced by the Python wheel (2.4.1), which numbers its versions" in swapped
    assert "TFLite: 2.4.1 (wheel) -> 2.5.0 (wheel)" in hil(tmp_path, "compare", "b", "c").out


def test_a_change_of_env_is_named(tmp_path):
    for label, env in (("a", {"USE_GPU_INFERENCE": "0", "SAME": "1"}), ("b", {"USE_GPU_INFERENCE": "1", "SAME": "1"})):
        result = entry().result
        write_run(tmp_path, [replace(entry(), result=replace(result, job=replace(result.job, env=env)))], label=label)
    compared = hil(tmp_path, "compare", "a", "b").out
    assert ("env USE_GPU_INFERENCE: 0 -> 1" in compared, "SAME" in compared) == (True, False)


def test_against_compares_any_two_runs_and_leaves_the_verdicts(tmp_path):
    first = write_run(tmp_path, [*passing(), timed(10), *passing("crashes")], label="a")
    write_run(tmp_path, [timed(19.9)], label="b")
    crashed = entry("parity", "fail", case="crashes", figures={})
    write_run(tmp_path, [*passing(on_cpu=(8,)), timed(20), crashed, *passing("new")], label="c")
    for earlier in ("a", first):
        shown = page(tmp_path, "--against", earlier)
        assert "against run a" in shown.text
        assert "Gate blocked: 1 failed" in shown.text
        assert "latency 10 ms → 20 ms (+100%)" in shown.section("changed")
        assert "1 node left the accelerator" in shown.section("changed")
        assert "Worked before: output-mismatch" in shown.text
        assert "'a' has no answer to it (2) delegation, parity on imx95: new" in shown.section("not-compared")
    assert "20 ms was 19.9 ms, same" in page(tmp_path, "--against", "b").cell("net", "imx95")
    refused = hil(tmp_path, "report", "--no-allure", "--against", "z")
    assert (refused.status, "no run has the label 'z'" in refused.err) == (2, True)


def test_each_figure_has_its_trend_over_like_results_of_earlier_releases(tmp_path):
    for label, fps, board in (("a", 1, REAL), ("a", 30, REAL), ("sim", 99, SIMULATED), ("b", 28, OTHER_MACHINE)):
        write_run(tmp_path, [own_figure(fps, board), timed(300 / fps, board=board)], label=label)
    (next(write_run(tmp_path, [own_figure(5)], label="damaged").glob("results-*"))).write_text("{\n")
    shown = write_run(tmp_path, [own_figure(21), timed(12)], label="c")
    write_run(tmp_path, [own_figure(77)], label="later")
    rows = page(tmp_path, shown, "--against", "b").texts(".figures tbody")
    assert rows[0].endswith("latency lower is better 12 ms +12.0% 10.71 ms not compared a: 10 ms")
    assert rows[1].endswith("fps higher is better 21 Hz -25.0% 28 Hz a: 30 Hz · b: 28 Hz")


def test_a_long_log_is_cut_at_a_line_and_linked_whole(tmp_path):
    log = "".join(f"line {number} {'x' * 150}\n" for number in range(300))
    write_run(tmp_path, [with_evidence(entry(outcome="fail"), log=log)])
    shown = page(tmp_path)
    assert "The last 25 lines of 300" in shown.card("net")
    assert shown.select(".log pre")[0].text.splitlines() == log.splitlines()[-25:]
    assert (shown.path.parent / shown.select(".log a")[0]["href"]).read_text() == log


def test_every_problem_has_its_pictures_in_the_page_or_beside_it(tmp_path, monkeypatch):
    write_run(tmp_path, [entry("delegation", "fail", case=f"net{number}") for number in range(45)])
    assert len(page(tmp_path).select(".problem img")) == 45
    monkeypatch.setattr(cards, "_PICTURE_BYTES", 20_000)
    shown = page(tmp_path)
    linked = [shown.path.parent / link["href"] for link in shown.select(".problem a.file")]
    assert 0 < len(linked) == 45 - len(shown.select(".problem img")) < 45
    assert all(path.read_text().startswith("<svg") for path in linked)


def test_nothing_of_an_earlier_release_is_left_in_the_folder(tmp_path):
    write_run(tmp_path, [with_evidence(entry(outcome="fail"), log="again\n" * 9)], label="a")
    page(tmp_path, "--out", "site")
    for name in ("allure.html", "index.html", "release-files/notes.txt"):
        (tmp_path / "site" / name).touch()
    write_run(tmp_path, passing(), label="b")
    page(tmp_path, "--out", "site")
    left = {path.name for path in (tmp_path / "site").rglob("*.*")}
    assert left == {"release.html", "summary.md", "index.html", "notes.txt"}
