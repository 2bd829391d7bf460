"""What the reports say of real pytest runs in which things went wrong."""

import json
import re
from collections import Counter
from types import SimpleNamespace

import pytest

from hil.release.merge import merge
from hil.release.runs import load_runs
from hil.report.allure_results import CATEGORIES
from hil.report.allure_staging import stage
from tests.report.bad_release import bad_release
from tests.report.project import allure_results, hil
from tests.report.reading import Page
from tests.report.records import subject

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def bad(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bad")
    run = bad_release(folder)
    written = hil(folder, "report", "--no-allure", "--json").json
    release = merge(load_runs([], folder / "reports"))
    stage(release, folder / "staged", [subject(soc="snapdragon")])
    return SimpleNamespace(
        folder=folder,
        terminal=run.output,
        page=Page(folder / written["page"]),
        summary=(folder / written["summary"]).read_text(),
        allure=allure_results(folder / "staged"),
    )


def category(test):
    for each in CATEGORIES:
        message = test["statusDetails"]["message"]
        if test["status"] in each["matchedStatuses"] and re.match(each.get("messageRegex", ""), message):
            return each["name"]
    return None


def test_a_model_that_got_far_slower_without_a_latency_check_fails(bad):
    compared = hil(bad.folder, "compare", "good", "bad").out
    for text in (bad.page.cell("slower", "imx8mp"), bad.page.card("slower"), bad.summary, bad.terminal):
        assert re.search(r"far slower: latency \\?~[\d.]+ ms \S+ \d{3,} ms", text)
    assert re.search(r"far slower: an invoke took ~[\d.]+ ms and now takes ~\d{3,} ms", compared)
    assert "delegation: regression" in bad.page.cell("slower", "imx8mp")
    assert "not compared" not in bad.page.cell("slower", "imx8mp")
    assert re.search(r"latency ~[\d.]+ ms (was ~[\d.]+ ms, )?not compared", bad.page.cell("steady", "imx8mp"))
    assert re.search(r"steady-imx8mp-latency .* ms -> ~[\d.]+ ms +no latency check", compared)


def test_an_approved_model_that_crashes_lost_its_npu_or_is_wrong_comes_first(bad):
    headings = [heading.removeprefix("fail ") for heading in bad.page.texts("details.group > summary")]
    assert [heading.split()[:3] for heading in headings[:3]] == [
        ["Worked", "before:", "crash"],
        ["Worked", "before:", "nothing-delegated"],
        ["Worked", "before:", "output-mismatch"],
    ]
    assert "it passed before, and now gives no result" in bad.page.cell("crashes", "imx8mp")
    assert "not compared" not in bad.page.cell("crashes", "imx8mp")
    broken = [f"crashes-imx8mp-{check}" for check in ("ops_resolved", "delegation", "parity", "latency")]
    for name in (*broken, "undelegated-imx8mp-delegation", "inexact-imx8mp-parity"):
        assert category(bad.allure[f"{name} (simulated)"]) == "Regressions: approved models that broke"
    assert category(bad.allure["slower-imx8mp-delegation (simulated)"]) == "Regressions"


def test_a_python_test_shows_its_message_line_traceback_and_output(bad):
    details = bad.allure["test_scores (simulated)"]["statusDetails"]
    for text in (bad.page.card("test_scores"), details["message"] + details["trace"]):
        assert "AssertionError: Not equal to tolerance rtol=0.01, atol=0; Mismatched elements: 1 / 2" in text
        assert "(test_scores.py:11)" in text
        assert "np.testing.assert_allclose([1.0, float(" in text
        assert "Captured stdout call: calibrated with table 7" in " ".join(text.split())


def test_an_offline_board_has_its_name_one_card_one_column_and_one_suite(bad):
    assert "no board" not in bad.page.text + bad.summary
    assert bad.page.section("gone") == ""
    (card,) = bad.page.texts("details.problem.lab-fault")
    assert card.startswith("6 checks of 2 cases snapdragon-sim (simulated)")
    assert "snapdragon-sim (simulated) snapdragon offline \N{EN DASH} 6 \N{EN DASH}" in bad.page.texts(".totals tr")
    assert bad.page.texts(".matrix thead th")[1:] == [
        f"{soc} {soc}-sim (simulated)" for soc in ("imx8mp", "snapdragon")
    ]
    labels = (label for test in bad.allure.values() for label in test["labels"])
    suites = {label["value"] for label in labels if label["name"] == "parentSuite"}
    assert suites == {"imx8mp (simulated)", "snapdragon (simulated)"}


def test_approval_is_not_suggested_for_what_it_would_refuse(bad):
    assert "cannot become the baseline" in bad.page.card("inexact")
    # Only the slower model meets its own expectations, so only it can be approved.
    assert bad.page.text.count("hil approve") == bad.page.card("slower").count("hil approve") > 0
    assert bad.terminal.count("hil approve") == 1
    assert [name for name, test in bad.allure.items() if "hil approve" in json.dumps(test)] == [
        "slower-imx8mp-delegation (simulated)"
    ]


def test_cards_explain_their_cause_and_say_nothing_three_times(bad):
    assert "The job's process died of a signal." in bad.page.text
    assert "`" not in bad.page.text
    assert "hil doctor --board snapdragon-sim" in bad.page.texts("code")
    assert "\\`" not in bad.summary
    for card in bad.page.select("details.problem"):
        lines = Counter(line.strip(" .\n").casefold() for text in card.strings for line in text.splitlines())
        assert [line for line, times in lines.items() if len(line) > 20 and times > 2] == []
