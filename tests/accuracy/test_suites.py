"""Whole runs, on sets that the tests make and on the public ones."""

import json
import re
import shutil
from contextlib import closing
from xml.etree import ElementTree

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from PIL import Image

from fixtures.models import model_path, squares
from hil.release.runs import load_runs
from tests.report.project import allure_results
from tests.support.project import Project, simulated
from tests.support.relay import Relay
from tests.support.sshd import Sshd
from tests.support.waiting import wait_until


def figures(project, item):
    (case,) = (
        each for each in ElementTree.parse(project.folder / "junit.xml").iter("testcase") if each.get("name") == item
    )
    found = {each.get("name"): each.get("value") for each in case.iter("property")}
    return {name.split(".")[2]: float(value) for name, value in found.items() if name.startswith("hil.accuracy.")}


def on_vx(model, fault="", **accuracy):
    target = {"delegates": ["vx"], "env": {"STANDIN_FAULT": fault} if fault else None}
    model = model_path(model) if isinstance(model, str) else model
    return {
        "model": model,
        "targets": {"imx8mp": target},
        "expect": {"parity": {"skip": "not here"}, "accuracy": accuracy},
    }


def best_classes(model, inputs):
    """By LiteRT's plain kernels, with nothing of hil's."""
    interpreter = Interpreter(
        str(model), experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    )
    interpreter.allocate_tensors()
    given, answer = interpreter.get_input_details()[0], interpreter.get_output_details()[0]
    for values in inputs:
        interpreter.set_tensor(given["index"], values.reshape(given["shape"]))
        interpreter.invoke()
        yield int(interpreter.get_tensor(answer["index"]).argmax())


def write_classified(folder):
    """Pictures labelled with the classifier's own answers, except for four. Two more files have higher labels."""
    folder.mkdir()
    random = np.random.default_rng(0)
    pictures = random.integers(0, 256, (40, 2, 2, 3), np.uint8).repeat(16, 1).repeat(16, 2)
    labels = list(best_classes(model_path("classifier_int8"), (pictures - 128).view(np.int8)))
    for number, picture in enumerate(pictures):
        Image.fromarray(picture).save(folder / f"{number}.png")
    labels[:4] = [(label + 5) % 10 for label in labels[:4]]
    for name, shift in (("labels.csv", 0), ("shifted.csv", 1), ("wrong.csv", 3)):
        rows = (f"{number}.png,{label + shift}\n" for number, label in enumerate(labels) if label + shift < 10)
        (folder / name).write_text("".join(rows))


