"""What each vendor's delegate needs beyond being loaded."""

import ctypes
import os
import re
from dataclasses import replace

import pytest

from fixtures import standins
from hil.diagnosis.diagnose import diagnose
from hil.diagnosis.op_versions import tensorflow_version
from hil.model import Model
from hil.protocol.evidence import EngineInfo
from hil.protocol.job import DelegateSpec
from hil.runtime.delegates import create_delegate
from hil.runtime.delegates.gpu import GpuOptions
from hil.runtime.delegates.hexagon import HexagonOptions
from hil.runtime.delegates.qnn import show_skels
from hil.runtime.delegates.xnnpack import create_xnnpack, is_newer_than_its_version
from tests.runtime import models
from tests.runtime.jobs import XNNPACK, make_job, nodes, random_array, stand_in, states

CACHED = {"allowed_cache_mode": "true"}
# A job that finds no cached graph runs out of time.
MUST_BE_WARM = {"env": {"STANDIN_FAULT": "compile=60000"}, "first_invoke_timeout_s": 30}


def files(folder):
    return sorted(path.name for path in folder.iterdir())


def test_vx_compiles_once_and_never_runs_another_models_graph(each_engine, tmp_path):
    vx = stand_in("vx", options=CACHED)
    for model in ("classifier_int8", "classifier_twin_float"):
        expected = each_engine.ok(make_job(model)).outputs
        job = make_job(model, vx)
        assert each_engine.ok(job, tmp_path).outputs == expected
        assert each_engine.ok(replace(job, **MUST_BE_WARM), tmp_path).outputs == expected
        assert sum(job.model.sha256[:16] in name for name in files(tmp_path)) == 1
    assert len(files(tmp_path)) == 2


def test_vx_keeps_a_graph_for_each_fence_and_shape(newest, tmp_path):
    vx = stand_in("vx", options=CACHED)
    for excluded in ((), (8,)):
        newest.ok(make_job("classifier_int8", replace(vx, exclude_nodes=excluded)), tmp_path)
    for batch in (1, 2):
        newest.ok(make_job(models.add_one(), vx, samples=[[random_array("float32", (batch, 4))]]), tmp_path)
    assert len(files(tmp_path)) == 4


@pytest.mark.parametrize(("fault", "status"), [("segfault", "crashed"), ("hang", "timeout"), ("fail", "failed")])
def test_an_interrupted_compile_leaves_nothing_that_vx_would_load(newest, tmp_path, fault, status):
    job = make_job("classifier_int8", stand_in("vx", options=CACHED))
    broken = replace(job, env={"STANDIN_FAULT": fault}, first_invoke_timeout_s=0.2 if fault == "hang" else 60)
    assert newest.run(broken, tmp_path).status == status
    assert newest.ok(job, tmp_path).outputs == newest.ok(make_job("classifier_int8")).outputs
    assert [name.rsplit(".", 1)[1] for name in files(tmp_path)] == ["nb"]


def test_a_cached_graph_that_fails_is_removed(newest, tmp_path):
    job = make_job("classifier_int8", stand_in("vx", options=CACHED))
    newest.ok(job, tmp_path)
    assert newest.run(replace(job, env={"STANDIN_FAULT": "fail"}), tmp_path).status == "failed"
    assert files(tmp_path) == []


def test_the_users_own_cache_path_is_keyed_too(newest, tmp_path):
    vx = stand_in("vx", options={**CACHED, "cache_file_path": str(tmp_path / "new" / "mine.nb")})
    job = make_job("classifier_int8", vx)
    newest.ok(job)
    (name,) = files(tmp_path / "new")
    assert name.startswith(f"mine-{job.model.sha256[:16]}")


def test_a_cache_folder_that_cannot_be_made_is_named(newest):
    vx = stand_in("vx", options={**CACHED, "cache_file_path": "/dev/null/graphs/mine.nb"})
    assert "cannot be kept in /dev/null/graphs" in newest.run(make_job("classifier_int8", vx)).error


