"""Clips, pictures in memory and the advice on ranges, as a user meets them."""

import numpy as np
import pytest
from PIL import Image

from hil.release.runs import load_runs
from hil.surgery.graph import DraftGraph, options, serialize
from tests.support.project import Project

ADVICE = "write `mean: 0` and `std: 1` under `inputs`"
TESTS = """
import numpy as np
import pytest
from PIL import Image

@pytest.mark.host
def test_pictures(board):
    pixels = np.full((20, 30, 3), (10, 200, 30), "uint8")
    as_file = board.run("colours.tflite", inputs={"files": "green.png"}).outputs[0]
    for given in (pixels, Image.open("green.png")):
        assert np.array_equal(board.run("colours.tflite", inputs=given).outputs[0], as_file)
    assert as_file.max() < 0.4 < 0.9 < board.run("colours.tflite", inputs={"files": pixels, "std": 1}).outputs[0][0, 1]
"""


def colours():
    """It names a picture's colour, from values of 0 to 255. To smaller ones it says red."""
    graph = DraftGraph()
    weights = graph.constant("weights", np.tile(np.eye(3, dtype="float32"), 64) * 5 / 64 / 255)
    bias = graph.constant("bias", np.array([0.1, 0, 0], "float32"))
    logits = graph.tensor("logits", "float32", (1, 3))
    image = graph.input("image", "float32", (1, 8, 8, 3))
    graph.op("FULLY_CONNECTED", [image, weights, bias], [logits], options("FullyConnected"))
    graph.op("SOFTMAX", [logits], [graph.output("scores", "float32", (1, 3))], options("Softmax", beta=1.0))
    return serialize(graph)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("pictures"))
    project.boards(host={"soc": "host", "local": True})
    (project.folder / "colours.tflite").write_bytes(colours())
    green, blue = (Image.new("RGB", (30, 20), colour) for colour in ((10, 200, 30), "blue"))
    green.save(project.folder / "green.png")
    green.save(project.folder / "clip.gif", save_all=True, append_images=[blue])
    project.write("names.txt", "red\ngreen\nblue\n")
    project.write("test_python.py", TESTS)
    case = {
        "model": "colours.tflite",
        "labels": "names.txt",
        "targets": {"host": {"delegates": ["xnnpack"]}},
        "expect": {"finds": {"clip.gif": "green"}},
    }
    project.suite(
        dark=case | {"inputs": {"files": "clip.gif"}}, right=case | {"inputs": {"files": "clip.gif", "std": 1}}
    )
    finished = project.pytest("-k", "finds or parity or test_pictures")
    finished.project = project
    yield finished
    project.close()


def test_board_run_takes_pictures(run):
    assert run.outcomes["test_pictures"] == "passed", run


def test_a_better_range_is_named_only_where_there_is_one(run):
    (record,) = load_runs([], run.project.folder / "reports")
    verdicts = {(each.result.subject.case, each.result.subject.check): each.result.verdict for each in record.entries}
    assert ADVICE in run.messages["dark-host-finds"], run
    assert verdicts["dark", "parity"].outcome == "pass"
    assert "hardly responds" in verdicts["dark", "parity"].summary
    assert ADVICE in verdicts["dark", "parity"].details[0]
    assert "These pictures" not in run.messages["right-host-finds"] + str(verdicts["right", "parity"].details)


def test_each_frame_is_judged(run):
    assert "clip.gif[1]: green (0.01) is behind blue" in run.messages["right-host-finds"], run
