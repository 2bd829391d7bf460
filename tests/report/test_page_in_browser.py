"""The release page of eight boards in Chromium: on paper, on a phone, filtered, and without its script."""

from dataclasses import replace

import pytest

from tests.report.project import hil
from tests.report.records import CHECKS, REAL, entry, write_run

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]
BOARDS = [replace(REAL, name=f"evk-{letter}") for letter in "abcdefgh"]
CASES = [f"model{number:02}" for number in range(24)]
VISIBLE = "[...document.querySelectorAll('{}')].filter(e => e.checkVisibility()).length"


def results(later):
    """In the later release each model fails parity on one board, and the last also loses a node on the first board."""
    for number, case in enumerate(CASES):
        for board in BOARDS:
            for check in CHECKS:
                fails = later and check == "parity" and board is BOARDS[number % 8]
                on_cpu = (8,) if later and (case, board) == (CASES[-1], BOARDS[0]) else ()
                made = entry(check, "fail" if fails else "pass", case=case, board=board, on_cpu=on_cpu)
                if fails:
                    evidence = replace(made.result.evidence, log=f"last words of {case}")
                    made = replace(made, result=replace(made.result, evidence=evidence))
                yield replace(made, item=f"{made.item}@{board.name}", pinned_to=board.name)


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    root = tmp_path_factory.mktemp("eight")
    for label in ("old", "new"):
        write_run(root, list(results(label == "new")), label=label, each_board=True)
    return root / hil(root, "report", "--no-allure", "--json", "--against", "old").json["page"]


def choose(browser, **values):
    settings = "".join(
        f"form.elements.{name}.{'checked' if value is True else 'value'} = {1 if value is True else repr(value)};"
        for name, value in values.items()
    )
    browser.evaluate(f"form.reset(); {settings} form.dispatchEvent(new Event('input'))")
    return [browser.evaluate(VISIBLE.format(part)) for part in (".problem", ".result", ".matrix thead th")]


def is_in_view(browser, selector):
    """Its middle is on the screen, and nothing covers it."""
    return browser.evaluate(
        f"(e => (r => e.contains(document.elementFromPoint(r.x + r.width / 2, r.y + r.height / 2)))"
        f"(e.getBoundingClientRect()))(document.querySelector('{selector}'))"
    )


@pytest.mark.parametrize("scripts", [True, False])
def test_a_printout_has_everything_whatever_is_folded_or_filtered(browser, page, tmp_path, scripts):
    browser.open(page, scripts=scripts)
    assert browser.evaluate(VISIBLE.format(".filters")) == scripts
    assert browser.evaluate(VISIBLE.format(".result")) == 192
    if scripts:
        choose(browser, search="model03", board="b3")
    text = browser.printed(tmp_path / "page.pdf")
    for case in CASES:
        assert f"last words of {case}" in text
    for board in BOARDS:
        assert (text.count(f"PASS {board.name}"), text.count(f"FAIL {board.name}")) == (21, 3)
    assert text.count("Release new: gate blocked") == text.count("Page ") > 1
    assert "Name Date Signature" in text
    assert browser.fetched == []


def test_search_and_filters(browser, page):
    browser.open(page)
    assert choose(browser) == [0, 192, 9], "so many problems start folded under their cause"
    assert choose(browser, failures=True) == [24, 24, 9]
    assert choose(browser, changes=True) == [24, 25, 9]
    assert choose(browser, changes=True, check="c1") == [0, 1, 9]
    assert choose(browser, failures=True, check="c1") == [0, 0, 9]
    assert choose(browser, board="b7") == [3, 24, 2]
    assert choose(browser, search="MODEL05") == [1, 8, 9]
    assert choose(browser, search="model05 evk-c") == [0, 1, 9]
    assert "Showing 1 of 24 models" in browser.text()
    assert choose(browser) == [0, 192, 9]


@pytest.mark.parametrize("scripts", [True, False])
@pytest.mark.parametrize("width", [390, 1280])
def test_the_matrix_keeps_model_and_board_in_view_and_back_returns_to_the_row(browser, page, width, scripts):
    browser.open(page, width, 800, scripts)
    assert browser.evaluate("document.documentElement.scrollWidth") == width
    row = ".matrix tbody tr:nth-child(16)"
    link = f"{row} td:last-child a"
    browser.evaluate(f"document.querySelector('{link}').scrollIntoView({{block: 'center', inline: 'end'}})")
    browser.evaluate("document.querySelector('#matrix .scroller').scrollIntoView()")
    assert all(is_in_view(browser, part) for part in (link, f"{row} th", ".matrix thead th:last-child"))
    assert browser.evaluate(f"getComputedStyle(document.querySelector('{link}')).textDecorationLine") == "underline"
    browser.evaluate(f"document.querySelector('{link}').click()")
    browser.wait_for(VISIBLE.format(".problem[open] pre"))
    assert browser.evaluate("document.querySelector('.problem[open] b').textContent").startswith("model15")
    assert not is_in_view(browser, link)
    if scripts:
        browser.evaluate("history.back()")
    else:
        browser.evaluate("document.querySelector('.problem[open] a.screen').click()")
    browser.wait_for("location.hash.startsWith('#row')")
    browser.wait_for(
        f"(r => r.top > 0 && r.bottom < innerHeight)(document.querySelector('{link}').getBoundingClientRect())"
    )
    assert is_in_view(browser, link)
