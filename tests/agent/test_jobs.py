import hashlib
import os
import re
from dataclasses import replace
from pathlib import Path

import pytest

from fixtures import standins
from fixtures.tools import c_library, run
from hil.agent.survey import fingerprint
from hil.errors import UsageError
from hil.lab.health.known_good import MODEL, known_good_job, problem_with
from hil.lab.lab import host_session
from hil.protocol.files import Blob
from tests.lab import known_good
from tests.lab.helpers import agent_pid, children_of, eventually, faulty_job, is_running, open_session


@pytest.fixture
def survivor(session):
    """Whatever the test did cost at most its own job."""
    agent = agent_pid(session)
    yield session
    job = known_good_job(session.board)
    assert problem_with(job, session.run(job)) is None
    assert agent_pid(session) == agent
    assert children_of(agent) == []


def test_evidence_names_the_board_and_hashes_what_ran(survivor):
    job = faulty_job(survivor.board, "")
    evidence = survivor.run(job)
    assert problem_with(job, evidence) is None
    assert (evidence.board.name, evidence.board.real, evidence.console) == ("a", True, None)
    assert evidence.board.fingerprint.kernel == os.uname().release
    assert evidence.board.fingerprint.hashes == {
        "library": hashlib.sha256(c_library().read_bytes()).hexdigest(),
        "delegate:npu": hashlib.sha256(standins.build("vx").read_bytes()).hexdigest(),
    }
    assert {"load", "delegate:npu", "first-invoke"} <= evidence.phase_ms.keys()
    assert evidence.state.cores == tuple(sorted(os.sched_getaffinity(0)))


@pytest.mark.parametrize(
    ("fault", "signal", "phase"),
    [("segfault", "SIGSEGV", "first-invoke"), ("abort=create", "SIGABRT", "delegate:npu")],
)
def test_a_crash_keeps_its_signal_phase_and_unflushed_output(survivor, fault, signal, phase):
    evidence = survivor.run(faulty_job(survivor.board, fault))
    assert (evidence.status, evidence.signal, evidence.phase) == ("crashed", signal, phase)
    assert "stand-in: last words" in evidence.log
    assert evidence.engine.kind == "c"


def test_a_crash_on_closing_keeps_the_outputs(survivor):
    evidence = survivor.run(faulty_job(survivor.board, "segfault=destroy"))
    assert (evidence.status, len(evidence.outputs)) == ("crashed", 1)


def test_a_hang_ends_at_the_deadline_of_its_own_phase(survivor):
    evidence = survivor.run(faulty_job(survivor.board, "hang", timeout_s=600, first_invoke_timeout_s=0.3))
    assert (evidence.status, evidence.phase) == ("timeout", "first-invoke")
    assert evidence.phase_ms["first-invoke"] >= 300
    assert "0.3 s" in evidence.error


def test_chatter_is_bounded_and_does_not_reach_the_protocol(survivor):
    job = faulty_job(survivor.board, "chatter=20")
    evidence = survivor.run(job)
    assert problem_with(job, evidence) is None
    assert len(evidence.log) < 300_000
    assert int(re.search(r"\[(\d+) bytes left out\]", evidence.log)[1]) > 19_000_000


def test_a_failure_has_its_message_and_no_traceback(survivor):
    evidence = survivor.run(faulty_job(survivor.board, "fail"))
    assert evidence.status == "failed"
    assert evidence.error
    assert "Traceback" not in evidence.log


def test_the_health_check_notices_a_wrong_answer(survivor):
    job = faulty_job(survivor.board, "wrong")
    assert problem_with(job, survivor.run(job)) == "its answer is wrong"


def test_the_shipped_model_is_the_one_that_its_builder_makes():
    assert MODEL.read_bytes() == known_good.build()


def test_a_library_that_exits_the_process_is_a_crash_and_its_helpers_die(survivor, tmp_path):
    source = tmp_path / "rude.c"
    source.write_text("""#include <stdio.h>
#include <unistd.h>
__attribute__((constructor)) static void rude(void) {
    int helper = fork();
    while (helper == 0) pause();
    printf("helper %d", helper);
    _exit(0);
}""")
    run("gcc", "-shared", "-fPIC", "-o", tmp_path / "rude.so", source)
    delegate = survivor.board.delegate("npu", path=str(tmp_path / "rude.so"))
    evidence = survivor.run(known_good_job(survivor.board, (delegate,)))
    assert (evidence.status, evidence.signal) == ("crashed", None)
    assert "exited with status 0" in evidence.error
    eventually(lambda: not is_running(int(evidence.log.split()[-1])))


