import pytest

from fixtures.models import model_path
from hil.config import file_blob
from hil.errors import UsageError
from hil.lab.inventory import load_inventory
from hil.lab.inventory.android.delegates import delegate_flags
from hil.lab.inventory.android.refusals import job_refusal
from hil.model import Model
from hil.protocol.files import Blob, InputTensor
from hil.protocol.job import DelegateSpec, Job
from hil.protocol.stability import StabilityTask
from hil.suite import Subject
from hil.suite.loader import target_of_keys


@pytest.fixture
def board(tmp_path):
    (path := tmp_path / "boards.yaml").write_text(
        "boards: {phone: {soc: snapdragon, adb: {serial: A, benchmark_model: b}}}"
    )
    return load_inventory(path).boards["phone"]


@pytest.mark.parametrize(
    ("name", "options", "flags"),
    [
        ("gpu", {}, {"use_gpu": "true", "gpu_precision_loss_allowed": "false"}),
        (
            "gpu",
            {"is_precision_loss_allowed": "yes", "experimental_flags": "3"},
            {"use_gpu": "true", "gpu_precision_loss_allowed": "true", "gpu_backend": "cl"},
        ),
        ("nnapi", {"accelerator_name": "qti-dsp"}, {"use_nnapi": "true", "nnapi_accelerator_name": "qti-dsp"}),
        (
            "qnn",
            {"htp_performance_mode": "burst"},
            {
                "external_delegate_path": "x.so",
                "external_delegate_options": "log_level:1;backend_type:htp;htp_performance_mode:2",
            },
        ),
    ],
)
def test_options_become_flags(board, name, options, flags):
    assert delegate_flags(board.delegate(name, options=options), "x.so") == flags


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("qnn", {"exclude_nodes": [1]}, "Remove exclude_nodes"),
        ("qnn", {"options": {"skel_library_dir": "/a;/b"}}, "drops qnn's option skel_library_dir"),
        ("hexagon", {"options": {"powersave_level": "1"}}, "no flag for hexagon's option powersave_level"),
        ("gpu", {"options": {"experimental_flags": "9"}}, "no flag for gpu's option experimental_flags"),
    ],
)
def test_what_the_tool_would_ignore_is_refused(board, name, keys, message):
    with pytest.raises(UsageError, match=message):
        board.delegate(name, **keys)


@pytest.mark.parametrize(
    ("check", "expectation", "reason"),
    [
        *((check, {}, None) for check in ("ops_resolved", "delegation", "parity", "latency", "thread_scaling")),
        *((check, {}, f"Run {check} on a Linux board") for check in ("stability", "zero_copy", "accuracy", "energy")),
        ("latency", {"max_p99_ms": 9}, "Use max_median_ms"),
    ],
)
def test_checks_that_the_route_cannot_serve(check, expectation, reason):
    subject = Subject("test_a.yaml", "net", "snapdragon", "snapdragon", check)
    refusal = target_of_keys(subject, {"expect": {check: expectation}}, {}).android_refusal(check)
    assert reason in refusal if reason else refusal is None


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"task": StabilityTask()}, "Use a Linux board"),
        ({"delegates": (DelegateSpec("a"), DelegateSpec("b", "qnn"))}, "one external delegate"),
        ({"samples": ((InputTensor("int8", (), Blob.of_bytes(b"1")),),)}, "single scalar"),
    ],
)
def test_jobs_that_the_route_cannot_serve(keys, message):
    path = model_path("classifier_int8")
    assert message in job_refusal(Job(**{"model": file_blob(path), "samples": (), **keys}), Model.open(path))
