"""Jobs through the stand-in for benchmark_model, held to what the agent says of the same job."""

import shlex
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from fixtures import standins
from fixtures.benchmark_model.build import build
from fixtures.models import model_path
from fixtures.tools import c_library
from hil.config import file_blob
from hil.diagnosis.diagnose import fatal_warnings
from hil.errors import LabFault, UsageError
from hil.inputs import InputsConfig, make_samples
from hil.lab.drivers import LockRequest
from hil.lab.drivers.android import survey, tasks
from hil.lab.drivers.android.driver import BenchmarkDriver
from hil.lab.faults import BoardBusy
from hil.lab.health.known_good import known_good_job
from hil.lab.inventory import load_inventory
from hil.lab.lab import Lab, host_session
from hil.lab.leasing.leases import holder_of
from hil.model import Model
from hil.protocol.board import BoardState
from hil.protocol.files import Blob
from hil.protocol.job import Job
from hil.protocol.timing import LatencyTask, ThreadScalingTask, Tuning
from tests.lab.helpers import eventually, is_running
from tests.support.waiting import wait_until


def job_for(session, model, *chain, samples=1, signature=None, **keys):
    path = model if isinstance(model, Path) else model_path(model)
    delegates = tuple(session.board.delegate(each) if isinstance(each, str) else each for each in chain)
    inputs = make_samples(InputsConfig(random=samples), Model.open(path), signature)
    return Job(file_blob(path), inputs, delegates, signature=signature, **keys)


def assert_same_as_the_agent(session, job):
    own = tuple(
        replace(spec, library=str(standins.build(spec.kind))) if spec.kind in ("gpu", "hexagon") else spec
        for spec in job.delegates
    )
    expected = host_session().run(replace(job, library=str(c_library()), delegates=own))
    evidence = session.run(job)
    assert (evidence.status, expected.status) == ("ok", "ok"), evidence.error + expected.error
    for field in ("placement", "outputs", "delegates", "unresolved_ops"):
        assert getattr(evidence, field) == getattr(expected, field)
    return evidence


@pytest.mark.parametrize(
    ("model", "chain"),
    [
        ("classifier_int8", ()),  # left to itself, the tool would add XNNPACK
        ("detector", ("qnn", "xnnpack")),
        ("detector", ("xnnpack", "qnn")),
        ("classifier_float16", ("gpu",)),
        ("classifier_int8", ("hexagon", "xnnpack")),
    ],
)
def test_the_evidence_is_the_agents(phone, model, chain):
    session = phone()
    evidence = assert_same_as_the_agent(session, job_for(session, model, *chain, samples=2))
    assert evidence.outputs[0] != evidence.outputs[1]
    assert "Subgraph-0" not in evidence.log


@pytest.mark.parametrize(
    ("model", "signature"),
    [
        ("stateful_dtln", None),
        ("string_gather", None),
        ("dynamic_runtime_shapes", None),
        ("stateful_lstm_int8", None),
        ("multi_signature_add_sub", None),
        ("multi_signature_add_sub", "sub"),
    ],
)
def test_unusual_models_give_the_agents_evidence(phone, public_models, model, signature):
    session = phone()
    assert_same_as_the_agent(session, job_for(session, public_models / f"{model}.tflite", signature=signature))


def test_the_device_is_identified_and_its_files_are_hashed(phone):
    by_name = {"qnn": {"path": "libqnn_standin.so"}}
    session = phone(env={"BENCHMARK_STANDIN": "2.14"}, libraries=["qnn"], delegates=by_name)
    evidence = session.run(job_for(session, "classifier_int8", "qnn"))
    assert (evidence.status, evidence.engine.kind) == ("ok", "benchmark_model")
    assert (evidence.board.identified, evidence.board.real) == (True, False)
    assert evidence.board.fingerprint.compatible == ("QTI", "SM8650", "qcom")
    assert evidence.board.fingerprint.hashes["delegate:qnn"] == file_blob(standins.build("qnn")).sha256


@pytest.mark.parametrize(
    ("keys", "delegate", "status", "phase", "error"),
    [
        ({"env": {"BENCHMARK_STANDIN": "2.9"}}, "xnnpack", "failed", "close", "ignored --output_filepath"),
        ({"libraries": ()}, "gpu", "failed", "delegate:gpu", "GPU acceleration is unsupported"),
        ({"libraries": ()}, "hexagon", "failed", "delegate:hexagon", "Could not create Hexagon"),
        ({}, "nnapi", "failed", "delegate:nnapi", "went on without it"),
        ({"delegates": {}}, "qnn", "failed", "delegate:qnn", "could not create qnn"),
        ({"delegates": {}, "env": {"BENCHMARK_STANDIN": "2.14"}}, "qnn", "crashed", "delegate:qnn", "does not load"),
        ({"delegates": {"qnn": {"path": "/vendor/none.so"}}}, "qnn", "failed", "delegate:qnn", "no such file"),
        ({"env": {"STANDIN_FAULT": "fail=delegate"}}, "qnn", "failed", "delegate:qnn", "Failed to apply EXTERNAL"),
        ({"env": {"STANDIN_FAULT": "fail"}}, "qnn", "failed", "first-invoke", "(TfLiteQnnDelegate) failed to invoke"),
        ({"env": {"STANDIN_FAULT": "segfault"}}, "qnn", "crashed", "first-invoke", "died of SIGSEGV"),
    ],
)
def test_no_trap_passes(phone, keys, delegate, status, phase, error):
    session = phone(**keys)
    evidence = session.run(job_for(session, "classifier_int8", delegate))
    assert (evidence.status, evidence.phase, evidence.placement, evidence.outputs) == (status, phase, None, ())
    assert error in evidence.error


