"""A user's project in a temporary folder, driven through the real `pytest` and `hil` commands."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from fixtures import standins, tools
from fixtures.models import model_path


@dataclass
class Finished:
    status: int
    output: str
    outcomes: dict  # item name -> passed, failed, error, skipped or xfailed
    messages: dict  # item name -> why it did not pass

    def __repr__(self):
        return f"<exit {self.status}>\n{self.output}"


class Project:
    def __init__(self, folder):
        self.folder = Path(folder)
        self._started = []
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "pytest.ini").write_text("[pytest]\n")

    def write(self, name, content):
        """Anything but text is written as JSON, which is YAML too."""
        file = self.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else json.dumps(content, indent=1, default=str))
        return file

    def boards(self, **boards):
        return self.write("boards/lab.yaml", {"version": 1, "boards": boards})

    def suite(self, defaults=None, **cases):
        return self.write("test_models.yaml", {"version": 1, "defaults": defaults, "cases": cases})

    def start(self, *arguments, env=None, junit="junit.xml"):
        """A running pytest, in a process group of its own."""
        (self.folder / junit).unlink(missing_ok=True)
        process = subprocess.Popen(
            [sys.executable, "-m", "pytest", "-p", "no:hypothesispytest", f"--junitxml={junit}", *map(str, arguments)],
            cwd=self.folder,
            env=_environment(env),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self._started.append(process)
        return process

    def close(self):
        for process in self._started:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)

    def finish(self, process, timeout=110, junit="junit.xml"):
        try:
            output = process.communicate(timeout=timeout)[0]
        except BaseException:
            self.close()
            raise
        outcomes, messages = {}, {}
        report = self.folder / junit
        for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
            if name := case.get("name"):
                assert name not in outcomes, f"{name} has two verdicts\n{output}"
                outcomes[name], messages[name] = _outcome(case)
        return Finished(process.returncode, output, outcomes, messages)

    def pytest(self, *arguments, env=None, timeout=110):
        return self.finish(self.start(*arguments, env=env), timeout)

    def hil(self, *arguments, env=None, timeout=110):
        command = [sys.executable, "-m", "hil.cli", *map(str, arguments)]
        return subprocess.run(
            command, cwd=self.folder, env=_environment(env), capture_output=True, text=True, timeout=timeout
        )


def simulated(soc, delegate, **keys):
    """An inventory entry for a simulated board on this machine, with one stand-in."""
    route = {} if "ssh" in keys else {"local": True}
    delegates = {delegate: {"path": {"push": standins.build(delegate)}}}
    return {
        "soc": soc,
        "simulated": True,
        "library": tools.c_library("2.17.1"),
        "delegates": delegates,
        **route,
        **keys,
    }


def on_neutron(fault=None, **keys):
    """A case that runs the converted classifier on an imx95."""
    target = {"model": model_path("classifier_neutron"), "delegates": ["neutron", "xnnpack"]}
    env = {"env": {"STANDIN_FAULT": fault}} if fault else {}
    return {"model": model_path("classifier_int8"), "targets": {"imx95": target}, **env, **keys}


def on_host(model="classifier_int8", **keys):
    return {"model": model_path(model), "targets": {"host": {"delegates": ["xnnpack"]}}, **keys}


def _environment(extra):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    return {**inherited, "COLUMNS": "200", **(extra or {})}


def _outcome(case):
    for tag, outcome in (("error", "error"), ("failure", "failed"), ("skipped", "skipped")):
        if (found := case.find(tag)) is not None:
            return "xfailed" if found.get("type") == "pytest.xfail" else outcome, found.text or found.get("message")
    return "passed", ""