def test_vx_runs_without_its_cache_when_one_file_cannot_hold_the_graph(newest, tmp_path):
    split = newest.ok(make_job("classifier_int8", stand_in("vx", options=CACHED, exclude_nodes=(3,))), tmp_path)
    assert (split.placement.delegates[0].partitions, states(split)) == (2, [("vx", "applied")])
    assert "without its graph cache" in split.log
    shapes = [[random_array("float32", (batch, 4))] for batch in (1, 2)]
    newest.ok(make_job(models.add_one(), stand_in("vx", options=CACHED), samples=shapes), tmp_path)
    assert files(tmp_path) == []


def test_the_first_invoke_has_its_own_deadline(newest):
    job = make_job("classifier_int8", stand_in("vx", fault="compile=500"), timeout_s=60, first_invoke_timeout_s=0.1)
    evidence = newest.run(job)
    assert (evidence.status, evidence.phase) == ("timeout", "first-invoke")


@pytest.mark.parametrize("during", ["delegate", "prepare"])
def test_applying_a_delegate_has_the_deadline_for_compiling_too(newest, during):
    job = make_job("classifier_int8", stand_in("qnn", fault=f"hang={during}"), timeout_s=60, first_invoke_timeout_s=0.1)
    evidence = newest.run(job)
    assert (evidence.status, evidence.phase) == ("timeout", "delegate:qnn")
    assert (
        "raise `first_invoke_timeout_s` (now 0.1)"
        in diagnose(job, evidence, Model.from_bytes(job.model.read()))[0].remedy
    )


def test_qnn_puts_its_skels_first_on_the_dsps_path(monkeypatch):
    monkeypatch.setenv("ADSP_LIBRARY_PATH", "/dsp;/skels")
    monkeypatch.delenv("DSP_LIBRARY_PATH", raising=False)
    create_delegate("qnn", str(standins.build("qnn")), {"backend_type": "htp", "skel_library_dir": "/skels"}, None)
    assert (os.environ["ADSP_LIBRARY_PATH"], os.environ.get("DSP_LIBRARY_PATH")) == ("/skels;/dsp", None)
    monkeypatch.setenv("DSP_LIBRARY_PATH", "/other")
    show_skels({"skel_library_dir": "/skels"})
    assert os.environ["DSP_LIBRARY_PATH"] == "/skels;/other"


def printed_options(evidence):
    return dict(re.findall(r"(\w+)=(\S*)", evidence.log))


def test_hexagon_gets_its_struct_and_its_skel_folder(each_engine):
    options = {"debug_level": "3", "print_graph_debug": "true", "max_delegated_partitions": "7"}
    hexagon = stand_in("hexagon", options={**options, "skel_library_dir": "/my skels"})
    evidence = each_engine.ok(make_job("classifier_int8", hexagon))
    assert evidence.placement.delegates[0].kernel == "TfLiteHexagonDelegate"
    assert {key: value for key, value in printed_options(evidence).items() if value != "0"} == {
        **options,
        "print_graph_debug": "1",
    }
    assert "skel directory /my skels" in evidence.log


def test_hexagon_that_is_not_supported_is_not_created(newest):
    evidence = newest.run(make_job("classifier_int8", stand_in("hexagon"), env={"STANDIN_FAULT": "missing-skel"}))
    assert states(evidence) == [("hexagon", "not-created")]


def test_closing_one_hexagon_delegate_leaves_the_dsp_to_the_others():
    path = str(standins.build("hexagon"))
    first, second = (create_delegate("hexagon", path, {}, None) for _ in range(2))
    first.close()
    third = create_delegate("hexagon", path, {}, None)
    assert (first.pointer, bool(second.pointer), bool(third.pointer)) == (0, True, True)