def without_green(folder):
    """The detector with its class `green` switched off, as a quantiser might leave it."""
    model = model_path("squares").read_bytes()
    interpreter = Interpreter(model_content=model)
    (bias,) = (
        interpreter.get_tensor(each["index"])
        for each in interpreter.get_tensor_details()
        if each["name"] == "scores_8/bias"
    )
    (file := folder / "blind.tflite").write_bytes(
        model.replace(bias.tobytes(), (bias * [1, 9, 1]).astype(np.int32).tobytes())
    )
    return file


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    with closing(Project(tmp_path_factory.mktemp("accuracy"))) as project:
        write_classified(project.folder / "photos")
        boxes = squares.write_labelled_set(project.folder / "scenes", 24)
        damaged = shutil.copytree(project.folder / "photos", project.folder / "damaged")
        (damaged / "30.png").write_text("not a picture")
        (project.folder / "photos/first.csv").write_text("0.png,0\n1.png,0\n2.png,0\n")
        (project.folder / "photos/guessed.csv").write_text("".join(f"{each}.png,{each % 10}\n" for each in range(40)))
        project.write("photos/last.csv", "".join(f"{each}.png,0\n" for each in range(40)))
        (on_blank,) = best_classes(model_path("classifier_int8"), [np.zeros((32, 32, 3), np.int8)])
        unbalanced = (f"{each}.png,{each if each < 10 else on_blank}\n" for each in range(40))
        project.write("photos/unbalanced.csv", "".join(unbalanced))
        project.write("folders/notes.heic", "")
        (project.folder / "folders/3").mkdir()
        shutil.copy(project.folder / "photos/0.png", project.folder / "folders/3")
        blind, labels, shifted = without_green(project.folder), "photos/labels.csv", "photos/shifted.csv"
        letterboxed = json.loads(boxes.read_text())
        for image in letterboxed["images"]:
            with Image.open(boxes.parent / image["file_name"]) as picture:
                picture.crop((0, 4, 64, 60)).resize((128, 112), Image.Resampling.NEAREST).save(
                    boxes.parent / f"wide{image['id']}.png"
                )
            image.update(file_name=f"wide{image['id']}.png", width=128, height=112)
        for each in letterboxed["annotations"]:
            each["bbox"] = [2 * each["bbox"][0], 2 * each["bbox"][1] - 8, 32, 32]
        project.boards(vx=simulated("imx8mp", "vx"))
        project.suite(
            floor=on_vx("classifier_int8", data=labels, min={"top1": 0.9}),
            too_low=on_vx("classifier_int8", data=labels, min={"top1": 0.91}, max_drop={"top1": 0}),
            frozen=on_vx("classifier_int8", "frozen", data=labels),
            few=on_vx("classifier_int8", "frozen", data=labels, limit=3),
            few_wrong=on_vx("classifier_int8", "wrong=20@3", data=labels, limit=3),
            nan=on_vx("classifier_twin_float", "after=38,nan", data="photos/last.csv", min={"top1": 0}),
            all_nan=on_vx("classifier_twin_float", "nan", data="photos/last.csv", min={"top1": 0}),
            healthy_float=on_vx("classifier_twin_float", data=labels),
            late_zeros=on_vx("classifier_int8", "after=39,zeros", data=labels, min={"top1": 0}),
            late_freeze=on_vx("classifier_int8", "frozen=38", data=labels, min={"top1": 0}),
            float_twin=on_vx(
                "classifier_int8",
                data=labels,
                max_drop={"top1": 0.2},
                reference_model=model_path("classifier_twin_float"),
            ),
            shifted=on_vx("classifier_int8", data=shifted, min={"top1": 0}),
            offset=on_vx(
                "classifier_int8",
                data=shifted,
                class_offset=-1,
                min={"top1": 0.75},
                max_drop={"top5": 0},
                reference="board-cpu",
            ),
            crash=on_vx("classifier_int8", "after=3,segfault", data=labels, min={"top1": 0}),
            damaged=on_vx("classifier_int8", data="damaged/labels.csv", min={"top1": 0}),
            dead=on_vx("classifier_int8", "zeros", data="photos/first.csv", min={"top1": 0.9}),
            guessed=on_vx("classifier_int8", data="photos/guessed.csv"),
            known_hard=on_vx("classifier_int8", data="photos/guessed.csv", min={"top1": 0.02}, max_drop={"top1": 0}),
            commonest={
                **on_vx("classifier_int8", data="photos/unbalanced.csv"),
                "inputs": {"mean": 0, "std": 1e6},
            },
            all_wrong=on_vx("classifier_int8", data="photos/wrong.csv", max_drop={"top1": 0.2}),
            top_5=on_vx("classifier_int8", data="folders", min={"top5": 0}),
            other_size=on_vx("classifier_int8", data=labels, reference_model=model_path("squares")),
            other_task=on_vx("classifier_int8", data=boxes),
            letterbox={
                **on_vx("squares", data=project.write("scenes/wide.json", letterboxed), min={"map": 0.9}),
                "inputs": {"resize": "letterbox"},
            },
            blind=on_vx(blind, data=boxes, max_drop={"map": 0.5}, reference_model=model_path("squares")),
        )
        run = project.pytest("-m", "accuracy", "--alluredir=allure", timeout=200)
        outcome = {
            name.removesuffix("-imx8mp-accuracy"): (state, run.messages[name]) for name, state in run.outcomes.items()
        }
        yield project, outcome, run.output


