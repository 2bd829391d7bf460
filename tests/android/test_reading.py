"""The parsers, on text in the formats of LiteRT's source, written out here apart from the stand-in."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fixtures.benchmark_model.dump import int_list
from fixtures.models import model_path
from hil.lab.drivers.android.messages import parse_timings, phase_after
from hil.lab.drivers.android.reading import Transcript, read_run
from hil.lab.drivers.android.state_dump import parse_list
from hil.lab.drivers.android.survey import parse_conditions
from hil.model import Model
from hil.protocol.job import DelegateSpec
from hil.protocol.placement import CpuNode, DelegatedNodes

MODEL = Model.open(model_path("classifier_int8"))
NNAPI = DelegateSpec("npu", "nnapi")
PARTITIONS = """[9,6,10]
Among these nodes in the execution plan:
  Node 9 is a TfLiteNnapiDelegate node (0xb400007a), which has delegated 6 nodes: [0-5]
  Node 10 is a TfLiteNnapiDelegate node (0xb400007a), which has delegated 2 nodes: [7,8]
"""
STDOUT = f"""INFO: STARTING!
INFO: Loaded model model.tflite
INFO: NNAPI delegate created.
INFO: Explicitly applied NNAPI delegate, and the model graph will be partially executed by the delegate w/ 2 delegate \
kernels.
INFO: Initialized session in 41.5ms.
INFO: Running benchmark for at least 1 iterations and at least 0 seconds but terminate if exceeding 1 seconds.
INFO: count=1 curr=2500000

INFO: Running benchmark for at least 3 iterations and at least 0 seconds but terminate if exceeding 1 seconds.
INFO: count=3 first=1300000 curr=1200000 min=1200000 max=1300000 avg=1.23457e+06 std=47140

INFO: Inference timings in us: Init: 41500, First inference: 2500000, Warmup (avg): 2.5e+06, \
Inference (avg): 1.23457e+06
Interpreter has 1 subgraphs.

-----------Subgraph-0 has 24 tensors and 11 nodes------------
Tensor  ID Name                      Type            AllocType          Size (Bytes/MB)    Shape      MemAddr-Offset
Tensor {MODEL.subgraphs[0].outputs[0]:3} a 7 / 0.00 [2] name...    kTfLiteInt8     \
kTfLiteArenaRw     10       / 0.00 [1,10] [64, 74)
Node   5 Operator Builtin Code   3 CONV_2D (delegated by node 9)
Node   6 Operator Builtin Code  22 RESHAPE (not delegated)
  2 Input Tensors:[17,18] -> 264B (0.00MB)

