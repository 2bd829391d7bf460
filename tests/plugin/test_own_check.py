"""examples/model_size, installed as its users would install it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hil.checks
from fixtures.models import model_path
from hil.check_sources import OWN_CHECKS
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


OWN_STEPS = """
from dataclasses import replace
from hil.checks import BASE, Cause, UsageError, Verdict

class Threads(BASE[int]):
    name, expectation = "many_threads", int

    def job(self, expectation, case):
        if expectation > 8:
            raise UsageError("no board has so many cores.")
        return replace(case.base_job, threads=expectation + 0 // expectation)

    def prepare(self, expectation, case):
        return "prepared"

    def measure(self, expectation, board):
        return replace(board.run(board.job), measured="measured")

    def judge(self, expectation, seen):
        message = f"{seen.job.threads} threads, {seen.prepared} and {seen.measured}"
        return Verdict("fail", message, (Cause("poor-scaling", message, "Use fewer."),))

CHECK = Threads()
"""


@pytest.mark.parametrize("base", ["Check", "BoardCheck"])
def test_a_check_from_another_package_may_run_its_own_job_and_give_a_cause(project, base):
    project.write("site/own_steps.py", OWN_STEPS.replace("BASE", base))
    project.write("site/own_steps-1.dist-info/METADATA", "Name: own_steps\nVersion: 1\n")
    project.write("site/own_steps-1.dist-info/entry_points.txt", "[hil.checks]\nmany_threads = own_steps:CHECK\n")
    case = {**on_host(), "model": str(model_path("classifier_int8"))}
    project.suite(
        few={**case, "expect": {"many_threads": 3}},
        many={**case, "expect": {"many_threads": 9}},
        none={**case, "expect": {"many_threads": 0}},
    )
    run = project.pytest("-m", "many_threads", env={"PYTHONPATH": str(project.folder / "site")})
    assert "poor-scaling: 3 threads, prepared and measured" in run.messages["few-host-many_threads"], run
    assert "expect.many_threads: no board has so many cores." in run.messages["many-host-many_threads"], run
    crash = run.messages["none-host-many_threads"]
    assert ("ZeroDivisionError" in crash, "own_steps.py" in crash, "pluggy" in crash) == (True, True, False)
    assert "many_threads: check-crashed" in run.output


def test_every_module_that_defines_a_check_is_listed():
    folder = Path(hil.checks.__file__).parent
    sources = [path for path in folder.rglob("*.py") if "\nCHECK = " in path.read_text()]
    assert {path.relative_to(folder).parts[0].removesuffix(".py") for path in sources} == set(OWN_CHECKS)
