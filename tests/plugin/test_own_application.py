"""The `board` fixture for a team's own program, over a real SSH server."""

import re
from xml.etree import ElementTree

import pytest

from fixtures import standins, tools
from hil.errors import UsageError
from hil.plugin.measured_figures import MeasuredFigures
from hil.release.runs import load_runs
from tests.support.own_application import OUTCOMES, run_own_application
from tests.support.project import Project
from tests.support.sshd import Sshd


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("application"))
    with Sshd(project.folder / ".sshd") as sshd:
        pushed = {
            "library": {"push": tools.c_library()},
            "delegates": {"npu": {"path": {"push": standins.build("vx")}}},
        }
        project.boards(evk={"soc": "host", **sshd.board("evk"), **pushed})
        yield project


@pytest.fixture(scope="module")
def first(lab):
    """The run, its recorded results by name, and its JUnit properties."""
    run = run_own_application(lab, "--hil-reports=first")
    results = {entry.result.subject.name: entry.result for entry in load_runs([], lab.folder / "first")[0].entries}
    properties = ElementTree.parse(lab.folder / "junit.xml").iter("property")
    return run, results, {each.get("name"): each.get("value") for each in properties}


def test_outcomes(first):
    assert first[0].outcomes == OUTCOMES, first[0]


def test_a_failed_command_is_diagnosed(first):
    run, results, _ = first
    assert "libovx.so is not installed" in run.output
    assert results["test_app_that_fails-host-test"].verdict.causes[0].code == "library-missing"
    assert "version-mismatch" in run.messages["test_app_that_only_warns"]


def test_each_of_two_models_has_its_own_result(first):
    run, results, _ = first
    assert results["test_pipeline-host-test"].evidence is None
    for model in ("detector.tflite", "classifier_int8.tflite"):
        assert results[f"test_pipeline: {model} on xnnpack-host-test"].job.model.name == model
        assert re.search(rf"test_pipeline: {model} on xnnpack .* ~[\d.]+ ms", run.output)


def test_figures_reach_the_record_junit_and_the_terminal(first):
    run, results, properties = first
    assert results["test_app-host-measure"].verdict.figures == {"fps": 30, "memory": 12.5}
    assert (properties["hil.measure.fps"], properties["hil.measure.memory"]) == ("30.0", "12.5")
    assert "fps 30 frames/s" in run.output


@pytest.mark.slow
def test_figures_are_held_to_the_baseline_and_reach_the_page(lab):
    def run(fps):
        return run_own_application(lab, "test_app.py::test_app", FPS=fps)

    assert run("30").status == 0
    assert (approved := lab.hil("approve")).returncode == 0, approved
    worse = run("20").messages["test_app"]
    assert "fps 30 frames/s -> 20 frames/s, against" in worse, "and memory, within its tolerance, is not named"
    lab.hil("report", "--no-allure")
    (page,) = lab.folder.glob("reports/**/*.html")
    assert "<dt>fps</dt><dd><b>20 frames/s</b>" in page.read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("fps", "fast", "", "lower", 0.1), "a name and a number"),
        (("<b>", 1, "", "lower", 0.1), "not a usable name"),
        (("fps", float("nan"), "", "lower", 0.1), "finite"),
        (("fps", 1, "", "more", 0.1), "'lower', 'higher' or None"),
        (("fps", 1, "", "lower", -1), "share of the approved value"),
        (("memory", 1, "", "lower", 0.1), "already reported"),
    ],
)
def test_a_figure_that_cannot_be_recorded_is_refused(arguments, message):
    figures = MeasuredFigures()
    figures.add("memory", 2, "MB", None, 0)
    with pytest.raises(UsageError, match=message):
        figures.add(*arguments)
    assert figures.verdict().figures == {"memory": 2}
