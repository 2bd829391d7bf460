"""A line that voids a run is found wherever it stands in a log of any length."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fixtures.tools import run
from hil.agent.logs import BoundedLog
from hil.diagnosis.diagnose import fatal_warnings
from hil.diagnosis.signatures import SIGNATURES
from hil.lab.health.known_good import known_good_job
from hil.protocol.evidence import Evidence
from hil.protocol.fatal_phrases import FATAL_PHRASES
from hil.protocol.job import DelegateSpec

MISMATCH = b"WARNING: Microcode version mismatch! Neutron driver is 3.1.0 but model converted with 3.0.1"
NOISE = b"frame done ...........................\n"


@pytest.mark.parametrize("pattern", [signature.pattern for signature in SIGNATURES if signature.fatal])
@settings(max_examples=25)
@given(st.data())
def test_the_board_knows_a_phrase_of_every_fatal_signature(pattern, data):
    line = data.draw(
        st.from_regex(pattern, fullmatch=True, alphabet=st.characters(min_codepoint=32, max_codepoint=126))
    )
    assert any(phrase in line for phrase in FATAL_PHRASES)


@given(st.integers(0, 150), st.integers(0, 150), st.integers(1, 5000))
def test_a_fatal_line_survives_wherever_the_log_is_cut(before, after, piece):
    log, whole = BoundedLog(2000), NOISE * before + MISMATCH + b"\n" + NOISE * after
    for start in range(0, len(whole), piece):
        log.add(whole[start : start + piece])
    assert MISMATCH in log.data()
    assert len(log.data()) < 2200
    assert "3.0.1" in fatal_warnings(Evidence(log=log.text()))[0].message


def test_a_job_fails_for_a_line_in_the_middle_of_its_flood(session, tmp_path):
    flood = 'for (int i = 0; i < 5000; i++) puts("frame done ..................................................");'
    body = f'{flood} puts("{MISMATCH.decode()}"); {flood} return 0;'
    (tmp_path / "noisy.c").write_text(
        f"int puts(const char*); void* tflite_plugin_create_delegate() {{ {body} }}\n"
        "void tflite_plugin_destroy_delegate() {}"
    )
    run("gcc", "-shared", "-fPIC", tmp_path / "noisy.c", "-o", tmp_path / "noisy.so")
    noisy = DelegateSpec("noisy", library=str(tmp_path / "noisy.so"), optional=True)
    evidence = session.run(known_good_job(session.board, (noisy,)))
    assert "bytes left out" in evidence.log
    assert (evidence.status, fatal_warnings(evidence)[0].code) == ("ok", "version-mismatch")
