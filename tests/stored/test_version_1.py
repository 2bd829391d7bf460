"""What hil 0.1.0 stored, with every type of task. Never regenerate these files: users have others like them."""

import json
import shutil
from pathlib import Path

import pytest

from fixtures.models import model_path
from hil.protocol.codec import decode, encode
from hil.protocol.evidence import Evidence
from hil.protocol.job import Job
from hil.release.baselines import BaselineFile
from hil.release.entry import Header
from hil.runner.result import Entry
from tests.report.project import hil
from tests.stored.keys import keys

FROZEN = Path(__file__).parent / "version1"
(RUN,) = (FROZEN / "reports").iterdir()


@pytest.fixture
def checkout(tmp_path):
    shutil.copytree(FROZEN, tmp_path, dirs_exist_ok=True)
    shutil.copy(model_path("classifier_int8"), tmp_path)
    for file in tmp_path.glob("*.txt"):  # named so that pytest does not collect them here
        file.rename(file.with_suffix(""))
    return tmp_path


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def stored_values():
    (results,) = RUN.glob("results-*.jsonl")
    for line in lines(results):
        kinds = {"job": Job, "evidence": Evidence, "entry": Entry}
        yield from ((kind, line[key]) for key, kind in kinds.items() if line.get(key))
    yield from ((Evidence, line) for line in lines(FROZEN / "measurements.jsonl"))
    for kind, path in ((Header, RUN / "run.json"), *((BaselineFile, path) for path in FROZEN.rglob("*@*.json"))):
        yield kind, {key: value for key, value in json.loads(path.read_text()).items() if key != "version"}


def assert_kept(stored, now, at=""):
    """Later versions may add keys, but may lose none."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert key in now, f"{at}.{key} is no longer read"
            assert_kept(value, now[key], f"{at}.{key}")
    elif isinstance(stored, list):
        for pair in zip(stored, now, strict=True):
            assert_kept(*pair, at)
    else:
        assert stored == now, at


def test_every_stored_value_is_still_read():
    tasks = set()
    for kind, stored in stored_values():
        assert_kept(stored, encode(decode(kind, stored)), kind.__name__)
        tasks |= {stored["task"]["@"]} if kind is Job else set()
    assert tasks == {"InferTask", "LatencyTask", "ThreadScalingTask", "StabilityTask", "ZeroCopyTask"}


def test_no_stored_key_is_renamed_or_lost():
    """When you rename a field or a class, keep its old name in `stored_as`."""
    now = {*keys(Header, "header"), *keys(BaselineFile, "baseline"), *keys(Entry, "entry")}
    assert set((FROZEN / "keys.list").read_text().split()) - now == set()


def test_the_record_gates_as_it_did(checkout):
    done = hil(checkout, "gate", "--json")
    assert done.status == 1
    assert_kept(json.loads((FROZEN / "gate.json").read_text()), done.json)


def test_the_record_can_be_reported_approved_and_bundled(checkout):
    assert hil(checkout, "report", "--no-allure").status == 0
    assert 'alt="latency"' in (checkout / "reports" / RUN.name / "release.html").read_text()
    assert hil(checkout, "bundle", "zeros-imx8mp-parity").status == 0
    assert hil(checkout, "approve", "--json").json["approved"] == 4


def test_quarantined_boards_stay_quarantined(checkout, monkeypatch):
    monkeypatch.setenv("HIL_STATE_DIR", str(checkout / "state"))
    listed = hil(checkout, "boards", "--boards", "boards.yaml").out
    assert "the fan has stopped" in listed
    assert "the cable is loose" in listed
