"""What the report tests add to tests/support/project.py."""

import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from typing import NamedTuple

import pytest

from fixtures.models import model_path
from hil.cli import main
from hil.release.runs import load_runs
from tests.support.project import simulated

DELEGATES = {"imx95": "neutron", "imx8mp": "vx", "snapdragon": "qnn"}


class Done(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def hil(folder, *arguments):
    """In this process, which saves a second of imports each time."""
    out, err = StringIO(), StringIO()
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(out), redirect_stderr(err):
        patch.chdir(folder)
        patch.setattr(sys, "argv", ["hil", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
    return Done(ended.value.code, out.getvalue(), err.getvalue())


def simulated_lab(project, suffix="sim", **faults):
    """One board for each SoC, whose stand-in commits the fault given for that SoC."""
    boards = {
        f"{soc}-{suffix}": simulated(soc, delegate, env={"STANDIN_FAULT": faults[soc]} if soc in faults else {})
        for soc, delegate in DELEGATES.items()
    }
    project.boards(**boards)
    return boards


def latest(project):
    return load_runs([], project.folder / "reports")[0]


def allure_results(folder):
    return {test["name"]: test for test in (json.loads(path.read_text()) for path in folder.glob("*-result.json"))}


def on_vx(**keys):
    """A case for the imx8mp board."""
    return {"model": model_path("classifier_int8"), "targets": {"imx8mp": {"delegates": ["vx"], **keys}}}
