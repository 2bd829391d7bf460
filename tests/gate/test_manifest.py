"""Edits after a passing run that the gate must notice. These go through real pytest, on boards that are `host`."""

import shutil

import numpy as np
import pytest
from PIL import Image

from fixtures import standins, tools
from fixtures.models import FOLDER, model_path
from hil.surgery.graph import DraftGraph, serialize
from tests.gate.test_complete_runs import ON_VX, blockers, gate, with_vx
from tests.report.project import hil
from tests.support.project import on_host

pytestmark = pytest.mark.slow
DATA = {("stale", "the data of net-host-accuracy")}


def blockers_after(project, file, text):
    """`text` None deletes the file. It is put back afterwards."""
    path = project.folder / file
    before = path.read_bytes() if path.exists() else None
    path.unlink() if text is None else path.write_text(text)
    found = gate(project)["blockers"]
    path.unlink() if before is None else path.write_bytes(before)
    return {(blocker["reason"], blocker["name"]) for blocker in found}, " ".join(one["message"] for one in found)


def save_pictures(folder, names, mode="RGB"):
    folder.mkdir(parents=True)
    for number, name in enumerate(names):
        Image.new(mode, (32, 32), number).save(folder / f"{name}.png")


def test_any_edit_to_a_yolo_set_is_noticed_even_one_that_breaks_it(project):
    save_pictures(project.folder / "set/images", "abc")
    project.write("set/data.yaml", "val: images\nnames: [red, green, blue]")
    for name in "ab":
        project.write(f"set/labels/{name}.txt", "0 .5 .5 .2 .2")
    case = on_host(expect={"accuracy": {"data": "set", "min": {"map": 0}, "limit": 2}, "parity": {"skip": "slow"}})
    project.suite(net={**case, "model": FOLDER / "squares.tflite"})
    assert (done := project.pytest()).status == 0, done
    assert blockers(project) == set()
    for file, text, words in [
        ("set/labels/a.txt", "99 .5 .5 .2 .2", "set/labels/a.txt: it has changed"),
        ("set/labels/b.txt", None, "set/labels/b.txt: it has been deleted"),
        ("set/labels/c.txt", "1 .5 .5 .2 .2", "set/labels/c.txt: it has been added"),
        ("set/data.yaml", "val: images\nnames: [green, red, blue]", "set/data.yaml: it has changed"),
        ("set/data.yaml", None, "set/data.yaml: it has been deleted"),
        *((f"set/images/{name}.png", None, "set/images") for name in "abc"),
    ]:
        found, message = blockers_after(project, file, text)
        assert (found, words in message) == (DATA, True), (file, message)
    assert blockers_after(project, "set/labels.cache", "as Ultralytics leaves it")[0] == set()
    shutil.rmtree(project.folder / "set/images")
    found = gate(project)
    assert (found["blockers"], [note["name"] for note in found["unverified"]]) == ([], [name for _, name in DATA])


def test_the_names_beside_masks_count(project):
    save_pictures(project.folder / "set/images", "ab")
    save_pictures(project.folder / "set/masks", "ab", "L")
    project.write("set/classes.yaml", "names: [red, green, blue]")
    case = on_host(expect={"accuracy": {"data": "set", "min": {"miou": 0}}, "parity": {"skip": "slow"}})
    graph = DraftGraph()
    shape = (1, 32, 32, 3)
    graph.op("ABS", [graph.input("picture", "float32", shape)], [graph.output("scores", "float32", shape)])
    (project.folder / "net.tflite").write_bytes(serialize(graph))
    project.suite(net={**case, "model": "net.tflite", "task": "segment"})
    assert (done := project.pytest()).status == 0, done
    assert blockers(project) == set()
    assert blockers_after(project, "set/classes.yaml", "names: [green, red, blue]")[0] == DATA
    assert blockers_after(project, "set/masks/classes.txt", "green\nred")[0] == DATA


def test_a_set_is_followed_to_where_this_machine_keeps_it(project, tmp_path_factory, monkeypatch):
    lab, office = tmp_path_factory.mktemp("lab") / "sets", tmp_path_factory.mktemp("office") / "data" / "sets"
    save_pictures(lab / "pictures", "abc")
    (lab / "labels.csv").write_text("".join(f"pictures/{name}.png,0\n" for name in "abc"))
    project.suite(net=on_host(expect={"accuracy": {"data": "${SETS}/labels.csv", "min": {"top1": 0}, "limit": 1}}))
    assert (done := project.pytest(env={"SETS": str(lab)})).status == 0, done
    shutil.move(lab, office)
    monkeypatch.setenv("SETS", str(office))
    assert (gate(project)["blockers"], gate(project)["unverified"]) == ([], [])
    for name in "abc":
        assert blockers_after(project, office / f"pictures/{name}.png", None)[0] == DATA


def test_a_local_boards_own_files_count(project):
    for name, source in {"vx.so": standins.build("vx"), "tflite.so": tools.c_library("2.17.1")}.items():
        shutil.copy(source, project.folder / name)
    project.boards(a=with_vx(project, library="../tflite.so", delegates={"vx": {"path": "../vx.so"}}))
    project.suite(net=ON_VX)
    assert (done := project.pytest()).status == 0, done
    for name in ("vx.so", "tflite.so"):
        assert blockers_after(project, name, "another build")[0] == {("stale", name)}