def test_a_delegate_that_takes_nothing_shows_so(phone):
    session = phone(env={"STANDIN_FAULT": "nothing"})
    placement = session.run(job_for(session, "classifier_int8", "qnn")).placement
    assert (placement.delegates[0].node_indices, len(placement.undelegated)) == ((), 9)


def test_an_unresolved_op_is_named(phone):
    session = phone()
    evidence = session.run(job_for(session, "custom_op"))
    assert (evidence.status, evidence.phase, evidence.unresolved_ops) == ("failed", "allocate", ("Softsign",))


def test_optional_delegates_that_fail_are_dropped(phone):
    session = phone(libraries=(), env={"STANDIN_FAULT": "fail"})
    optional = [session.board.delegate(name, optional=True) for name in ("gpu", "qnn")]
    evidence = session.run(job_for(session, "classifier_int8", *optional, "xnnpack"))
    assert [each.state for each in evidence.delegates] == ["dropped", "dropped", "applied"]
    assert [each.name for each in evidence.placement.delegates] == ["xnnpack"]


def test_a_hang_costs_one_job_and_leaves_no_process(phone):
    def running():
        return session.shell(
            f"ls -l /proc/[0-9]*/cwd | grep '{Path(session.board.config.workdir).parent}/.*/job'"
        ).stdout

    session = phone(env={"STANDIN_FAULT": "hang"})
    evidence = session.run(job_for(session, "classifier_int8", "qnn", first_invoke_timeout_s=0.5))
    assert (evidence.status, evidence.phase) == ("timeout", "first-invoke")
    wait_until(lambda: not running())
    assert session.run(job_for(session, "classifier_int8")).status == "ok"


def test_a_delegate_that_is_being_applied_has_the_deadline_for_compiling(phone):
    session = phone(env={"STANDIN_FAULT": "hang=delegate"})
    began = time.monotonic()
    evidence = session.run(job_for(session, "classifier_int8", "qnn", timeout_s=90, first_invoke_timeout_s=0.5))
    assert (evidence.status, evidence.phase) == ("timeout", "delegate:qnn")
    assert time.monotonic() - began < 90


def test_latency_is_the_tools_own_figure(phone):
    session = phone(env={"STANDIN_FAULT": "sleep=5,compile=100"})
    task, tuning = LatencyTask(runs=8, duration_s=0), Tuning(cores=(0, 999), governor="performance")
    evidence = session.run(job_for(session, "classifier_int8", "qnn", task=task, tuning=tuning))
    taken = evidence.measurement
    assert (len(taken.samples_ms), taken.of_medians) == (8, True)
    assert 5 <= min(taken.samples_ms) < 100 <= taken.first_invoke_ms
    assert [reason.partition(":")[0] for reason in evidence.state.not_set] == ["governor", "cores"]


def test_a_timed_job_waits_to_cool_and_takes_turns_with_the_cpu(phone, monkeypatch):
    degrees = iter([60.0, 44.0, 52.0])
    monkeypatch.setattr(survey, "_COOLING_POLL_S", 0)
    monkeypatch.setattr(
        survey, "parse_conditions", lambda *_: survey.Conditions(BoardState(temperature_c=next(degrees)), False, ())
    )
    monkeypatch.setattr(tasks, "_LATENCY_PROCESSES", 2)
    session, task = phone(), LatencyTask(runs=6, compare_with_cpu=True, duration_s=0)
    evidence = session.run(job_for(session, "classifier_int8", "qnn", task=task, tuning=Tuning(cool_to_c=45)))
    assert (evidence.state.temperature_c, evidence.state.not_set) == (52.0, ())
    assert len(evidence.measurement.cpu_samples_ms) == len(evidence.measurement.samples_ms) == 2
    assert session.station.driver.disk()[1] > 0


def test_thread_counts_are_interleaved_and_pinning_limits_them(phone):
    session = phone()
    job = job_for(session, "classifier_int8", "xnnpack", task=ThreadScalingTask((1, 2), rounds=2, round_s=0))
    evidence = session.run(job)
    assert [(each.round, each.threads) for each in evidence.measurement.rounds] == [(0, 1), (0, 2), (1, 2), (1, 1)]
    pinned = session.run(replace(job, tuning=Tuning(cores=evidence.state.cores[:1])))
    assert (pinned.measurement.usable_cores, pinned.measurement.rounds) == (1, ())


