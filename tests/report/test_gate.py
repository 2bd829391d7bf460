from dataclasses import replace
from datetime import date, timedelta

import pytest

from hil.protocol.job import DelegateSpec
from hil.release.entry import PytestOutcome
from hil.runner.manifest import Manifest
from tests.report.project import hil
from tests.report.records import CHECKS, REAL, SIBLING, SIMULATED, entry, passing, subject, write_run, write_suite


@pytest.fixture
def root(tmp_path):
    write_suite(tmp_path)
    return tmp_path


def gate(root, *arguments):
    done = hil(root, "gate", "--json", *arguments)
    return done.status, [(blocker["reason"], blocker["name"]) for blocker in done.json["blockers"]]


def with_parity(*arguments, **keys):
    return [*passing()[:2], entry("parity", *arguments, **keys)]


def with_model(digest, entries):
    manifest = Manifest(files={"content": {"net.tflite": digest}})
    return [replace(one, result=replace(one.result, manifest=manifest)) for one in entries]


def test_passes_when_all_passed_on_real_hardware(root):
    write_run(root, passing())
    done = hil(root, "gate")
    assert done.status == 0
    assert "Gate passed" in done.out


@pytest.mark.parametrize(
    ("outcome", "keys", "reason", "status"),
    [
        ("fail", {}, "fail", 1),
        ("lab-fault", {"board": None}, "lab-fault", 3),
        ("inconclusive", {}, "inconclusive", 4),
        ("pass", {"board": SIMULATED}, "simulated", 1),
        ("pass", {"board": replace(REAL, identified=False)}, "unidentified", 1),
        ("pass", {"board": None}, "unidentified", 1),
        ("fail", {"known_failure": "ticket", "board": SIMULATED}, "simulated", 1),
        ("fail", {"known_failure": "ticket", "known_until": "2020-01-01"}, "expired", 1),
        ("lab-fault", {"known_failure": "ticket"}, "lab-fault", 3),
    ],
)
def test_one_bad_result_blocks(root, outcome, keys, reason, status):
    write_run(root, with_parity(outcome, **keys))
    assert gate(root) == (status, [(reason, "net-imx95-parity")])


def test_an_unexpired_known_failure_passes_and_is_shown(root):
    until = (date.today() + timedelta(days=2)).isoformat()
    run = write_run(root, with_parity("fail", known_failure="vendor ticket 1234", known_until=until))
    done = hil(root, "gate")
    assert done.status == 0
    assert "vendor ticket 1234" in done.out
    hil(root, "report", "--no-allure")
    assert f"Known until {until}:</b> vendor ticket 1234" in (run / "release.html").read_text()
    assert "vendor ticket 1234" in (run / "summary.md").read_text()


def test_notices_a_job_that_never_ran(root):
    write_suite(root, socs=("imx95", "imx8mp"))
    plan = tuple(subject(check, soc=soc) for soc in ("imx95", "imx8mp") for check in CHECKS)
    write_run(root, passing(), plan=plan)
    assert gate(root, "reports") == (1, [("missing", f"net-imx8mp-{check}") for check in CHECKS])
    latest = write_run(root, passing(soc="imx8mp"), plan=plan)
    assert gate(root, "reports") == gate(root) == (0, [])
    assert gate(root, latest)[0] == 1, "the latest run alone lacks the other job's results"


def test_notices_a_suite_that_no_job_collected(root):
    write_run(root, passing())
    write_suite(root, cases=("other",), name="test_other.yaml")
    assert gate(root) == (1, [("missing", f"other-imx95-{check}") for check in CHECKS])
    assert gate(root, "--suites", "test_models.yaml") == (0, [])


def test_finds_the_suites_from_another_folder(root, tmp_path_factory):
    run = write_run(root, passing())
    write_suite(root, cases=("other",), name="test_other.yaml")
    assert gate(tmp_path_factory.mktemp("elsewhere"), run)[1][0] == ("missing", "other-imx95-ops_resolved")


