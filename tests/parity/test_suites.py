"""Parity as users meet it: suites under the real pytest."""

import re

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

from fixtures import tools
from fixtures.models import model_path
from tests.inputs import graphs
from tests.runtime import models
from tests.support.project import on_host, simulated

UNUSUAL = {
    "float16_ends": graphs.half_precision_ends,
    "int16": graphs.int16_dense,
    "int4": graphs.int4_dense,
    "sparse": models.sparse_add,
    "strings": models.gather_strings,
    "indices": graphs.lookup,
    "variable_tensor": models.running_sum,
    "resource_variable": graphs.running_sum,
    "run_time_shape": models.dynamic_fill,
    "loop": graphs.doubling_loop,
    "second_signature": models.two_signatures,
    "free_batch": models.add_one,
}
KEYS = {"second_signature": {"signature": "sub"}, "free_batch": {"inputs": {"shapes": {"x": [3, 4]}}}}


def parity_of(finished):
    return {name.split("-")[0]: outcome for name, outcome in finished.outcomes.items() if name.endswith("-parity")}


@pytest.mark.parametrize("engine", ["c", "wheel"])
def test_unusual_models_agree_with_the_host(project, engine):
    library = {"library": tools.c_library("2.17.1")} if engine == "c" else {}
    project.boards(host={"soc": "host", "local": True, **library})
    cases = {"float16_weights": {"model": model_path("classifier_float16")}}
    for name, build in UNUSUAL.items():
        (project.folder / f"{name}.tflite").write_bytes(build())
        cases[name] = KEYS.get(name, {})
    project.suite({"model": "{case}.tflite", "timeout_s": 30, "targets": {"host": {"delegates": ["xnnpack"]}}}, **cases)
    finished = project.pytest("-m", "parity")
    assert parity_of(finished) == dict.fromkeys(cases, "passed"), finished


def test_the_printed_tolerance_passes_when_pasted(project):
    project.boards(evk=simulated("imx8mp", "vx"))
    suite = (
        "version: 1\ncases:\n  noisy:\n"
        f"    model: {model_path('classifier_int8')}\n"
        "    targets: {imx8mp: {delegates: [vx], env: {STANDIN_FAULT: wrong=9}}}\n"
    )
    project.write("test_noisy.yaml", suite)
    failed = project.pytest("-m", "parity")
    line = re.search(r"this passes: (parity: .*)", failed.output)[1]
    assert (failed.status, line) == (1, "parity: {max_steps: 9}")
    project.write("test_noisy.yaml", f"{suite}    expect:\n      {line}\n")
    assert parity_of(project.pytest("-m", "parity")) == {"noisy": "passed"}


def real_scores(name, value):
    """What the public interpreter answers to an image of one colour."""
    interpreter = Interpreter(str(model_path(name)))
    interpreter.allocate_tensors()
    (image,), (scores,) = interpreter.get_input_details(), interpreter.get_output_details()
    scale, zero_point = image["quantization"]
    interpreter.tensor(image["index"])()[:] = np.rint(value / scale) + zero_point if scale else value
    interpreter.invoke()
    scale, zero_point = scores["quantization"]
    return (interpreter.get_tensor(scores["index"]).astype(float) - zero_point) * (scale or 1)


def test_images_golden_files_and_other_references(project):
    for folder in ("frames", "golden", "dequantised", "stale"):
        (project.folder / folder).mkdir()
    for number, colour in enumerate([(255, 0, 0), (0, 90, 255), (20, 20, 20)]):
        Image.new("RGB", (64, 48), colour).save(project.folder / "frames" / f"{number}.png")
        value = (np.array(colour) + 20) / 300
        scores = real_scores("classifier_twin_float", value)
        np.save(project.folder / "golden" / f"{number}.npy", scores)
        np.save(project.folder / "stale" / f"{number}.npy", scores[:, ::-1])
        np.save(project.folder / "dequantised" / f"{number}.npy", real_scores("classifier_int8", value))

    def against(reference, model="classifier_twin_float", **limits):
        return on_host(model, expect={"parity": {"reference": reference, **limits}})

    project.suite(
        {"inputs": {"files": "frames/*.png", "mean": -20, "std": 300}},
        golden=against({"files": "golden/*.npy"}, max_abs=1e-5),
        quantised=against({"files": "dequantised"}, "classifier_int8", max_steps=0),
        stale=against({"files": "stale/*.npy"}),
        short=against({"files": "golden/[01].npy"}),
        own_cpu=against("board-cpu", top_k=1),
        xnnpack=against("host-xnnpack", max_abs=0),
        no_frames=on_host(inputs={"files": "nowhere/*.png"}),
    )
    finished = project.pytest("-m", "parity")
    failing = {"stale": "output-mismatch", "short": "the reference for 2", "no_frames": "no file matches"}
    passing = ["golden", "quantised", "own_cpu", "xnnpack"]
    assert parity_of(finished) == dict.fromkeys(passing, "passed") | dict.fromkeys(failing, "failed"), finished
    assert all(words in finished.messages[f"{case}-host-parity"] for case, words in failing.items()), finished
    assert "No limit is offered" in finished.messages["stale-host-parity"]
    assert "Traceback" not in finished.output


@pytest.mark.parametrize("folder", ["references", "noise"])
def test_a_damaged_cache_file_is_rebuilt(project, tmp_path, folder):
    project.suite(classifier=on_host())
    own_cache = {"HIL_CACHE_DIR": str(tmp_path / "cache")}
    assert project.pytest("-m", "parity", env=own_cache).status == 0
    whole = {file: file.read_bytes() for file in (tmp_path / "cache" / folder).iterdir()}
    for file, content in whole.items():
        file.write_bytes(content[:-9] + bytes([content[-9] ^ 1]) + content[-8:])
    finished = project.pytest("-m", "parity", env=own_cache)
    assert finished.status == 0, finished
    assert any(file.read_bytes()[-64:] == content[-64:] for file, content in whole.items())


def test_other_inputs_are_not_compared_with_the_baseline(project):
    project.suite(classifier=on_host(inputs={"random": 2}))
    project.pytest()
    assert project.hil("approve").returncode == 0
    project.suite(classifier=on_host(inputs={"random": 9}))
    assert project.pytest().status == 0
    assert "the inputs changed" in project.hil("gate").stdout
