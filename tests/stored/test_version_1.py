"""What two releases stored as version 1. Never regenerate these files: users have others like them."""

import json
import re
import shutil
from pathlib import Path

import pytest

from fixtures.models import model_path
from hil.protocol.codec import decode, encode
from hil.protocol.evidence import Evidence
from hil.protocol.job import Job
from hil.release.baselines import BaselineFile
from hil.release.entry import Header
from hil.release.upgrade import upgraded_entry, upgraded_header
from hil.runner.result import Entry
from tests.report.project import hil
from tests.stored.keys import keys

FROZEN = Path(__file__).parent / "version1"
LATER = Path(__file__).parent / "version1_later"  # It has more keys under the same number.
(RUN,) = (FROZEN / "reports").iterdir()
# The upgrade gives these another shape. The tests of staleness and of bundles below show that they keep their meaning.
REWRITTEN = ("entry.models", "entry.result.used", "header.conftests", "header.account.read", "header.account.listed")
REWRITTEN += ("entry.tensors",)


def unpacked(frozen, folder):
    shutil.copytree(frozen, folder, dirs_exist_ok=True)
    shutil.copy(model_path("classifier_int8"), folder)
    for file in folder.glob("*.txt"):  # named so that pytest does not collect them here
        file.rename(file.with_suffix(""))
    return folder


@pytest.fixture
def checkout(tmp_path):
    return unpacked(FROZEN, tmp_path)


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def stored_values(frozen):
    """Each as it was stored, and as it is loaded."""
    (run,) = (frozen / "reports").iterdir()
    header = json.loads((run / "run.json").read_text())
    yield "header", header, decode(Header, upgraded_header(header))
    for line in (line for results in run.glob("results-*.jsonl") for line in lines(results)):
        kinds = {"job": Job, "evidence": Evidence}
        yield from ((key, line[key], decode(kind, line[key])) for key, kind in kinds.items() if line.get(key))
        if "entry" in line:
            yield "entry", line["entry"], decode(Entry, upgraded_entry(line["entry"], header))
    for line in (line for file in frozen.glob("measurements.jsonl") for line in lines(file)):
        yield "evidence", line, decode(Evidence, line)
    for baseline in (json.loads(path.read_text()) for path in frozen.rglob("*@*.json")):
        yield "baseline", baseline, decode(BaselineFile, baseline)


def assert_kept(stored, now, at=""):
    """Later versions may add keys, but may lose none."""
    if isinstance(stored, dict):
        for key in (key for key in stored if key != "version" and f"{at}.{key}" not in REWRITTEN):
            assert key in now, f"{at}.{key} is no longer read"
            assert_kept(stored[key], now[key], f"{at}.{key}")
    elif isinstance(stored, list):
        for pair in zip(stored, now, strict=True):
            assert_kept(*pair, at)
    else:
        assert stored == now, at


@pytest.mark.parametrize(
    ("frozen", "tasks"),
    [
        (FROZEN, {"InferTask", "LatencyTask", "ThreadScalingTask", "StabilityTask", "ZeroCopyTask"}),
        (LATER, {"InferTask", "StreamTask", "StartupTask", "ContentionTask"}),
    ],
)
def test_every_stored_value_is_still_read(frozen, tasks):
    values = list(stored_values(frozen))
    for kind, stored, loaded in values:
        assert_kept(stored, encode(loaded), kind)
    assert {stored["task"]["@"] for kind, stored, _ in values if kind == "job"} == tasks


@pytest.mark.parametrize("frozen", [FROZEN, LATER])
def test_no_stored_key_is_renamed_or_lost(frozen):
    """When you rename a field or a class, keep its old name in `stored_as`."""
    now = {*keys(Header, "header"), *keys(BaselineFile, "baseline"), *keys(Entry, "entry")}
    assert [key for key in set((frozen / "keys.list").read_text().split()) - now if not key.startswith(REWRITTEN)] == []


def test_the_later_record_passes_as_it_did(tmp_path):
    stored, now = json.loads((LATER / "gate.json").read_text()), hil(unpacked(LATER, tmp_path), "gate", "--json").json
    added = [now["unverified"].pop(0)["name"] for _ in range(2)]  # The run was judged by an older hil.
    assert (stored["status"], added) == ("passed", ["run 20261231-224605-d84ec4", "the data of net-host-accuracy"])
    assert_kept(stored, now)
    assert hil(tmp_path, "report", "--no-allure").status == 0
    assert "top-1 by class" in next(tmp_path.glob("reports/*/release.html")).read_text()
    for report in ("release.html", "summary.md"):
        assert re.search(r"judged by (another version of )?hil,? 0\.1\.0", next(tmp_path.rglob(report)).read_text())
    assert hil(tmp_path, "approve", "--json").json["approved"] == 6


@pytest.mark.parametrize(
    ("frozen", "file", "old", "new", "stale"),
    [
        (FROZEN, "classifier_int8.tflite", b"TFL3", b"TFL4", "classifier_int8.tflite"),
        (FROZEN, "test_models.yaml", b"random: 2", b"random: 3", "test_models.yaml"),
        (LATER, "classifier_int8.tflite", b"TFL3", b"TFL4", "classifier_int8.tflite"),
        (LATER, "test_models.yaml", b"threads: 2", b"threads: 3", "test_models.yaml"),
        (LATER, "frames/a.npy", b"NUMPY", b"numpy", "frames/*.npy"),
        (LATER, "boards/lab.yaml", b"old", b"new", "a"),
        (LATER, "limits.cfg", b"750", b"751", "limits.cfg"),
        (LATER, "cards/b.card", b"", b"b", "cards/*.card"),
        (LATER, "conftest.py", b"", b"#", "conftest.py"),
    ],
)
def test_an_upgraded_record_still_goes_stale(tmp_path, frozen, file, old, new, stale):
    path = unpacked(frozen, tmp_path) / file
    path.touch()
    path.write_bytes(path.read_bytes().replace(old, new))
    blockers = hil(tmp_path, "gate", "--json").json["blockers"]
    assert {blocker["name"] for blocker in blockers if blocker["reason"] == "stale"} == {stale}


def test_an_unfinished_run_on_each_board_still_blocks(checkout):
    (path,) = checkout.glob("reports/*/run.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"each_board": True, "finished": None}))
    assert "incomplete" in [blocker["reason"] for blocker in hil(checkout, "gate", "--json").json["blockers"]]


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
