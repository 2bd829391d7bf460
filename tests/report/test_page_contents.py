"""What the release page says of classes, units, counts and models that used to work."""

from dataclasses import replace

import pytest

from hil.checks import Figure
from hil.checks.baseline import UNIT_OF
from hil.checks.registry import CHECKS
from hil.release.baselines import Baselines
from tests.report.records import HOSTILE, SIMULATED, entry, judged, passing, scored, write_run
from tests.report.test_baselines import timed
from tests.report.test_changes import page


@pytest.fixture(params=["baseline", "run"])
def compared(request, tmp_path):
    """Gives the page of later results, compared with a baseline as they ran or with an earlier run afterwards."""

    def make(earlier, later):
        if request.param == "run":
            write_run(tmp_path, earlier, label="a")
            write_run(tmp_path, later, label="b")
            return page(tmp_path, "--against", "a")
        baselines = Baselines(tmp_path / "baselines", "a")
        baselines.approve(earlier)
        write_run(tmp_path, [judged(baselines, one) for one in later], label="b")
        return page(tmp_path)

    return make


def with_verdict(made, **fields):
    return replace(made, result=replace(made.result, verdict=replace(made.result.verdict, **fields)))


def test_a_passing_set_shows_each_class_beside_the_earlier_score(compared):
    shown = compared([scored(cat=0.2, dog=1.0, owl=2 / 3)], [scored(cat=0.4, dog=0.9, owl=2 / 3, new=0.8)])
    assert "pass net on imx95" in shown.section("classes")
    assert "top-1 by class, largest drop from a first" in shown.section("classes")
    assert shown.texts("#classes tr") == [
        "class examples top-1 a change",
        "dog 10 0.900 1.000 -0.100",
        "owl 10 0.667 0.667 +0.000",
        "new 10 0.800",
        "cat 10 0.400 0.200 +0.200",
    ]


@pytest.mark.parametrize(
    ("reference", "title", "order"),
    [
        (None, "lowest first", ["cat", "dog"]),
        ({"cat": 0.3, "dog": 1.0}, "largest drop from the reference first", ["dog", "cat"]),
    ],
)
def test_classes_are_in_the_order_that_the_title_gives(tmp_path, reference, title, order):
    write_run(tmp_path, [scored("fail", reference, dog=0.8, cat=0.3)])
    shown = page(tmp_path)
    assert title in shown.section("classes")
    assert shown.texts("#classes td:first-child") == order
    (link,) = shown.select(".problem a[href^='#classes']")
    assert shown.select(f"#classes {link['href']}")


def test_the_name_of_a_class_stays_text(tmp_path):
    write_run(tmp_path, [scored(**{HOSTILE: 0.5})])
    shown = page(tmp_path)
    assert '<b id="owned">' in shown.section("classes")
    assert shown.select("#owned, img") == []


def test_a_card_names_the_ops_left_on_the_cpu(tmp_path):
    write_run(tmp_path, [entry(outcome="fail", case="some", on_cpu=(7, 8)), entry(outcome="fail", case="none")])
    shown = page(tmp_path)
    assert "Left on the CPU: FULLY_CONNECTED (node 7), SOFTMAX (node 8)" in shown.card("some")
    assert "Left on the CPU: nothing" in shown.card("none")


def test_a_card_says_its_summary_and_its_change_once(compared):
    wrong = entry(outcome="fail", figures={"max_steps": 90}, text="the boxes have moved")
    card = compared([entry()], [with_verdict(wrong, details=("Traceback", "  again()", "  again()"))]).card("net")
    assert card.count("the boxes have moved") == 3, "as the summary, in the remedy and in the log"
    assert (card.count("largest error in steps 1 → 90"), card.count("again()")) == (1, 2)


@pytest.mark.parametrize(
    ("later", "worked_before"),
    [
        (entry(outcome="fail", figures={"max_steps": 90}), True),
        (entry(outcome="fail", figures={"answer_distance": 1.0}), True),  # No figure can be compared.
        (entry(outcome="fail", figures={}), True),
        (entry(figures={"max_steps": 90}), False),  # It is worse, but within the case's limits.
    ],
)
def test_a_model_that_now_gives_wrong_answers_worked_before(compared, later, worked_before):
    assert ("Worked before" in compared([entry()], [later]).text) == worked_before


