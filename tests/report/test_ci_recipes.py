import re
import shlex
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from hil.report.dashboard import ALLURE
from tests.report.project import hil, on_vx, simulated_lab
from tests.support.project import on_neutron

DOCS = Path(__file__).parents[2] / "docs"
GITHUB, GITLAB = map(YAML(typ="safe").load, re.findall(r"```yaml\n(.*?)```", (DOCS / "ci.md").read_text(), re.DOTALL))


def commands(lines):
    return [shlex.split(line.removeprefix(".venv/bin/")) for line in lines if line.startswith(".venv/bin/")]


RECIPE = commands(GITLAB["boards"]["script"] + GITLAB["gate"]["script"])


def test_both_recipes_run_the_same_commands_with_the_pinned_allure():
    assert commands(step.get("run", "") for job in GITHUB["jobs"].values() for step in job["steps"]) == RECIPE
    for page in ("ci.md", "releases.md"):
        assert set(re.findall(r"allure@[\d.]+", (DOCS / page).read_text())) == {ALLURE}


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_the_recipe_notices_the_job_that_never_ran(project):
    simulated_lab(project)
    project.suite(one=on_vx(), other=on_neutron())
    (project.folder / "baselines" / "approved").mkdir(parents=True)
    job, report, gate = (
        [{"$SOC": "imx8mp", "$LABEL": "main"}.get(word, word) for word in words[1:]] for words in RECIPE
    )
    assert project.pytest(*job).status == 0
    assert hil(project.folder, *report).status == 0
    assert "3 never ran" in (project.folder / "release" / "summary.md").read_text()
    blockers = hil(project.folder, *gate, "--json").json["blockers"]
    assert {one["name"].rpartition("-")[0] for one in blockers if one["reason"] == "missing"} == {"other-imx95"}
