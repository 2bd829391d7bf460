import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fixtures import standins, tools
from fixtures.models import FOLDER, model_path, squares
from fixtures.models.neutron import convert
from hil.surgery.graph import DraftGraph, options, serialize
from tests.answers import built
from tests.answers.test_yolo import LAYOUTS
from tests.support.project import simulated
from tests.zero_copy.conftest import kernel, no_allocator  # noqa: F401

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/yolov8"
FOUR = FOLDER / "pictures/squares_1.png"
FOUND = [f"{squares.CLASSES[each.colour]} 0.92 at {list(each.corners)}" for each in squares.scene(1)[1]]


@pytest.fixture
def example(tmp_path, monkeypatch, capsys):
    """Runs the script in this process, where a pretended kernel can give it dma-bufs."""
    monkeypatch.syspath_prepend(EXAMPLE)
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["yolov8.py", *map(str, arguments), "--threads=1"])
        runpy.run_path(str(EXAMPLE / "yolov8.py"), run_name="__main__")
        return capsys.readouterr().out

    return run


def objects_in(printed):
    return sorted(line.strip() for line in printed.splitlines() if " at [" in line)


def test_it_finds_times_and_saves(example):
    wide = Image.new("RGB", (256, 192), "grey")
    wide.paste(Image.open(FOUR).resize((256, 256), Image.NEAREST), (0, -32))
    wide.save("wide.png")
    printed = example(model_path("squares"), "wide.png", "--warmup", 2, "--iters", 5, "--save")
    assert re.search(r"green 0\.9\d at \[48, 16, 112, 80\]", printed), printed
    heading, *rows = (line.split() for line in printed.splitlines()[-8:-1])
    assert heading == ["ms", "min", "max", "mean", "p95", "p99"]
    assert [row[0] for row in rows] == ["preprocess", "input", "invoke", "decode", "render", "total"]
    for least, most, mean, p95, p99 in (map(float, row[1:]) for row in rows):
        assert least <= min(mean, p95) <= max(mean, p95, p99) <= most
    assert np.abs(np.asarray(Image.open("wide_overlay.jpg"), int) - wide).max() > 100


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize(
    ("model", "delegate", "fault", "route"),
    [
        ("squares", "vx", "", "goes by copying"),
        ("squares", "vx_dmabuf", "memfd", "as RGBA, which CameraAdaptor converts"),
        ("squares", "vx_dmabuf", "no-heap", "goes by copying"),
        ("squares_neutron", "neutron_dmabuf", "memfd", "goes through a DMA-BUF."),
    ],
)
def test_every_route_of_the_input_finds_the_same(example, monkeypatch, model, delegate, fault, route):
    monkeypatch.setenv("TFLITE_LIBRARY_PATH", str(tools.c_library()))
    monkeypatch.setenv("STANDIN_FAULT", fault)
    Path("names.txt").write_text("\r\n".join(squares.CLASSES))
    printed = example(model_path(model), FOUR, "--labels=names.txt", "--delegate", standins.build(delegate))
    assert (route in printed, objects_in(printed)) == (True, sorted(FOUND)), printed


@pytest.mark.parametrize(
    "layout",
    [
        *("fused", "fused, transposed", "fused, in pixels", "split", "by scale", "by scale, nchw", "end to end"),
        *("masks", "masks, nchw", "masks, split", "masks, by scale", "masks, end to end"),
    ],
)
def test_its_decoder_reads_each_layout(layout):
    task, arrays = LAYOUTS[layout]
    details = [{"shape": np.array(each.shape), "quantization": (0, 0)} for each in arrays]
    head = runpy.run_path(str(EXAMPLE / "head.py"))["Head"](details, (built.WIDTH, built.HEIGHT), built.CLASSES, {})
    found = head.decode(arrays, 0.25, 0.45)
    assert (found.classes.tolist(), found.boxes) == (built.FOUND, pytest.approx(built.PIXELS, abs=0.01))
    assert task == "detect" or [(mask > 0).mean() for mask in found.masks] == [1, 0]
    assert len(head.decode(arrays, 0.99, 0.45).boxes) == 0


def test_a_missing_folder_is_refused_before_the_model_runs(example, capsys):
    with pytest.raises(SystemExit):
        example("no model", FOUR, "--save", "out/overlay.jpg")
    assert "there is no folder out" in capsys.readouterr().err


def test_nan_is_not_taken_for_an_empty_picture(example):
    graph = DraftGraph()
    picture = graph.input("picture", "float32", (1, 32, 32, 3))
    flat, shape = graph.tensor("flat", "float32", (1, 6, 512)), graph.constant("shape", np.array([1, 6, 512], "int32"))
    graph.op("RESHAPE", [picture, shape], [flat])
    nan = graph.constant("nan", np.full(1, np.nan, "float32"))
    graph.op("MUL", [flat, nan], [graph.output("head", "float32", flat.shape)], options("Mul"))
    Path("nan.tflite").write_bytes(serialize(graph))
    with pytest.raises(SystemExit, match="the output head holds NaN"):
        example("nan.tflite", FOUR)


def test_another_kind_of_model_is_refused(example):
    with pytest.raises(SystemExit, match="not the outputs of a YOLOv8 model"):
        example(model_path("detector"), FOUR)


@pytest.mark.parametrize("name", ["int8", "seg_int8", "seg_combined_int8", "seg_smart_int8"])
def test_real_models_find_two_people_and_a_tie(example, public_vision, public_data, name):
    printed = example(
        public_vision / f"yolov8n_{name}.tflite", public_data / "photos/zidane.jpg", "--warmup=0", "--save"
    )
    assert [line.split()[0] for line in objects_in(printed)] == ["person", "person", "tie"]
    assert printed.count("with a mask") == (3 if "seg" in name else 0)


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_it_needs_only_python_3_9_numpy_and_pillow(tmp_path):
    python = tools.python_with("numpy==1.26.4", "Pillow==9.5.0", base=tools.python39().resolve())
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    (tmp_path / "hil").symlink_to(ROOT / "hil")
    environment = {"PATH": os.defpath, "TFLITE_LIBRARY_PATH": str(tools.c_library())}
    command = [python, "-B", "yolov8.py", model_path("squares"), FOUR, "--save"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=60)
    assert (done.returncode, objects_in(done.stdout)) == (0, sorted(FOUND)), done.stderr


@pytest.mark.slow
def test_the_suite_runs_on_all_three_socs(project):
    """With the toy detector in the model's place, since only its microcode runs on the Neutron stand-in."""
    suite = (EXAMPLE / "test_yolov8.yaml").read_text().replace("# labels:", "labels:")
    # Its NeutronGraph holds one of seven nodes.
    project.write("test_yolov8.yaml", suite.replace("neutron: {min_share: 0.8}", "neutron: {min_share: 0.1}"))
    project.write("coco.txt", "person\ntie\ncat\n")
    (project.folder / "yolov8n_int8.tflite").write_bytes(serialize(squares.detector()))
    (project.folder / "yolov8n_int8.imx95.tflite").write_bytes(convert(squares.detector(), range(1)))
    shutil.copytree(FOLDER / "pictures", project.folder / "photos")
    Image.open(FOUR).save(project.folder / "photos/zidane.jpg", quality=100, subsampling=0)
    chains = {"imx95": "neutron", "imx8mp": "vx", "snapdragon": "qnn"}
    project.boards(**{soc: simulated(soc, delegate) for soc, delegate in chains.items()})
    run = project.pytest()
    assert (run.status, list(run.outcomes.values())) == (0, ["passed"] * 12), run