def test_the_gpu_gets_its_struct_with_the_vendors_defaults_and_a_token_for_the_model(each_engine):
    gpu = stand_in("gpu", options={"inference_preference": "1", "serialization_dir": "/graphs"})
    job = make_job("classifier_twin_float", gpu)
    options = printed_options(each_engine.ok(job))
    assert options.pop("model_token").startswith(job.model.sha256[:16])
    assert options == {
        "is_precision_loss_allowed": "-1",
        "inference_preference": "1",
        "inference_priority1": "1",
        "inference_priority2": "0",
        "inference_priority3": "0",
        "experimental_flags": "9",
        "max_delegated_partitions": "1",
        "serialization_dir": "/graphs",
    }


def test_the_structs_have_the_vendors_offsets():
    def offsets(struct):
        return [getattr(struct, name).offset for name, _ in struct._fields_]

    assert (offsets(HexagonOptions), ctypes.sizeof(HexagonOptions)) == ([0, 4, 8, 9, 12, 16, 20, 24, 32, 40], 48)
    assert offsets(GpuOptions) == [0, 4, 8, 12, 16, 24, 32, 40, 48, 56]


def test_a_library_is_used_through_the_interface_that_it_has(newest):
    assert nodes(newest.ok(make_job("classifier_int8", stand_in("gpu", kind="external"))))["gpu"]
    assert nodes(newest.ok(make_job("classifier_int8", stand_in("vx", kind="gpu"))))["vx"]


@pytest.mark.parametrize(
    ("kind", "message"), [("gpu", "does not export TfLiteGpuDelegateV2Create"), ("nnapi", "only on Android")]
)
def test_a_delegate_that_this_tflite_lacks_is_named(newest, kind, message):
    assert message in newest.run(make_job("classifier_int8", DelegateSpec(kind, kind))).error


@pytest.mark.parametrize("minor", [9, 11, 13, 17, 19, 20])
def test_xnnpack_across_its_struct_layouts(compiled, minor):
    library = ctypes.CDLL(compiled("xnnpack_layout", f"-DMINOR={minor}"))
    for options, flags in (({}, 0x41), ({"force_fp16": "true"}, 0x45), ({"quantized": "false"}, 0x40)):
        create_xnnpack(library, (2, minor), 3, options)
        assert (library.threads_seen(), library.TfLiteXNNPackDelegateGetFlags(None)) == (3, flags)
        assert library.runtime_flags_seen() == 0


@pytest.mark.parametrize("layout", [11, 13])
def test_xnnpack_of_2_12_works_with_the_layout_of_either_neighbour(compiled, layout):
    library = ctypes.CDLL(compiled("xnnpack_layout", f"-DMINOR={layout}"))
    create_xnnpack(library, (2, 12), 5, {})
    assert library.threads_seen() == 5


@pytest.mark.parametrize("defaults", [0x41, 0])
@pytest.mark.parametrize("layout", [19, 20])
def test_the_layout_is_asked_of_a_library_that_says_2_19(compiled, layout, defaults):
    """LiteRT, built as a TFLite library, says so and has the layout of 2.20."""
    library = ctypes.CDLL(compiled("xnnpack_layout", f"-DMINOR={layout}", f"-DDEFAULT_FLAGS={defaults}"))
    for options, flags in (({"quantized": "true"}, 3), ({"force_fp16": "true"}, 4)):
        create_xnnpack(library, (2, 19), 1, options)
        assert (library.TfLiteXNNPackDelegateGetFlags(None), library.runtime_flags_seen()) == (defaults | flags, 0)
    engine = EngineInfo("c", "2.19.0", "libtensorflow-lite.so", is_newer_than_its_version(library, (2, 19)))
    assert tensorflow_version(engine) == (None if layout == 20 else "2.19.0")


def test_quantized_decides_whether_real_xnnpack_takes_int8_nodes(c_library):
    on, off = (replace(XNNPACK, options={"quantized": value}) for value in ("true", "false"))
    assert 0 in nodes(c_library.ok(make_job("classifier_int8", on)))["xnnpack"]
    assert nodes(c_library.ok(make_job("classifier_int8", off)))["xnnpack"] == ()