@pytest.mark.timeout(240)
@pytest.mark.parametrize(
    ("case", "outcome", "words"),
    [
        ("floor", "passed", ""),
        ("too_low", "failed", "accuracy-low: top-1 is 0.9000, under the floor of 0.91"),
        ("too_low", "failed", "The reference gets only 0.9000 too"),
        ("frozen", "failed", "accuracy-drop: top-1 fell from the reference's 0.9000"),
        ("few", "failed", "output-frozen"),
        ("few_wrong", "skipped", "With 3 samples, the true drop may lie on either side"),
        ("nan", "failed", "output-nan: For photos/7.png, 10 of the 10 values"),
        ("all_nan", "failed", "top-1 0.0000 on 40 samples"),
        ("healthy_float", "passed", ""),
        ("late_zeros", "failed", "output-zero"),
        ("late_freeze", "failed", "output-frozen"),
        ("float_twin", "passed", ""),
        ("shifted", "failed", "Write `class_offset: -1`"),
        ("offset", "passed", ""),
        ("crash", "failed", "crashed in invoke with SIGSEGV"),
        ("crash", "failed", "photos/10.png"),
        ("dead", "failed", "output-zero: every class has the same score in 3 of 3 samples"),
        ("guessed", "failed", "and guessing gives 0.1000"),
        ("known_hard", "passed", ""),
        ("commonest", "failed", "is 0.1000 in the mean class"),
        ("all_wrong", "failed", "so no drop could fail"),
        ("other_size", "failed", "name a `reference_model` of the same size"),
        ("blind", "failed", "the loss lies between the two model files"),
        ("damaged", "failed", "30.png: not an image"),
        ("other_task", "failed", "squares.json holds boxes, but the task of"),
        ("letterbox", "passed", ""),
        ("blind", "failed", "class-lost: most of mAP was lost for 'green' from 1.00 to 0.00"),
    ],
)
def test_verdicts(ran, case, outcome, words):
    state, message = ran[1][case]
    assert (state, words in message) == (outcome, True), message


@pytest.mark.timeout(240)
def test_the_console_shows_the_judged_score_and_what_a_passing_set_left_out(ran):
    assert re.search(r"top_5 .* pass .* top-5 [\d.]+", ran[2]), ran[2]
    assert "Left out 1 file of an unknown type" in ran[2]


@pytest.mark.timeout(240)
def test_figures_and_pictures_reach_junit_and_allure(ran):
    project, *_ = ran
    found = figures(project, "blind-imx8mp-accuracy")
    assert (found["map"], found["map_reference"], found["samples"]) == pytest.approx((2 / 3, 1, 24), abs=1e-4)
    assert found["map_drop_low"] <= found["map_drop"] <= found["map_drop_high"]
    (attached,) = (
        test["attachments"] for name, test in allure_results(project.folder / "allure").items() if "blind" in name
    )
    drawn = {each["name"]: (project.folder / "allure" / each["source"]).read_text() for each in attached}
    assert drawn["samples that got worse"].count("<image") == 12
    assert drawn["by class"].index("\ngreen ") < drawn["by class"].index("\nred ")


