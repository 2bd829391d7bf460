"""Every kind of model, and a user's own op, from a suite file to a verdict."""

import re
import shutil

from fixtures import standins, tools
from fixtures.models import model_path
from tests.runtime import models
from tests.runtime.jobs import ROOT

KINDS = ("add_one_stored_outside", "gather_strings", "running_sum", "sparse_add", "count_to_ten", "two_signatures")


def test_every_kind_of_model_passes_on_the_c_engine_against_the_wheels_reference(project):
    contents = {name: getattr(models, name)() for name in KINDS}
    contents |= {"float16": models.dequantize("float16"), "int16": models.dequantize("int16", scale=0.5)}
    for name, content in contents.items():
        (project.folder / f"{name}.tflite").write_bytes(content)
    cases = {name: {"model": f"{name}.tflite"} for name in contents}
    cases["two_signatures"]["signature"] = "sub"
    softsign = {"name": "Softsign", "symbol": "Register_SOFTSIGN", "library": {"push": standins.build("custom_op")}}
    cases["own_op"] = {"model": model_path("custom_op"), "custom_ops": [softsign]}
    project.boards(host={"soc": "host", "local": True, "library": tools.c_library()})
    project.suite({"targets": {"host": {"delegates": []}}}, **cases)
    finished = project.pytest("-k", "parity")
    assert finished.outcomes == {f"{name}-host-parity": "passed" for name in cases}, finished


def test_the_manuals_examples_run(tmp_path, monkeypatch, capsys):
    shutil.copy(model_path("classifier_int8"), tmp_path / "model.tflite")
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/runtime.md").read_text(), re.DOTALL)
    exec("\n".join(examples), {})
    assert len(re.findall(r"-?\d+", capsys.readouterr().out)) == 10
