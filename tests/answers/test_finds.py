import numpy as np
import pytest
from PIL import Image

from fixtures.models import FOLDER, squares
from hil.answers import recognise
from hil.answers.kinds import Classes, ClassMap
from hil.checks import Recorded
from hil.checks.finds import CHECK
from hil.checks.finds.expected_answers import ExpectedAnswer, ExpectedClass
from hil.errors import UsageError
from hil.release.runs import load_runs
from hil.suite import load_suite
from tests.answers.built import model, output
from tests.support.project import Project, on_host, simulated

FOUR = str(FOLDER / "pictures/squares_1.png")
SHOWN = {FOUR: {"Red": 2, "1": 1}}


def finding(finds, name="squares", **keys):
    return on_host(name, expect={"finds": finds}, **keys)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("finds"))
    project.boards(host={"soc": "host", "local": True}, plus=simulated("imx8mp", "vx"))
    wide = Image.new("RGB", (192, 64), "grey")
    wide.paste(squares.scene(1)[0], (64, 0))
    wide.save(project.folder / "wide.png")
    project.write("names.txt", "<b>rouge</b>\nvert\nbleu\n")
    project.suite(
        healthy=finding(SHOWN),
        cropped=finding({"wide.png": {"vert": 1}}, inputs={"resize": "crop"}, labels="names.txt"),
        stretched=finding({"wide.png": {"<b>rouge</b>": 2}}, labels="names.txt"),
        strict=finding({**SHOWN, "min_score": 0.999}),
        broken=finding(SHOWN) | {"targets": {"imx8mp": {"delegates": ["vx"]}}, "env": {"STANDIN_FAULT": "zeros"}},
        misspelt=finding({FOUR: "gren"}),
        missing=finding({"nothing.png": "red"}),
        counted=finding({FOUR: {"3": 1}}, "classifier_int8"),
        embedding=finding({FOUR: "3"}, "healthy_source"),
        wrong_task=finding(SHOWN, task="Pose"),
    )
    finished = project.pytest("-m", "finds")
    finished.project = project
    yield finished
    project.close()


def test_what_a_picture_shows_is_found(run):
    assert [name for name, outcome in run.outcomes.items() if outcome == "passed"] == [
        "healthy-host-finds",
        "cropped-host-finds",
    ], run


@pytest.mark.parametrize(
    ("item", "words"),
    [
        ("stretched-host", "misses this on the host's CPU too"),
        ("strict-host", "squares_1.png: Red: expected 2, found 0"),
        ("broken-imx8mp", "The host's CPU finds what is expected"),
        ("misspelt-host", "no class 'gren'. Did you mean 'green'?"),
        ("missing-host", "nothing.png: no file matches"),
        ("counted-host", "counts no objects"),
        ("embedding-host", "`finds` needs classes"),
        ("wrong_task-host", "It looks like `task: detect`"),
    ],
)
def test_a_failure_says_why(run, item, words):
    assert words in run.messages[f"{item}-finds"], run


def test_a_failure_is_drawn_from_the_record(run):
    (record,) = load_runs([], run.project.folder / "reports")
    result = next(entry.result for entry in record.entries if entry.result.subject.case == "stretched")
    (picture,) = CHECK.pictures(Recorded(result.verdict, result.job, result.evidence, ""))
    assert (picture.svg.count("data:image/jpeg"), "&lt;b&gt;rouge" in picture.svg) == (2, True)


@pytest.mark.parametrize(
    ("answer", "miss"),
    [
        (Classes(np.array([0.6, 0.4])), None),
        (Classes(np.array([0.4, 0.6])), "cat (0.40) is behind class 1 (0.60)"),
        (Classes(np.zeros(2)), "cat (0.00) ties with class 1 (0.00)"),
        (ClassMap(np.arange(100)), None),
        (ClassMap(np.arange(200)), "cat: expected on 1% of the pixels, found 0.5%"),
    ],
)
def test_a_name_alone(answer, miss):
    task = recognise(model(output((1, 2), "SOFTMAX")))
    assert ExpectedAnswer((), (ExpectedClass("cat", (0,), None),)).misses(answer, task) == ([miss] if miss else [])


@pytest.mark.parametrize("finds", [True, "a.jpg", {"min_score": 0.5}, {"a.jpg": None}, {"a.jpg": {"cat": -1}}])
def test_an_expectation_that_asks_nothing_clear_is_refused(project, finds):
    with pytest.raises(UsageError, match=r"test_models.yaml:\d+: .*street.jpg: \{person: 2\}"):
        load_suite(project.suite(case=finding(finds)))


def test_the_committed_pictures_are_the_generated_ones():
    for seed in range(3):
        assert np.array_equal(Image.open(FOLDER / f"pictures/squares_{seed}.png"), squares.scene(seed)[0])