@pytest.mark.slow
def test_siblings_share_a_set_and_a_lost_one_changes_nothing(project, tmp_path):
    write_classified(project.folder / "photos")
    for copy in range(40, 200):
        shutil.copy(project.folder / f"photos/{copy % 40}.png", project.folder / f"photos/{copy}.png")
    labels = [line.split(",")[1] for line in (project.folder / "photos/labels.csv").read_text().split()]
    project.write("photos/labels.csv", "".join(f"{number}.png,{labels[number % 40]}\n" for number in range(200)))
    project.suite(net=on_vx("classifier_int8", "sleep=100", data="photos/labels.csv", min={"top1": 0.9}))
    with Sshd(tmp_path / "sshd") as server, closing(Relay(server.port)) as cable:
        boards = {name: simulated("imx8mp", "vx", **server.board(name)) for name in "abc"}
        boards["a"]["ssh"]["port"], boards["a"]["timeouts"] = cable.port, {"boot_s": 1}
        project.boards(**boards)
        running = project.start("-m", "accuracy", "-n", "1")
        wait_until(lambda: len(list((server.home / "a/blobs").glob("?" * 64))) == 3)  # model, sample and delegate
        uploaded = cable.bytes_to_server
        wait_until(lambda: cable.bytes_to_server > uploaded + 12 * 32 * 32 * 3)
        cable.close()
        run = project.finish(running)
    assert run.outcomes == {"net-imx8mp-accuracy": "passed"}, run
    found, (entry,) = figures(project, "net-imx8mp-accuracy"), load_runs([], project.folder / "reports")[0].entries
    assert (found["top1"], found["samples"], found["boards"]) == (0.9, 200, 3)
    assert "board 'a'" in entry.result.lab_faults[0]
    assert " of 200, about " in run.output


@pytest.mark.slow
def test_the_keyword_set_scores_as_in_a_plain_script_to_the_sample(project, public_models, public_data):
    model, table = public_models / "kws_int8.tflite", public_data / "kws/y_labels.csv"
    rows = [line.split(",") for line in table.read_text().split()]
    answers = best_classes(model, (np.fromfile(table.parent / row[0], np.int8) for row in rows))
    right = sum(answer == int(row[2]) for answer, row in zip(answers, rows, strict=True))
    project.boards(host={"soc": "host", "local": True})
    project.suite(
        kws={
            "model": model,
            "targets": {"host": {"delegates": []}},
            "expect": {"accuracy": {"data": table, "min": {"top1": 0.9}}},
        }
    )
    assert project.pytest("-m", "accuracy").status == 0
    assert round(figures(project, "kws-host-accuracy")["top1"] * len(rows)) == right


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "limits", "words"),
    [
        ("zeros", {"max_drop": {"top1": 0.6}}, "output-zero: On board b:"),
        ("wrong=20@3", {"max_drop": {"top1": 0.3}}, "accuracy-drop: on board b's"),
        ("wrong=20@3", {"min": {"top1": 0.6}}, "accuracy-drop: on board b's"),
        ("", {}, None),
    ],
)
def test_each_board_of_a_shared_set_answers_for_its_own_samples(project, fault, limits, words):
    write_classified(project.folder / "photos")
    labels = [line.split(",")[1] for line in (project.folder / "photos/labels.csv").read_text().split()]
    for copy in range(40, 280):
        shutil.copy(project.folder / f"photos/{copy % 40}.png", project.folder / f"photos/{copy}.png")
    project.write("photos/labels.csv", "".join(f"{number}.png,{labels[number % 40]}\n" for number in range(280)))
    project.suite(net=on_vx("classifier_int8", data="photos/labels.csv", **limits))
    faults = {"a": "sleep=20", "b": f"sleep=40,{fault}".rstrip(",")}
    project.boards(**{name: simulated("imx8mp", "vx", env={"STANDIN_FAULT": each}) for name, each in faults.items()})
    run = project.pytest("-m", "accuracy", "-n", "1")
    if figures(project, "net-imx8mp-accuracy")["boards"] < 2:
        pytest.skip("the machine was too busy for the sibling to join")
    message = run.messages["net-imx8mp-accuracy"]
    assert (run.outcomes["net-imx8mp-accuracy"], (words or "") in message) == ("failed" if words else "passed", True), (
        run
    )
    assert "board a's" not in message
    (entry,) = load_runs([], project.folder / "reports")[0].entries
    assert entry.board == entry.result.evidence.board.name == ("b" if words else "a")
    if fault == "zeros":
        assert project.pytest("--lf", "-m", "accuracy").outcomes == {"net-imx8mp-accuracy": "failed"}
        assert "stale" not in project.hil("gate").stdout
