"""Runs `own_application.py.txt` as a user's test file."""

from pathlib import Path

from fixtures.models import model_path

OUTCOMES = {
    "test_app": "passed",
    "test_app_that_fails": "failed",
    "test_app_that_only_warns": "failed",
    "test_pipeline": "passed",
    "test_threads": "passed",
}


def run_own_application(project, *options, timeout=110, **env):
    project.write("test_app.py", Path(f"{__file__}.txt").read_text())
    return project.pytest(*options, env={"MODELS": str(model_path("detector").parent), **env}, timeout=timeout)