def test_shell_and_put(phone, tmp_path):
    session = phone()
    assert session.shell("printf 'a\\nb'; echo oops >&2; exit 7") == (7, "a\nb", "oops\n")
    with pytest.raises(TimeoutError):
        session.shell("sleep 600", 0.2)
    (local := tmp_path / "all bytes").write_bytes(bytes(range(256)) * 999)
    session.put(local, f"{tmp_path}/new folder/")
    assert (tmp_path / "new folder/all bytes").read_bytes() == local.read_bytes()
    with pytest.raises(UsageError, match="cannot write to /proc/file"):
        session.put(local, "/proc/file")


def test_a_link_that_drops_is_not_taken_for_success(phone):
    with pytest.raises(LabFault, match="adb lost the device"):
        phone().shell("kill -9 0")  # only the command's own process group


def test_the_cache_is_bounded_and_mends_itself(phone):
    session = phone(cache_mb=1, libraries=())
    cache = Path(session.board.config.workdir, "cache")
    first, second = (job_for(session, name) for name in ("classifier_int8", "detector"))
    session.run(first)
    (cache / second.model.sha256).write_bytes(b"cut short")
    (cache / "old").write_bytes(bytes(2 << 20))
    assert session.run(second).status == "ok"
    assert not (cache / "old").exists()


def test_a_second_controller_waits_for_the_device(phone):
    session = phone()
    session.shell("true")
    other = BenchmarkDriver(session.board)
    other.begin(LockRequest("the other", 0))
    with pytest.raises(BoardBusy, match=r"another controller still has it: .*a test"):
        other.shell("true", 60)
    other.begin(LockRequest(str(holder_of(session.board.identity)), 0, lent=True))
    assert other.shell("true", 60).status == 0, "a hold lends its lock"
    session.station.driver.end()
    other.begin(LockRequest("the other", 60))
    assert other.shell("true", 60).status == 0
    other.close()


def test_the_lock_of_an_earlier_boot_is_broken(phone):
    session = phone()
    (workdir := Path(session.board.config.workdir)).mkdir()
    (workdir / "lock").symlink_to("another-boot 1 somebody")
    assert session.shell("true").returncode == 0


def test_a_device_that_has_not_accepted_the_key_says_so(phone, tmp_path):
    (tmp_path / "trouble").write_text("adb: device unauthorized.\nThis adb server's $ADB_VENDOR_KEYS is not set\n")
    with pytest.raises(LabFault, match="Accept this computer's key"):
        phone()


def test_a_missing_tool_is_a_lab_fault(phone):
    session = phone(program="/data/local/tmp/none")
    with pytest.raises(LabFault, match=r"cannot run benchmark_model \(.*not found"):
        session.run(job_for(session, "classifier_int8"))


def test_files_come_back_and_daemons_end_with_the_lease(phone_inventory, tmp_path):
    inventory = load_inventory(phone_inventory())
    (tmp_path / "app").write_text("#!/bin/sh\nprintf '\\377\\000'\n")
    with closing(Lab(inventory)) as lab, lab.lease([inventory.board("phone")], "a test") as session:
        app = session.path_of(Blob.of_file(tmp_path / "app"))
        assert (app[-4:], session.shell(shlex.quote(app), text=False).stdout) == ("/app", b"\xff\0")
        session.get(app, tmp_path / "back")
        with pytest.raises(UsageError, match="no such file"):
            session.get(f"{app}.not", tmp_path / "back")
        daemon = int(session.shell("setsid sleep 300 >/dev/null 2>&1 & echo $!").stdout)
        assert is_running(daemon)
    assert (tmp_path / "back").read_bytes() == (tmp_path / "app").read_bytes()
    eventually(lambda: not is_running(daemon))


def test_a_fatal_line_is_found_before_a_flood(phone, tmp_path):
    flood = "echo 'Microcode version mismatch!' >&2; yes chatter | head -c 400000 >&2"
    (program := tmp_path / "noisy").write_text(f'#!/bin/sh\n{flood}\nexec {build()} "$@"\n')
    program.chmod(0o755)
    session = phone(program=str(program))
    assert fatal_warnings(session.run(known_good_job(session.board)))


def test_logcat_is_read_after_a_failure_on_the_dsp(phone, tmp_path):
    session = phone(env={"STANDIN_FAULT": "missing-skel"})
    # Each reading has one line more than the one before, as if FastRPC had written it in between.
    logcat, lines = tmp_path / "bin/logcat", shlex.quote(str(tmp_path / "lines"))
    logcat.write_text(f'#!/bin/sh\necho "E adsprpc: error $(cat {lines} | wc -l)" >> {lines}; cat {lines}; echo E wifi')
    logcat.chmod(0o755)
    log = session.run(job_for(session, "classifier_int8", "qnn")).log
    assert [text in log for text in ("error 0", "error 1", "wifi", "Failed to load skel")] == [False, True, False, True]
