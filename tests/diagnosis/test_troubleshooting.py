import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest

from fixtures.models import model_path
from hil.diagnosis.cause import Cause, Code, explanation_of, explanations

ROOT = Path(__file__).parents[2]
ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONIOENCODING": "ascii"}


def hil(folder, *arguments, env=()):
    command = [sys.executable, "-m", "hil.cli", *arguments]
    return subprocess.run(command, cwd=folder, env=os.environ | dict(env), capture_output=True, text=True, timeout=60)


def test_each_code_has_an_explanation_in_plain_paragraphs():
    assert list(explanations()) == sorted(get_args(Code))
    for code, paragraphs in explanations().items():
        assert all(paragraph.endswith(".") and not re.search(r"\]\(|\| |```", paragraph) for paragraph in paragraphs), (
            code
        )
    assert explanation_of("of-a-later-release") == ()


def test_the_manual_lists_each_code_where_json_points():
    page, anchor = Cause("hang", "It hung.", "Wait.").see.split("#")
    assert re.findall(r"^## (.+)$", (ROOT / page).read_text(), re.MULTILINE) == sorted(get_args(Code))
    assert anchor == "hang"


def test_the_command_explains_a_code_unless_a_file_has_that_name(tmp_path):
    said = hil(tmp_path, "explain", "Delegate_Rollback")
    assert (said.returncode, "removes all of them" in said.stdout) == (0, True)
    misspelt = hil(tmp_path, "explain", "npu-falt")
    assert (misspelt.returncode, "Did you mean 'npu-fault'?" in misspelt.stderr) == (2, True)
    (tmp_path / "crash").write_text("Segmentation fault")
    assert json.loads(hil(tmp_path, "explain", "crash", "--json").stdout)["status"] == "fault"


@pytest.mark.parametrize(
    ("arguments", "status"), [(("explain", "app.log"), 4), (("inspect", "café.tflite"), 0), (("boards",), 0)]
)
def test_commands_escape_what_an_ascii_stdout_cannot_show(tmp_path, arguments, status):
    (tmp_path / "app.log").write_text("ERROR: le café est froid", encoding="utf-8")
    shutil.copy(model_path("classifier_int8"), tmp_path / "café.tflite")
    (tmp_path / "boards").mkdir()
    inventory = "version: 1\nprofiles: {café: {extends: host}}\nboards: {a: {soc: café, local: true}}"
    (tmp_path / "boards/a.yaml").write_text(inventory, encoding="utf-8")
    said = hil(tmp_path, *arguments, env=ASCII)
    assert (said.returncode, "caf\\" in said.stdout) == (status, True), said.stderr
