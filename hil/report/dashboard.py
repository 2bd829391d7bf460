"""Renders the Allure dashboard with Allure 3, as one file that loads nothing."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

from hil.atomic import write_atomically
from hil.errors import UsageError
from hil.release.gate import Gate
from hil.release.merge import Release
from hil.report.allure_results import CATEGORIES, ENVIRONMENT, environment, properties
from hil.report.allure_staging import stage
from hil.text import printable

ALLURE = "allure@3.18.0"
HOW_TO_GET = f"Install Node.js 20 or newer, then: npm install --global {ALLURE}"
_TIMEOUT_S = 1800
_RELEASES_KEPT = 50
_RUNS_KEY = "hilRuns"
# Allure has no switch for its Google tag.
_TRACKER = re.compile(
    r"<script[^>]*googletagmanager[^>]*>\s*</script>|<script>\s*window\.dataLayer.*?</script>", re.DOTALL
)
# And should another version add something else, the browser refuses it.
_POLICY = (
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src data: blob: 'unsafe-inline' 'unsafe-eval'\">"
)
# Allure's script comes before its data. If it starts before the browser has read that far, it takes itself for a
# report of many files, asks for those, and stays blank. With this set, it waits.
_WAIT_FOR_DATA = "<script>window.allureReportData = {}</script>"


class NoAllure(UsageError):
    pass


def find_allure(named: str | None) -> str:
    search = os.pathsep.join([os.path.abspath("node_modules/.bin"), *os.get_exec_path()])
    found = shutil.which(named or "allure", path=search)
    if found is None:
        raise NoAllure(f"{named or 'Allure'} was not found. {HOW_TO_GET}")
    done = _run([os.path.abspath(found), "--version"], None)
    if done.returncode or not re.search(r"^3\.\d+\.\d+", done.stdout, re.MULTILINE):
        raise NoAllure(f"{found} is not a working Allure 3: it says '{done.stdout.strip()[-200:]}'. {HOW_TO_GET}")
    return os.path.abspath(found)


def render_dashboard(release: Release, gate: Gate, allure: str, history: Path, output: Path) -> None:
    run_ids = [run.header.id for run in release.runs]
    # A release that is rendered again replaces its own point in the trend.
    earlier = [point for point in _points(history) if set(run_ids).isdisjoint(point.get(_RUNS_KEY, ()))]
    with tempfile.TemporaryDirectory(prefix="hil-allure-") as scratch:
        folder = Path(scratch)
        stage(release, folder / "results", gate.missing)
        (folder / "results" / ENVIRONMENT).write_text(_environment(release, gate))
        _write_points(folder / "history.jsonl", earlier)
        (folder / "allurerc.json").write_text(json.dumps(_config(release)))
        done = _run([allure, "generate", "results", "--config", "allurerc.json"], folder)
        index = folder / "report" / "index.html"
        if done.returncode or not index.exists():
            raise UsageError(f"Allure failed: {done.stdout.strip()[-1000:]}\nThe tested version is {ALLURE}.")
        write_atomically(output, _self_contained(index.read_text("utf-8")).encode())
        newest = _points(folder / "history.jsonl")[len(earlier) :]
        _write_points(history, [*earlier, *({**point, _RUNS_KEY: run_ids} for point in newest)][-_RELEASES_KEPT:])


def _environment(release: Release, gate: Gate) -> str:
    """The facts are grouped by SoC, since a lab of twenty boards would push the results off the screen."""
    seen = defaultdict(set)
    for entry in release.entries:
        for name, value in environment(entry).items():
            seen[f"{entry.result.subject.soc} {name}"].add(value)
    state = f"{'blocked' if gate.blockers else 'passed'}: {gate.summary}"
    return properties([("gate", state), *((name, ", ".join(sorted(values))) for name, values in seen.items())])


def _config(release: Release) -> dict[str, Any]:
    name = printable(f"Release {release.label}{' (SIMULATED)' if release.simulated else ''}")
    options = {"reportName": name, "singleFile": True, "groupBy": ["parentSuite", "suite"], "reportLanguage": "en"}
    return {
        "name": name,
        "output": "report",
        "historyPath": "history.jsonl",
        "hideLabels": ["framework", "host", "language", "package", "thread"],
        "categories": [{**category, "groupBy": [], "expand": True} for category in CATEGORIES],
        "plugins": {"awesome": {"options": options}},
    }


def _self_contained(page: str) -> str:
    return _TRACKER.sub("", page).replace("<head>", f"<head>{_POLICY}{_WAIT_FOR_DATA}", 1)


def _points(history: Path) -> list[dict[str, Any]]:
    try:
        return [dict(json.loads(line)) for line in history.read_bytes().splitlines() if line.strip()]
    except FileNotFoundError:
        return []
    except (OSError, ValueError, TypeError) as error:
        raise UsageError(f"cannot read Allure's history in {history}: {error}. Delete it to start a new one.") from None


def _write_points(history: Path, points: list[dict[str, Any]]) -> None:
    write_atomically(history, "".join(json.dumps(point) + "\n" for point in points).encode())


def _run(command: list[str], folder: Path | None) -> "subprocess.CompletedProcess[str]":
    try:
        return subprocess.run(
            command,
            cwd=folder,
            env={**os.environ, "ALLURE_NO_ANALYTICS": "true"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=_TIMEOUT_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise NoAllure(f"cannot run Allure: {error}. {HOW_TO_GET}") from None