def test_without_the_suites_nothing_is_signed(tmp_path):
    write_run(tmp_path, passing())
    assert gate(tmp_path) == (1, [("incomplete", "the suites")])
    assert hil(tmp_path, "gate", "--suites", "nowhere").status == 2


def test_a_suite_that_does_not_load_blocks(root):
    write_run(root, passing())
    (root / "test_broken.yaml").write_text("version: 1\ncases:\n  x: {modle: x.tflite}\n")
    assert gate(root) == (1, [("incomplete", "test_broken.yaml")])


@pytest.mark.parametrize("header", [{"collection_errors": ("test_x.py",)}, {"account": PytestOutcome()}])
def test_a_run_that_may_have_left_something_out_blocks(root, header):
    write_run(root, passing(), **header)
    assert [reason for reason, _ in gate(root)[1]] == ["incomplete"]


def test_an_empty_release_blocks(tmp_path):
    write_run(tmp_path, [])
    assert gate(tmp_path) == (1, [("incomplete", "the release")])


@pytest.mark.parametrize("outcome", ["lab-fault", "inconclusive"])
def test_a_second_job_can_answer_what_the_first_could_not(root, outcome):
    write_run(root, with_parity(outcome))
    write_run(root, [entry(board=SIBLING)])
    assert gate(root, "reports") == (0, [])


@pytest.mark.parametrize("board", [REAL, SIBLING])
def test_running_again_does_not_hide_a_failure(root, board):
    write_run(root, with_parity("fail"))
    latest = write_run(root, passing(board=board))
    assert (
        gate(root) == gate(root, "--label", "default") == gate(root, "reports") == (1, [("fail", "net-imx95-parity")])
    )
    assert ("flaky" in hil(root, "gate").out) == (board is REAL)
    assert gate(root, latest) == (0, [])


def test_a_flaky_result_is_shown_as_that_and_is_not_approved(root):
    write_run(root, with_parity("fail"))
    latest = write_run(root, passing())
    assert hil(root, "approve", "--json").json["left_out"] == {"net-imx95-parity": "flaky"}
    hil(root, "report", "--no-allure")
    assert all("flaky: it failed in run" in (latest / name).read_text() for name in ("release.html", "summary.md"))


@pytest.mark.parametrize(("model", "bsp"), [("new", "6.6"), ("old", "6.12")])
def test_a_failure_is_over_once_the_model_or_the_board_has_changed(root, model, bsp):
    board = replace(REAL, fingerprint=replace(REAL.fingerprint, bsp=bsp))
    write_run(root, with_model("old", with_parity("fail")))
    latest = write_run(root, with_model(model, passing(board=board)))
    assert gate(root) == (0, [])
    assert hil(root, "gate", "--json").json["runs"] == [latest.name]
    write_run(root, with_model("old", passing()))
    assert gate(root) == (1, [("fail", "net-imx95-parity")]), "what failed is being released again"


def test_a_failure_that_only_a_sibling_has_mended_is_listed(root):
    write_run(root, with_model("old", with_parity("fail")), inventory="elsewhere")
    write_run(root, with_model("new", passing(board=SIBLING)))
    found = hil(root, "gate", "--json").json
    assert (found["status"], found["unverified"][-1]["board"]) == ("passed", REAL.name)


def test_an_interrupted_run_is_not_covered_by_an_earlier_one(root):
    write_run(root, passing())
    interrupted = write_run(root, passing()[:1], plan=tuple(map(subject, CHECKS)), account=PytestOutcome(2))
    assert gate(root) == (1, [("incomplete", f"run {interrupted.name}")])


def test_a_real_board_replaces_a_simulated_one_but_not_the_other_way_round(root):
    write_run(root, with_parity("fail", board=SIMULATED))
    write_run(root, passing())
    assert gate(root) == (0, [])
    write_run(root, [entry(board=SIMULATED)])
    assert gate(root) == (1, [("simulated", "net-imx95-parity")])


