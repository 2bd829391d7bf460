"""examples/model_size, installed as its users would install it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fixtures.models import model_path
from tests.support.project import on_host

EXAMPLE = Path(__file__).parents[2] / "examples/model_size"


@pytest.mark.slow
def test_a_check_from_another_package_is_run_baselined_gated_and_reported(project, tmp_path):
    source, site = shutil.copytree(EXAMPLE, tmp_path / "source"), tmp_path / "site"
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation", "--target", site]
    subprocess.run([*install, source], check=True, timeout=100)
    env = {"PYTHONPATH": str(site)}
    model = Path(shutil.copy(model_path("classifier_int8"), project.folder / "net.tflite"))
    project.suite(net={**on_host(), "model": "net.tflite", "expect": {"model_size": {"max_kib": 20}}})

    run = project.pytest("--strict-markers", "-m", "model_size", env=env)
    assert run.outcomes == {"net-host-model_size": "passed"}, run
    assert "12.86 KiB" in run.output
    assert 'name="hil.model_size.kib"' in (project.folder / "junit.xml").read_text()
    assert project.hil("approve", env=env).returncode == 0

    with (site / "hil_model_size.py").open("a") as code:
        code.write("ModelSize.heading = 'Size'")
    assert "its code or version has changed" in project.hil("gate", env=env).stdout

    model.write_bytes(model.read_bytes() + bytes(1024))
    assert "size 12.86 KiB -> 13.86 KiB" in project.pytest(env=env).messages["net-host-model_size"]
    blockers = json.loads(project.hil("gate", "--json", env=env).stdout)["blockers"]
    assert [(blocker["reason"], blocker["name"]) for blocker in blockers] == [("fail", "net-host-model_size")]
    assert project.hil("report", "--no-allure", "--out", "site", env=env).returncode == 0
    assert "<b>13.86 KiB</b>" in (project.folder / "site/release.html").read_text()
    assert "unknown key 'model_size'" in project.hil("gate").stdout
