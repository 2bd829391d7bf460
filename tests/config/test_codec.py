import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hil.protocol.codec import DecodeError, decode, encode
from hil.protocol.evidence import Evidence
from hil.protocol.files import Blob, OutputTensor
from hil.protocol.job import DelegateSpec, Job
from hil.protocol.tasks import InferTask
from hil.protocol.timing import LatencyTask

BLOBS = st.builds(Blob, st.text(), st.integers())
SPECS = st.builds(
    DelegateSpec, st.text(), library=st.none() | st.text() | BLOBS, options=st.dictionaries(st.text(), st.text())
)
JOBS = st.builds(
    Job, BLOBS, st.just(()), st.lists(SPECS, max_size=2).map(tuple), st.builds(InferTask) | st.builds(LatencyTask)
)
JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=5,
)


@given(JOBS)
def test_a_job_survives_json(job):
    assert decode(Job, json.loads(json.dumps(encode(job)))) == job


def test_bytes_can_go_around_the_json():
    evidence, parts = Evidence(outputs=((OutputTensor("y", "int8", (2,), b"\x00\xff"),),)), []
    encoded = encode(evidence, lambda data: parts.append(data) or len(parts) - 1)
    assert parts == [b"\x00\xff"]
    assert decode(Evidence, encoded, parts.__getitem__) == evidence


def test_a_blobs_source_stays_behind():
    assert "secret place" not in json.dumps(encode(Blob("0", 1, source="secret place")))


def test_unknown_keys_are_ignored_and_missing_ones_take_defaults():
    assert decode(Evidence, {"log": "x", "added_later": 1}) == Evidence(log="x")


@given(st.sampled_from(["status", "engine", "placement", "outputs", "measurement", "phase_ms"]), JSON.filter(bool))
def test_nonsense_is_refused(key, value):
    if key == "phase_ms" and isinstance(value, dict):
        value = [value]
    if key == "outputs":
        value = [[value]]
    with pytest.raises(DecodeError):
        decode(Evidence, {key: value})
