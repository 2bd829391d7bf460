import json
import sys
from dataclasses import dataclass

import pytest

from fixtures import standins, tools
from hil.cli import main
from hil.runner.prepared import PreparedCase

STANDINS = ("neutron", "vx", "qnn", "hexagon", "xnnpack_static")


@dataclass
class Said:
    status: int
    text: str

    @property
    def data(self):
        return json.loads(self.text)

    @property
    def codes(self):
        return [cause["code"] for cause in self.data["causes"]]


@pytest.fixture
def hil(capsys, monkeypatch):
    """The command, in this process, which saves its start-up time."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["hil", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        return Said(ended.value.code, printed.out or printed.err)

    return run


@pytest.fixture
def chains_run(monkeypatch):
    """The exclusions of each delegate, for each job that a command in this process has run on the case's model."""
    chains, run = [], PreparedCase.run

    def watched(case, session, job):
        chains.append({spec.name: spec.exclude_nodes for spec in job.delegates})
        return run(case, session, job)

    monkeypatch.setattr(PreparedCase, "run", watched)
    return chains


@pytest.fixture
def inventory(tmp_path):
    """Writes an inventory of one simulated board that has every stand-in."""

    def write(fault="", library="2.17.1", soc="host", **delegates):
        paths = {name: standins.build(name) for name in STANDINS} | delegates
        board = {"soc": soc, "local": True, "simulated": True, "env": {"STANDIN_FAULT": fault}}
        board["delegates"] = {name: {"path": str(path)} for name, path in paths.items()}
        board["delegates"]["qnn"]["options"] = {"backend_type": "htp"}
        if library:
            board["library"] = str(tools.c_library(library))
        file = tmp_path / "boards.yaml"
        file.write_text(json.dumps({"version": 1, "boards": {"bench": board}}))
        return file

    return write


def chain(names):
    return [word for name in names.split() for word in ("--delegate", name)]