def test_a_case_that_was_removed_before_a_later_run_no_longer_counts(root):
    write_suite(root, cases=("net", "old"))
    for _ in range(2):
        write_run(root, [*passing(), entry(outcome="fail", case="old")])
    write_suite(root)
    assert gate(root) == (1, [("fail", "old-imx95-parity")])
    write_run(root, passing())
    assert gate(root) == (0, [])


def test_a_killed_run_blocks_until_its_tests_have_run_again(root):
    killed = write_run(root, passing()[:2], account=PytestOutcome())
    write_run(root, passing()[1:])
    assert gate(root) == (1, [("incomplete", f"run {killed.name}")])
    write_run(root, passing()[:1])
    assert gate(root) == (0, [])


def test_an_earlier_runs_result_for_another_model_is_not_approved(root):
    write_run(root, with_model("old", passing()))
    write_run(root, with_model("new", [entry()]))
    assert hil(root, "approve", "--json").json["left_out"] == {"net-imx95-delegation": "stale"}


def test_labels_are_not_mixed(root):
    write_run(root, passing(), label="old")
    write_run(root, with_parity("fail"), label="new")
    mixed = hil(root, "gate", "reports")
    assert mixed.status == 2
    assert "different labels (new, old)" in mixed.err
    assert gate(root, "--label", "old") == (0, [])
    assert gate(root, "reports", "--label", "new")[0] == 1
    assert "Did you mean 'old'?" in hil(root, "gate", "--label", "olt").err


def test_a_pass_with_an_earlier_model_does_not_answer_for_the_new_one(root):
    """The models are not on the machine that runs the gate."""
    write_run(root, with_model("old", passing()))
    write_run(root, with_model("new", with_parity("lab-fault")))
    assert gate(root, "reports") == (1, [("stale", "net.tflite")])
    write_run(root, with_model("new", [entry()]))
    assert gate(root, "reports") == (0, [])


@pytest.mark.parametrize(("digest", "status"), [("a" * 64, 0), ("b" * 64, 1)])
def test_a_git_lfs_pointer_stands_for_its_model(root, digest, status):
    write_run(root, with_model("a" * 64, passing()))
    (root / "net.tflite").write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize 9\n")
    assert gate(root)[0] == status


def test_a_pass_before_a_board_was_reflashed_does_not_count(root):
    reflashed = replace(REAL, fingerprint=replace(REAL.fingerprint, bsp="6.12"))
    write_run(root, passing())
    write_run(root, passing(board=reflashed)[:2])
    assert gate(root, "reports") == (1, [("stale", "evk-a")])
    write_run(root, [entry(board=reflashed)])
    assert gate(root, "reports") == (0, [])


@pytest.mark.parametrize(("second_path", "blockers"), [("/lib/b.so", []), ("/lib/a.so", [("stale", "evk-a")])])
def test_two_files_for_one_delegate_are_not_taken_for_a_change(root, second_path, blockers):
    def with_library(one, path, digest):
        board = replace(REAL, fingerprint=replace(REAL.fingerprint, hashes={"delegate:npu": digest}))
        job = replace(one.result.job, delegates=(DelegateSpec("npu", library=path),))
        return replace(one, result=replace(one.result, board=board, job=job))

    *first, last = passing()
    write_run(root, [*(with_library(one, "/lib/a.so", "a") for one in first), with_library(last, second_path, "b")])
    assert gate(root)[1] == blockers


def test_whoever_signs_is_told_what_was_not_checked(root):
    suite = root / "test_models.yaml"
    suite.write_text(suite.read_text().replace("model:", "expect: {parity: {skip: no reference}}, model:"))
    run = write_run(root, passing()[:2])
    done = hil(root, "gate")
    assert done.status == 0
    assert "Nothing was compared with a baseline" in done.out
    hil(root, "report", "--no-allure")
    for text in (done.out, (run / "release.html").read_text(), (run / "summary.md").read_text()):
        assert "no reference" in text