def test_a_pushed_library_keeps_its_file_name(survivor):
    library = replace(Blob.of_file(c_library()), name="libtensorflow-lite.so.2.17.1")
    evidence = survivor.run(replace(known_good_job(survivor.board), library=library))
    assert evidence.status == "ok"
    assert evidence.engine.library.endswith(f"{library.sha256}/libtensorflow-lite.so.2.17.1")


def test_the_agent_stays_small_and_clean(session):
    agent = agent_pid(session)
    descriptors = len(os.listdir(f"/proc/{agent}/fd"))
    job = known_good_job(session.board)
    shape = (1, 2048, 2048, 8)
    big = tuple(replace(tensor, shape=shape, data=Blob.of_bytes(bytes(32 << 20))) for tensor in job.samples[0])
    assert len(session.run(replace(job, samples=(big,))).outputs[0][0].data) == 32 << 20
    assert all(session.run(job).status == "ok" for _ in range(20))
    status = session.shell("cat /proc/$PPID/status").stdout
    assert int(re.search(r"VmRSS:\s+(\d+)", status)[1]) < 30_000
    assert re.search(r"Threads:\s+1\n", status)
    assert not re.search("numpy|tensorflow", Path(f"/proc/{agent}/maps").read_text())
    eventually(lambda: len(os.listdir(f"/proc/{agent}/fd")) <= descriptors)


def test_shell_keeps_the_streams_and_the_status(survivor):
    assert survivor.shell("echo é; echo b >&2; cat; exit 3") == (3, "é\n", "b\n")
    assert survivor.shell("yes | head -1") == (0, "y\n", "")


def test_shell_has_a_deadline(survivor):
    with pytest.raises(TimeoutError, match=r"0\.2 s"):
        survivor.shell("sleep 100", timeout_s=0.2)


def test_background_processes_last_as_long_as_the_lease(resident):
    lab, board = resident
    with lab.lease([board], "a test") as session:
        pid = int(session.shell("sleep 100 & echo $!").stdout)
        assert session.shell(f"kill -0 {pid}").returncode == 0
    eventually(lambda: not is_running(pid))


def test_put_makes_folders_and_keeps_the_mode(survivor, tmp_path):
    (script := tmp_path / "a b.sh").write_text("#!/bin/sh\necho hello\n")
    script.chmod(0o750)
    survivor.put(script, f"{tmp_path}/new $(folder)/")
    assert survivor.shell(f"'{tmp_path}/new $(folder)/a b.sh'").stdout == "hello\n"


def test_put_says_what_it_cannot_read_or_write(survivor, tmp_path):
    with pytest.raises(UsageError, match="absent"):
        survivor.put(tmp_path / "absent", str(tmp_path))
    with pytest.raises(UsageError, match="cannot write to /proc/version"):
        survivor.put(c_library(), "/proc/version")


def test_board_variables_are_set_before_python_starts_and_secrets_are_masked(tmp_path, monkeypatch):
    monkeypatch.setenv("NPU_TOKEN", "last words")
    monkeypatch.setattr("hil.config.secrets._known", set())
    env = {"ODD": "a 'b' $(c);\"", "KEY": "${NPU_TOKEN}"}
    with open_session(tmp_path, env=env) as session:
        assert f"ODD={env['ODD']}" in Path(f"/proc/{agent_pid(session)}/environ").read_text().split("\0")
        assert "stand-in: ***" in session.run(faulty_job(session.board, "segfault")).log


def test_the_host_session_runs_on_the_wheel():
    job = known_good_job(host_session().board)
    evidence = host_session().run(job)
    assert (problem_with(job, evidence), evidence.engine.kind) == (None, "wheel")
    assert evidence.board.fingerprint.hashes["library"]
    assert "numpy" in Path(f"/proc/{agent_pid(host_session())}/maps").read_text()  # imported once, not in each job
    assert "Threads:\t1\n" in host_session().shell("cat /proc/$PPID/status").stdout


def test_the_fingerprint_reads_the_device_tree_and_the_release(tmp_path):
    (tmp_path / "proc/device-tree").mkdir(parents=True)
    (tmp_path / "proc/device-tree/compatible").write_bytes(b"fsl,imx95-19x19-evk\0fsl,imx95\0")
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/os-release").write_text('PRETTY_NAME="NXP i.MX Release Distro 6.12"\nBUILD_ID=77\n')
    found = fingerprint(str(tmp_path))
    assert found.compatible == ("fsl,imx95-19x19-evk", "fsl,imx95")
    assert found.bsp == "NXP i.MX Release Distro 6.12 (77)"
