"""The release page of eight boards in Chromium: on paper, on a phone, filtered, and without its script."""

import re
import subprocess
from dataclasses import replace

import pytest
from PIL import Image

from hil.checks import Picture
from hil.drawing import photos
from hil.report import cards
from tests.report.project import hil
from tests.report.records import CHECKS, REAL, entry, passing, scored, write_run

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]
BOARDS = [replace(REAL, name=f"evk-{letter}") for letter in "abcdefgh"]
CASES = [f"model{number:02}" for number in range(24)]
CHATTER = "it goes on\n" * 30
WIDE = 2200  # Eight boards fit side by side.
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
                    evidence = replace(made.result.evidence, log=f"{CHATTER}last words of {case}")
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
    """The middle of its first line is on the screen, and nothing covers it."""
    return browser.evaluate(
        f"(e => (r => e.contains(document.elementFromPoint(r.x + r.width / 2, r.y + r.height / 2)))"
        f"(e.getClientRects()[0]))(document.querySelector('{selector}'))"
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
    browser.open(page, WIDE)
    assert choose(browser) == [0, 192, 9], "so many problems start folded under their cause"
    assert choose(browser, failures=True) == [24, 24, 9]
    assert choose(browser, changes=True) == [24, 25, 9]
    assert choose(browser, changes=True, check="c1") == [0, 1, 2]
    assert choose(browser, failures=True, check="c1") == [0, 0, 0]
    assert "Nothing matches" in browser.text()
    assert choose(browser, board="b7") == [3, 24, 2]
    assert choose(browser, search="MODEL05") == [1, 8, 9]
    assert choose(browser, search="model05 evk-c") == [0, 1, 2]
    assert "Showing 1 of 24 models\n" in browser.text()
    assert choose(browser, search="last words model05") == [1, 1, 2], "what finds a card finds its cell"
    assert "Showing 1 of 24 models and 1 problem\n" in browser.text()
    assert choose(browser) == [0, 192, 9]


def scroll_to(browser, selector):
    browser.evaluate(f"document.querySelector('{selector}').scrollIntoView({{block: 'center'}})")


def click(browser, selector):
    browser.evaluate(f"document.querySelector('{selector}').click()")


def view(browser):
    """A script that is true when the reader has the same filters, folds and scroll position as now."""
    state = (
        "JSON.stringify([[...new FormData(document.forms[0])], Math.round(scrollY),"
        " [...document.querySelectorAll('details, .result')].map(e => [e.open, e.checkVisibility()])])"
    )
    return f"document.forms.length && {state} == {browser.evaluate(state)!r}"


def cell_link(number):
    return f".matrix tbody tr:nth-child({number}) a"


@pytest.mark.parametrize("scripts", [True, False])
@pytest.mark.parametrize("width", [390, 1280, WIDE])
def test_the_matrix_keeps_model_and_board_in_view_and_back_returns_to_the_row(browser, page, width, scripts):
    browser.open(page, width, 800, scripts)
    assert browser.evaluate("document.documentElement.scrollWidth") == width
    row, link = ".matrix tbody tr:nth-child(16)", cell_link(16)
    scroll_to(browser, link)
    board = ".matrix thead th:last-child" if width == WIDE else f"{row} .fail .where"
    assert all(is_in_view(browser, part) for part in (link, f"{row} th", board))
    assert browser.evaluate(f"getComputedStyle(document.querySelector('{link}')).textDecorationLine") == "underline"
    click(browser, link)
    browser.wait_for(VISIBLE.format(".problem[open] .log"))
    assert browser.evaluate("document.querySelector('.problem[open] b').textContent").startswith("model15")
    assert not is_in_view(browser, link)
    if scripts:
        browser.evaluate("history.back()")
    else:
        click(browser, ".problem[open] a.screen")
    browser.wait_for(
        f"(r => r.top > 0 && r.bottom < innerHeight)(document.querySelector('{link}').getBoundingClientRect())"
    )
    assert is_in_view(browser, link)


@pytest.mark.parametrize("width", [390, 1280, WIDE])
def test_no_failure_is_hidden_in_a_box_that_scrolls(browser, page, width):
    browser.open(page, width)
    scrolls = "e => getComputedStyle(e).overflow != 'visible'"
    assert not browser.evaluate(f"[...document.querySelectorAll('#matrix, #matrix *')].some({scrolls})")
    failed = "[...document.querySelectorAll('.result.fail')].map(e => [e, e.getBoundingClientRect()])"
    below_name = "r.top - e.closest('tr').cells[0].getBoundingClientRect().bottom"
    for filters in ({}, {"failures": True}):
        choose(browser, **filters)
        places = browser.evaluate(f"{failed}.map(([e, r]) => r.width > 200 && r.right <= {width} && {below_name} < 9)")
        assert places == [True] * 24, "each failure is on the screen, and no pass comes between it and its model"


def test_back_and_forward_return_to_each_view_and_never_to_an_older_row(browser, page):
    browser.open(page, 390, 800)
    choose(browser, search="model", failures=True)
    for number in (3, 20):
        scroll_to(browser, cell_link(number))
        at_row = view(browser)
        click(browser, cell_link(number))
        assert is_in_view(browser, ".problem[open] summary")
        at_card = view(browser)
        for step, expected in (("back", at_row), ("forward", at_card), ("back", at_row)):
            browser.evaluate(f"history.{step}()")
            browser.wait_for(expected)
    browser.evaluate("scrollTo(0, 0)")
    at_top = view(browser)
    click(browser, 'nav [href="#software"]')
    browser.evaluate("history.back()")
    browser.wait_for(at_top)


def test_back_restores_the_filters_that_a_link_had_to_clear(browser, page):
    browser.open(page)
    choose(browser, search="model05", board="b5")
    filtered = view(browser)
    click(browser, 'nav [href="#changed"]')
    assert is_in_view(browser, "#changed h2")
    browser.evaluate("history.back()")
    browser.wait_for(filtered)


@pytest.mark.parametrize("width", [390, 1280])
def test_a_reload_and_a_return_from_the_whole_log_keep_the_view(browser, page, width):
    browser.open(page, width, 600)
    choose(browser, search="last words", failures=True, check="c2")
    card = ".problem:last-of-type"
    for fold in (card, f"{card} .log"):
        before = browser.evaluate("location.hash")
        click(browser, f"{fold} > summary")
        browser.wait_for(f"location.hash != {before!r}")
    scroll_to(browser, f"{card} .log a")
    reading, address = view(browser), browser.evaluate("location.hash")
    browser.load("location.reload()")
    browser.wait_for(reading)
    browser.load(f"document.querySelector('{card} .log a').click()")
    assert browser.text().strip() == f"{CHATTER}last words of model23"
    browser.load("history.back()")
    browser.wait_for(reading)
    assert is_in_view(browser, f"{card} .log a")

    browser.open(page, width, 600, fragment=address)  # as a colleague who was sent the address
    assert browser.evaluate("form.elements.search.value") == "last words"
    assert browser.evaluate(VISIBLE.format(".log a")) == 1


@pytest.mark.parametrize("fragment", ["#problem-20", "#problem-20&open=x.9999&board=gone&search=%zz<b>&=&closed="])
def test_an_address_that_names_a_card_opens_it(browser, page, fragment):
    browser.open(page, fragment=fragment)
    assert is_in_view(browser, ".problem[open] summary")
    assert browser.evaluate("document.querySelector('.problem[open] b').textContent").startswith("model20")


def test_printing_leaves_the_view_and_the_address_as_they_were(browser, page, tmp_path):
    browser.open(page)
    choose(browser, search="model03")
    before = view(browser)
    browser.printed(tmp_path / "page.pdf")
    browser.wait_for(before)
    assert browser.evaluate("location.hash") == "#search=model03"


@pytest.fixture(scope="module")
def grown(tmp_path_factory):
    """A release with 70 new models on two SoCs, a labelled set and an offline board."""
    root = tmp_path_factory.mktemp("grown")
    write_run(root, [*passing("known"), scored(cat=0.9, dog=0.8)], label="old")
    new = [one for number in range(70) for soc in ("imx95", "imx8mp") for one in passing(f"fresh{number:02}", soc)]
    unreached = {"board": None, "meant_for": (replace(REAL, name="rb5"),), "soc": "snapdragon", "text": "no route"}
    offline = [entry(outcome="lab-fault", case=case, **unreached) for case in ("known", "fresh07")]
    write_run(root, [*passing("known"), scored(cat=0.9, dog=0.7), *new, *offline], label="new")
    return root / hil(root, "report", "--no-allure", "--json", "--against", "old").json["page"]


def test_a_search_shows_only_the_names_that_match_and_finds_an_offline_board(browser, grown):
    browser.open(grown)
    names = VISIBLE.format("#not-compared [data-tags]")
    assert choose(browser, search="fresh07")[:2] == [1, 3]
    assert browser.evaluate(names) == 1
    choose(browser, search="fresh")
    assert (browser.evaluate(names), browser.evaluate(VISIBLE.format("#not-compared summary"))) == (0, 1)
    assert choose(browser, search="offline")[:2] == [1, 2]
    choose(browser, search="not compared frésh07")
    assert browser.evaluate(names) == 1


def test_a_printout_has_accuracy_by_class_and_names_an_uncompared_case_once(browser, grown, tmp_path):
    browser.open(grown)
    text = browser.printed(tmp_path / "page.pdf")
    assert "dog 10 0.700 0.800 -0.100" in text
    assert re.findall(r"fresh\d\d", text[text.rindex("Not compared") :]) == [f"fresh{n:02}" for n in range(70)]


def test_the_labels_of_a_tall_picture_can_be_read_on_paper(browser, tmp_path, monkeypatch):
    rows = [("heading", [photos.panel("caption", photos.LabelledPhoto(Image.new("RGB", (9, 9))))] * 3)] * 4
    monkeypatch.setattr(cards, "pictures_of", lambda *_: [Picture("worst", photos.gallery("Worst", "", rows))])
    run = write_run(tmp_path, [entry(outcome="fail")])
    hil(tmp_path, "report", "--no-allure")
    browser.open(run / "release.html")
    browser.printed(tmp_path / "page.pdf")
    boxes = subprocess.check_output(["pdftotext", "-bbox", tmp_path / "page.pdf", "-"], text=True, timeout=60)
    found = re.findall(r'yMin="([\d.]+)" xMax="[\d.]+" yMax="([\d.]+)">caption', boxes)
    assert len(found) == 12
    assert min(float(bottom) - float(top) for top, bottom in found) > 7, "in points"