Execution plan as the list of 3 nodes invoked in-order: {PARTITIONS}\
--------------Subgraph-0 dump has completed--------------
"""
GOOD = Transcript(0, STDOUT, "", bytes(range(10)))


def read(transcript=GOOD, chain=(NNAPI,), **changes):
    return read_run(replace(transcript, **changes), MODEL, MODEL.entry(), chain)


def test_a_good_run():
    evidence = read()
    assert evidence.placement.delegates == (DelegatedNodes("npu", "TfLiteNnapiDelegate", (0, 1, 2, 3, 4, 5, 7, 8), 2),)
    assert evidence.placement.undelegated == (CpuNode(6, "RESHAPE"),)
    assert (evidence.outputs[0][0].shape, evidence.outputs[0][0].data) == ((1, 10), bytes(range(10)))
    assert (evidence.invoke_ms, evidence.phase_ms) == ((1234.57,), {"load": 41.5, "first-invoke": 2500})


def test_a_rollback_that_the_tool_does_not_notice_fails():
    rolled_back = STDOUT.replace(PARTITIONS, "[6]\n").replace("list of 3", "list of 1")
    evidence = read(stdout=rolled_back, stderr="ERROR: Restored original execution plan after delegate failure.\n")
    assert (evidence.status, evidence.delegates[0].state) == ("failed", "undone")


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"output_file": b""}, "wrote 0 of the outputs' 10 bytes"),
        ({"output_file": bytes(11)}, "wrote 11 of"),
        (
            {"stdout": "WARN: Unconsumed cmdline flags: --gpu_backend=cl --a=--b\n" + STDOUT},
            "ignored --gpu_backend, --a.",
        ),
        ({"stdout": STDOUT.replace("Node 10 is a TfLiteNnapi", "Node 10 is a TfLiteXNNPack")}, "chain does not list"),
        ({"stdout": STDOUT.replace("[9,6,10]", "[9,6,11]")}, "no state of subgraph 0"),
        ({"status": 1, "stderr": "ERROR: Benchmarking failed.\n"}, "exited with status 1"),
    ],
)
def test_a_run_that_only_looks_good_fails(changes, error):
    evidence = read(**changes)
    assert (evidence.status, evidence.placement) == ("failed", None)
    assert error in evidence.error


def test_a_build_without_the_delegate_says_so():
    evidence = read(
        stdout="WARN: Unconsumed cmdline flags: --use_hexagon=true\n" + STDOUT, chain=[DelegateSpec("dsp", "hexagon")]
    )
    assert "this build of benchmark_model has no hexagon delegate" in evidence.error


@given(st.integers(0, len(STDOUT) - 2))
def test_output_that_is_cut_short_never_passes(length):
    if "dump has completed-" not in STDOUT[:length]:
        assert read(stdout=STDOUT[:length]).status == "failed"


@given(
    st.lists(st.sampled_from(STDOUT.splitlines(True)) | st.text(max_size=20), max_size=40),
    st.sampled_from([0, 1, 139, None]),
)
def test_any_output_gives_evidence(lines, status):
    evidence = read(stdout="".join(lines), status=status)
    assert (evidence.status == "ok") == (evidence.placement is not None)


@given(st.lists(st.integers(0, 12)))
def test_lists_are_read_back(numbers):
    assert parse_list(int_list(numbers)) == tuple(numbers)


@pytest.mark.parametrize(
    ("line", "runs", "typical_ms"),
    [
        ("count=0", 0, 0),
        ("count=1 curr=900", 1, 0.9),
        ("count=4 curr=900(all same)", 4, 0.9),
        ("INFO: count=4 first=9 curr=8 min=1 max=9000 avg=2254.5 std=3 p5=1 median=9 p95=9000", 4, 0.009),
    ],
)
def test_each_form_of_the_statistics(line, runs, typical_ms):
    timings = parse_timings(f"count=1 curr=5\n{line}\nInference timings in us: Init: 1, First inference: 5, Warmup")
    assert (timings.runs, timings.typical_ms) == (runs, typical_ms)


def test_phases_follow_the_messages():
    lines = STDOUT.splitlines(True)
    phases = [phase_after("".join(lines[:count])) for count in (1, 2, 5, 8, 9, 12)]
    assert phases == ["load", "delegate", "first-invoke", "first-invoke", "invoke", "close"]


def test_sensors_cover_only_the_allowed_cores_and_real_temperatures():
    cpus = [
        f"/sys/devices/system/cpu/cpu{core}/cpufreq/{file}"
        for core, khz in ((0, 1800000), (6, 2400000), (7, 3300000))
        for file in ("scaling_governor:walt", f"scaling_cur_freq:{khz // 2}", f"cpuinfo_max_freq:{khz}")
    ]
    zones = ["zone1/type:cpu-1-0", "zone1/temp:41300", "zone2/type:pm8350b-ibat-lvl0", "zone2/temp:99000"]
    conditions = parse_conditions("\n".join([*cpus, *zones, "Cpus_allowed_list:\t6-7"]))
    state = conditions.state
    assert (state.governor, state.clocks_mhz, state.temperature_c, state.cores) == ("walt", (1200, 1650), 41.3, (6, 7))
    assert conditions.mixed_cores
