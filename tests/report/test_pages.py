import os
import time
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from hil.checks import Change
from hil.report.markdown import plain
from hil.text import percent
from tests.report.project import hil
from tests.report.reading import Page
from tests.report.records import CHECKS, SIBLING, entry, hostile_run, passing, subject, write_run, write_suite

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def tags(html):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(html)
    return found


def report(root, run):
    done = hil(root, "report", "--no-allure", run)
    assert done.status == 0, done.err
    return (run / "release.html").read_text(), (run / "summary.md").read_text()


def test_failures_come_first_with_their_causes(tmp_path):
    entries = [
        *passing("aaa"),
        entry(case="mmm", outcome="lab-fault"),
        entry(case="zzz", outcome="fail", text="off by 9"),
    ]
    for text in report(tmp_path, write_run(tmp_path, entries)):
        assert max(text.index("zzz"), text.index("output-mismatch")) < text.index("mmm") < text.index("aaa")
        assert "off by 9" in text
        assert "imulated" not in text.replace(".simulated", "")


def test_the_matrix_has_each_figure_and_what_never_ran(tmp_path):
    write_suite(tmp_path, socs=("imx95", "imx8mp"))
    same = replace(entry("latency"), change=Change("same", since="6.6"))
    page, summary = report(tmp_path, write_run(tmp_path, [*passing(), same]))
    assert "| evk-a | pass | 100% | 10 ms | 1 step | same: latency; not compared: share, parity |" in summary
    assert "**not run** net on imx8mp: ops_resolved, delegation, parity" in summary
    assert "| net | imx8mp |  | not run |" in summary
    for expected in ("100%", "10 ms", "1 step", "not compared", "not run", "3 never ran"):
        assert expected in page


@pytest.mark.parametrize(("each_board", "columns"), [(False, 1), (True, 2)])
def test_siblings_get_a_column_each_only_when_each_ran_every_case(tmp_path, each_board, columns):
    run = write_run(tmp_path, passing() + passing("b", board=SIBLING), each_board=each_board)
    report(tmp_path, run)
    assert len(Page(run / "release.html").select(".matrix thead th")) == 1 + columns


def test_hostile_text_stays_text(tmp_path):
    run = hostile_run(tmp_path)
    page, summary = report(tmp_path, run)
    for html in (page, MARKDOWN.render(summary)):
        assert "owned" in html
        assert [tag for tag, _ in tags(html)].count("script") == (html is page)  # the page's own
        for _, attributes in tags(html):
            assert attributes.get("id") != "owned"
            assert (attributes.get("src") or attributes.get("href") or "#").startswith(("data:", "#", "release-files/"))
    printed = [hil(tmp_path, *words).out for words in (["gate"], ["report", "--no-allure"], ["compare", run, run])]
    for text in (page, summary, *printed):
        assert not set(text) & set("\x1b\x00\u202e")
        assert "simulated" in text.lower()


@given(st.text(st.sampled_from("ab_*`[]()<>!|\\~&#@:/;=-+. \n1"), min_size=1, max_size=30))
def test_markdown_renders_any_text_as_itself(text):
    tokens = MARKDOWN.parse(f"| x | y |\n|---|---|\n| {plain(text)} | end |")
    cell, last = [token for token in tokens if token.type == "inline"][2:]
    assert {child.type for child in cell.children} <= {"text"}
    assert "".join(child.content for child in cell.children).replace("\u200b", "") == " ".join(text.split())
    assert last.content == "end"


@pytest.mark.parametrize(("share", "text"), [(0, "0%"), (0.001, "1%"), (0.5, "50%"), (0.999, "99%"), (1, "100%")])
def test_only_all_is_a_hundred_percent(share, text):
    assert percent(share) == text


def test_without_allure_the_page_is_written_and_the_way_to_get_it_told(tmp_path, monkeypatch):
    run = write_run(tmp_path, passing())
    monkeypatch.setenv("PATH", str(tmp_path))
    done = hil(tmp_path, "report")
    assert done.status == 0
    assert "npm install --global allure@3." in done.out
    assert "allure.html" not in (run / "release.html").read_text()
    assert hil(tmp_path, "report", "--allure", "nowhere/allure").status == 2


def test_allure_2_is_not_taken_for_allure_3(tmp_path, monkeypatch):
    write_run(tmp_path, passing())
    (tmp_path / "allure").write_text("#!/bin/sh\necho 2.46.2\n")
    (tmp_path / "allure").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    assert "is not a working Allure 3: it says '2.46.2'" in hil(tmp_path, "report").out


def test_a_folder_that_cannot_be_written_gets_one_message(tmp_path):
    write_run(tmp_path, passing())
    (tmp_path / "file").touch()
    done = hil(tmp_path, "report", "--no-allure", "--out", "file/out")
    assert (done.status, done.err.count("\n")) == (2, 1)


def test_2000_results_render_in_under_10_seconds(tmp_path):
    socs, cases = ("imx95", "imx8mp"), [f"model{number}" for number in range(250)]
    write_suite(tmp_path, cases, socs)
    entries = [
        entry(check, "pass" if number % 5 else "fail", case=case, soc=soc, text=f"{case} {check} " * 50)
        for number, case in enumerate(cases)
        for soc in socs
        for check in (*CHECKS, "latency")
    ]
    run = write_run(tmp_path, entries, plan=(subject(case="model0"),))
    began = time.process_time()  # not the wall's time, which a busy machine stretches
    page, summary = report(tmp_path, run)
    assert time.process_time() - began < 10
    assert "400 fail, 1600 pass" in page
    assert len(summary) < 65_536
    assert "more on the release page" in summary