def test_every_board_that_shared_a_set_counts(project):
    def write_boards(**options):
        lab = {name: with_vx(project, name, env={"STANDIN_FAULT": "sleep=20"}) for name in "ab"}
        for name, value in options.items():
            lab[name]["delegates"]["vx"]["options"] = {"allowed_builtin_code": value}
        project.boards(**lab)

    (project.folder / "set/0").mkdir(parents=True)
    for number in range(200):
        sample = np.random.default_rng(number).integers(-128, 128, (1, 32, 32, 3), np.int8)
        np.save(project.folder / f"set/0/{number}.npy", sample)
    write_boards()
    project.suite(net={**ON_VX, "expect": {"accuracy": {"data": "set", "min": {"top1": 0}}}})
    assert (done := project.pytest("-m", "accuracy", "-n2")).status == 0, done
    for name in "ab":
        write_boards(**{name: "3"})
        assert ("stale", name) in blockers(project)


def test_a_variable_that_only_sounds_secret_counts_and_each_case_is_named(project, monkeypatch):
    project.suite({"env": {"SEQ": "${MAX_TOKENS}"}}, one=on_host(), two=on_host())
    monkeypatch.setenv("MAX_TOKENS", "1024")
    assert project.pytest().status == 0
    assert blockers(project) == set()
    monkeypatch.setenv("MAX_TOKENS", "2048")
    said = [blocker["message"].partition(" have changed")[0] for blocker in gate(project)["blockers"]]
    assert said == ["the settings of one", "the settings of two"]


def test_an_inventory_that_no_longer_reads_or_has_lost_the_board_blocks(project):
    project.boards(a=with_vx(project))
    project.suite(net=ON_VX)
    assert project.pytest().status == 0
    for text in ("boards: {a: {soc: host, locl: true}}", "boards: {b: {soc: host, local: true}}"):
        assert blockers_after(project, "boards/lab.yaml", text)[0] == {("stale", "a")}


def test_an_inventory_whose_secret_the_gate_lacks_is_held_to_its_bytes(project):
    lab = project.boards(a=with_vx(project, vars={"key": "${LAB_TOKEN}"}))
    project.suite(net=ON_VX)
    assert project.pytest(env={"LAB_TOKEN": "s3cr3t-of-the-lab"}).status == 0
    assert blockers(project) == set()
    edited = lab.read_text().replace('"vars"', '"env": {"A": "b"}, "vars"')
    assert blockers_after(project, lab, edited)[0] == {("stale", "boards")}


def test_a_rerun_mends_a_failure_only_after_a_change(project):
    shutil.copy(model_path("classifier_int8"), project.folder / "net.tflite")
    project.boards(a=with_vx(project))
    case = {**ON_VX, "model": "net.tflite"}
    project.suite(net=case)
    # A local board inherits pytest's environment, which no result depends on.
    assert project.pytest(env={"STANDIN_FAULT": "zeros"}).status == 1
    assert project.pytest().status == 0
    (blocker,) = gate(project)["blockers"]
    assert (blocker["name"], blocker["message"][:6]) == ("net-host-parity", "flaky:")
    project.suite(net={**case, "threads": 2})
    assert project.pytest().status == 0
    assert blockers(project) == set()


def test_a_missing_model_and_an_approved_regression_leave_no_failure_behind(project):
    project.boards(a=with_vx(project))
    case = {**ON_VX, "model": "net.tflite"}
    project.suite(net=case)
    assert project.pytest().status == 1
    shutil.copy(model_path("classifier_int8"), project.folder / "net.tflite")
    assert project.pytest().status == hil(project.folder, "approve").status == 0
    assert blockers(project) == set()
    project.suite(net={**case, "targets": {"host": {"delegates": [{"name": "vx", "exclude_nodes": [8]}]}}})
    assert project.pytest().status == 1
    assert project.pytest("--hil-baselines", "none").status == 0
    assert blockers(project) == {("fail", "net-host-delegation")}
    assert project.pytest().status == 1
    assert hil(project.folder, "approve").status == project.pytest().status == 0
    assert blockers(project) == set()


def test_a_unit_test_that_failed_stands_until_the_code_has_changed(project):
    project.suite(net=on_host())
    project.write("app.py", "import os\nREADY = not os.getenv('FAIL')")
    project.write("test_plain.py", "import app\ndef test_plain(): assert app.READY")
    assert (project.pytest(env={"FAIL": "1"}).status, project.pytest().status) == (1, 0)
    assert blockers(project) == {("fail", "test_plain.py::test_plain")}
    project.write("app.py", "READY = False")
    assert project.pytest().status == 1
    project.write("app.py", "READY = True  # at last")
    assert (project.pytest("-m", "host").status, len(blockers(project))) == (0, 1), "it has not run since the edit"
    assert project.pytest().status == 0
    assert blockers(project) == set()


def test_a_python_test_is_mended_by_its_model_and_not_by_another_test(project):
    test = "import os, helper, pytest\n@pytest.mark.host\ndef test_a(board):\n board.run('net.tflite')\n"
    project.write("test_own.py", test + " assert not os.getenv('FAIL')")
    project.write("helper.py", "")
    project.write("test_plain.py", "def test_plain(): pass")
    assert project.pytest().status == 1
    shutil.copy(model_path("classifier_int8"), project.folder / "net.tflite")
    assert (project.pytest().status, blockers(project)) == (0, set())
    assert blockers_after(project, "helper.py", None)[0] == {("stale", "helper.py")}
    assert project.pytest(env={"FAIL": "1"}).status == 1
    project.write("test_plain.py", "def test_plain(): pass  # a comment")
    assert (project.pytest().status, blockers(project)) == (0, {("fail", "test_a-host-test")})
    project.write("test_own.py", test.replace("test_a", "test_b"))
    assert (project.pytest().status, blockers(project)) == (0, set())
