"""Both dashboards, as a person sees them in Chromium."""

import json

import pytest

from hil.release.merge import merge
from hil.release.runs import load_runs
from hil.report.allure_staging import stage
from tests.report.project import hil
from tests.report.records import SIBLING, entry, hostile_run, passing, subject, write_run
from tests.report.two_releases import two_releases

REGRESSIONS = {
    "classifier-imx8mp-delegation": "2 nodes left the accelerator: FULLY_CONNECTED (node 7), SOFTMAX (node 8)",
    "classifier-snapdragon-parity": "parity worsened: wrong nodes 0 -> 7",
    "classifier-imx95-latency": "%), against baseline 'bsp-6.6'",
}
PICTURES = {
    "classifier-imx8mp-delegation": "graph",
    "classifier-snapdragon-parity": "parity error",
    "classifier-imx95-latency": "latency",
}
DRAWN = "[...document.images].filter(image => image.naturalWidth >= 600).length"


def render(folder, allure, *arguments):
    done = hil(folder, "report", "--json", "--allure", allure, *arguments)
    assert done.status == 0, done.err
    return folder / done.json["page"], folder / done.json["allure"]


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_three_regressions_show_on_both_dashboards(tmp_path, allure, browser):
    second = two_releases(tmp_path)
    assert {name for name, outcome in second.outcomes.items() if outcome != "passed"} == set(REGRESSIONS), second
    render(tmp_path, allure, "--label", "bsp-6.6")
    page, dashboard = render(tmp_path, allure)

    browser.open(page)
    text = browser.text()
    assert text.startswith("SIMULATED")
    assert "Gate blocked: 3 failed, 13 simulated." in text
    for regression in REGRESSIONS.values():
        assert text.index(regression.replace("->", "→")) < text.rindex("Models by board")
    assert browser.evaluate("document.querySelectorAll('.matrix .regressed').length") == 3
    assert browser.evaluate(DRAWN) == 4
    assert dashboard.as_uri() in browser.evaluate("[...document.links].map(link => link.href)")
    assert set(browser.evaluate("[...document.images].map(image => image.alt)")) == {*PICTURES.values(), "node errors"}
    assert browser.fetched == []

    assert "googletagmanager" not in dashboard.read_text()
    browser.open(dashboard)
    assert "Release bsp-6.12 (SIMULATED)" in browser.text("blocked: 3 failed, 13 simulated")
    for name, regression in REGRESSIONS.items():
        browser.evaluate("location.hash = ''")
        browser.text(f"{name.split('-')[1]} (simulated)\n1\n")  # its SoC's suite, with one failure
        browser.click(f"{name} (simulated)")
        text = browser.text(regression)
        assert "Category: Regressions" in text
        assert "missed" not in text
        assert "History\n1\n" in text, "a sibling board ran it the first time"
        browser.click(PICTURES[name])
        browser.wait_for(DRAWN)
    assert browser.fetched == []


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_hostile_text_runs_nowhere_and_rendering_again_adds_no_history(tmp_path, allure, browser):
    hostile_run(tmp_path)
    render(tmp_path, allure)
    page, dashboard = render(tmp_path, allure)
    assert len((tmp_path / "reports" / "allure-history-simulated.jsonl").read_text().splitlines()) == 1
    # As when a large page arrives slowly: the browser lets Allure start before it has come to the data.
    before, data, after = dashboard.read_text().partition("<script async>")
    assert data
    dashboard.write_text(before + '<script src="data:text/javascript,0"></script>' * 40 + data + after)
    for path, first in ((page, "net on imx95: parity"), (dashboard, "</script><img src=x onerror")):
        browser.open(path)
        browser.click(first)
        browser.text("Regression: </script>" if path == dashboard else "Remedy: </script>")
        assert browser.evaluate("!window.owned && !document.querySelector('#owned, img[src=x]')")
        assert browser.fetched == []


@pytest.mark.slow
def test_the_browser_would_notice_a_request(tmp_path, browser):
    (tmp_path / "page.html").write_text('<script src="beside.js"></script>')
    browser.open(tmp_path / "page.html")
    assert browser.fetched == [(tmp_path / "beside.js").as_uri()]
    policy = """<meta http-equiv=Content-Security-Policy content="default-src 'unsafe-inline'">"""
    (tmp_path / "strict.html").write_text(f"{policy}<script>fetch('beside.js').catch(() => done = 1)</script>")
    browser.open(tmp_path / "strict.html")
    browser.wait_for("window.done")
    assert browser.fetched


def test_allure_is_given_the_verdicts_that_the_merge_keeps(tmp_path):
    write_run(tmp_path, [entry(outcome="fail"), entry("latency", "lab-fault", board=None)])
    write_run(tmp_path, [*passing(), entry("latency"), entry(case="other", board=SIBLING)])
    write_run(tmp_path, [entry(board=SIBLING)])
    stage(merge(load_runs([tmp_path], tmp_path)), tmp_path / "staged", [subject(soc="imx8mp")])
    tests = [json.loads(path.read_text()) for path in (tmp_path / "staged").glob("*-result.json")]
    identities = {
        (test["name"], *(p["value"] for p in test.get("parameters", ()) if not p.get("excluded"))): test["status"]
        for test in tests
    }
    assert len(identities) == len(tests) == 7
    assert identities["net-imx8mp-parity",] == "unknown"
    assert identities["net-imx95-parity", "evk-a"] == "failed"
    assert identities["net-imx95-parity", "evk-b"] == identities["net-imx95-latency",] == "passed"