def test_a_new_model_an_old_failure_or_a_tighter_limit_is_not_said_to_have_worked_before(tmp_path):
    baselines = Baselines(tmp_path / "baselines", "a")
    baselines.approve([entry(case="tighter")])
    write_run(tmp_path, [entry(outcome="fail")], label="a")
    later = [entry(outcome="fail", case="tighter"), entry(outcome="fail", figures={"max_steps": 90})]
    write_run(tmp_path, [judged(baselines, one) for one in later], label="b")
    assert "Worked before" not in page(tmp_path).text + page(tmp_path, "--against", "a").text


def test_passed_but_worse_leads_only_to_cells_that_did_not_fail(tmp_path):
    write_run(tmp_path, [*passing("fails"), *passing("passes")], label="a")
    worse = [entry("delegation", case=case, on_cpu=(8,)) for case in ("fails", "passes")]
    write_run(tmp_path, [*worse, entry(outcome="fail", case="fails"), entry(case="passes")], label="b")
    shown = page(tmp_path, "--against", "a")
    assert "Passed, but worse than before: 1" in shown.text
    (link,) = shown.select("#changed a")
    assert shown.texts(f"{link['href']} .badge") == ["pass"]
    assert "1 node left the accelerator" in shown.cell("fails", "imx95")


def test_the_count_of_simulated_results_is_explained(tmp_path):
    write_run(tmp_path, [*passing(board=SIMULATED), entry(outcome="fail", case="bad", board=SIMULATED), timed(10)])
    shown = page(tmp_path)
    for text in (shown.text, shown.path.with_name("summary.md").read_text()):
        assert "1 failed, 3 simulated" in text
        assert "4 of 5 results came from simulated boards" in text
        assert 'counts 1 of them by what went wrong, and the other 3 as "simulated"' in text


@pytest.mark.parametrize(
    ("check", "earlier", "now", "words"),
    [
        ("parity", {"max_steps": 0, "answer_distance": 0}, {"answer_distance": 1}, ("100.0% apart", "0.0% apart")),
        ("parity", {"max_steps": 0}, {"max_steps": 90, "answer_distance": 1}, ("100.0% apart", "")),
        ("parity", {"max_steps": 7, "answer_distance": 0.2}, {"max_steps": 1}, ("1 step", "7 steps")),
        ("parity", {"max_steps": 2, "max_abs": 0.5}, {"max_steps": 0, "max_abs": 0.1}, ("0.1 abs", "0.5 abs")),
        ("accuracy", {"top1": 0.5, "top5": 0.9}, {"top5": 0.8, "top1": 0.4}, ("top-5 0.800", "0.900")),
        ("accuracy", {"top1": 0.4001}, {"top1": 0.4}, ("top-1 0.400", "")),
        ("accuracy", {"map": 0.5}, {"top1": 0.4}, ("top-1 0.400", "")),
    ],
)
def test_an_earlier_figure_is_in_the_unit_of_the_later(check, earlier, now, words):
    assert (CHECKS[check].cell(now), CHECKS[check].earlier_cell(now, earlier)) == words


@pytest.mark.parametrize(("unit", "in_figures"), [("frames/s", "30 frames/s"), ("Hz", "\N{EN DASH}")])
def test_a_python_tests_figure_is_named_once_and_keeps_its_earlier_unit(compared, unit, in_figures):
    def measured(value, unit):
        declared = {"fps": Figure("fps", unit, "higher")}
        return with_verdict(entry("measure", figures={"fps": value}), declared=declared, basis={f"{UNIT_OF}fps": unit})

    shown = compared([measured(30, unit)], [measured(18, "frames/s")])
    assert shown.texts(".result dl") == [f"fps 18 frames/s was 30 {unit}"]
    assert shown.texts(".figures td.number")[1] == in_figures
