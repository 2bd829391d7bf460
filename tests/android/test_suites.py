"""Real pytest runs on the simulated phone."""

import pytest

from fixtures.models import model_path
from tests.support.project import Project


def on_phone(**keys):
    return {"model": model_path("classifier_int8"), "targets": {"snapdragon": {"delegates": ["qnn"]}}, **keys}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"expect": {"stability": {"runs": 100}}}, "Run stability on a Linux board"),
        ({"expect": {"accuracy": {"data": "labels.csv"}}}, "Run accuracy on a Linux board"),
        ({"expect": {"latency": {"max_p99_ms": 5}}}, "Use max_median_ms"),
    ],
)
def test_what_cannot_be_served_is_refused_at_collection(phone_inventory, tmp_path, keys, message):
    project = Project(tmp_path / "project")
    project.suite(case=on_phone(**keys))
    run = project.pytest("-m", "snapdragon", "--hil-boards", phone_inventory(workdir=str(tmp_path / "untouched")))
    assert run.status in (2, 4), run
    assert message in run.output
    assert not (tmp_path / "untouched").exists()


@pytest.mark.slow
def test_a_skipped_delegate_fails_and_latency_is_judged(phone_inventory, tmp_path):
    project = Project(tmp_path / "project")
    project.suite(
        timed=on_phone(inputs={"random": 2}, expect={"latency": {"max_median_ms": 9999, "runs": 8, "duration_s": 0}}),
        skipped=on_phone(targets={"snapdragon": {"delegates": ["nnapi"]}}),
    )
    run = project.pytest("--hil-boards", phone_inventory())
    verdicts = {(name.partition("-")[0], outcome) for name, outcome in run.outcomes.items()}
    assert verdicts == {("timed", "passed"), ("skipped", "failed")}, run
    assert "could not create nnapi" in run.messages["skipped-snapdragon-delegation"]
