"""The board's side on Python 3.9 with nothing but the listed modules."""

import ast
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from fixtures.tools import python39
from hil.agent.modules import REQUIRED
from hil.errors import LabFault
from hil.lab.drivers.agent import bundle
from hil.lab.health import quarantine
from hil.lab.health.known_good import problem_with
from hil.protocol.stability import StabilityTask
from hil.protocol.tasks import InferTask
from hil.protocol.timing import LatencyTask, ThreadScalingTask
from tests.lab.helpers import faulty_job, open_lab, open_session

_LIST_FILES = f"""
import {", ".join(REQUIRED)}, collections.abc
print(os.path.dirname(os.__file__))
print(*(module.__file__ for module in list(sys.modules.values()) if getattr(module, "__file__", None)), sep="\\n")
"""


@pytest.fixture(scope="module")
def bare_home(tmp_path_factory):
    """A standard library that holds only the listed modules and what they import themselves."""
    listing = subprocess.run([python39(), "-I", "-S", "-c", _LIST_FILES], capture_output=True, text=True, check=True)
    library, *files = map(Path, listing.stdout.splitlines())
    home = tmp_path_factory.mktemp("python")
    for file in [*files, library / "site.py", library / "_sitebuiltins.py"]:
        (copy := home / "lib/python3.9" / file.relative_to(library)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
    return home


def bare(home):
    return {"python": str(python39().resolve()), "env": {"PYTHONHOME": str(home), "PYTHONNOUSERSITE": "1"}}


def test_every_task_runs(bare_home, tmp_path):
    tasks = [InferTask(profile=True), LatencyTask(runs=5, duration_s=0), ThreadScalingTask(rounds=2, round_s=0.001)]
    with open_session(tmp_path, **bare(bare_home)) as session:
        assert session.info.fingerprint.python.startswith("3.9.")
        assert "No module named" in session.shell(f"{python39().resolve()} -c 'import subprocess'").stderr
        job = faulty_job(session.board, "")
        job = replace(job, delegates=(*job.delegates, session.board.delegate("xnnpack")))
        assert problem_with(job, session.run(job)) is None
        for task in [*tasks, StabilityTask(runs=5)]:
            evidence = session.run(replace(job, task=task))
            assert (evidence.status, evidence.error) == ("ok", ""), evidence.log


def test_missing_modules_are_named_with_their_packages(bare_home, tmp_path):
    home = shutil.copytree(bare_home, tmp_path / "python")
    for package in ("ctypes", "json"):
        shutil.rmtree(home / "lib/python3.9" / package)
    with open_lab(tmp_path, a=bare(home)) as (lab, board):
        message = r"board 'a': .*ctypes, json\. On Yocto, add python3-ctypes python3-json"
        with pytest.raises(LabFault, match=message), lab.lease([board], "a test"):
            pass
        assert quarantine.of(board) is None


def test_what_travels_imports_only_the_listed_modules_and_itself():
    """numpy is for the array interfaces of hil.runtime, which no task uses."""
    outside = set()
    for name, source in bundle.sources().items():
        for node in ast.parse(source, feature_version=(3, 9)).body:
            imported = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            for module in [node.module] if isinstance(node, ast.ImportFrom) else imported:
                path = module.replace(".", "/")
                travels = {f"{path}.py", f"{path}/__init__.py"} & bundle.sources().keys()
                if not travels and module.partition(".")[0] not in (*REQUIRED, "__future__", "numpy"):
                    outside.add((name, module))
    assert outside == set()
