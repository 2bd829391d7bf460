"""Whole logs of LiteRT and the vendors' stacks, and the reasons that delegates give for leaving an op to the CPU."""

import re

import numpy as np
import pytest

from fixtures.models import model_path
from hil.checks.placement import Node, refusal_lines
from hil.diagnosis.diagnose import fatal_warnings
from hil.diagnosis.explanation import explain
from hil.diagnosis.log import SearchableLog
from hil.diagnosis.refusals import reason_for, refusals
from hil.model import Model
from hil.protocol.evidence import Evidence
from hil.surgery.graph import DraftGraph, options, serialize
from tests.diagnosis.test_explain import GPU, PREFIXES, XNNPACK, announcing, codes, explained, failed, replacing
from tests.support.project import simulated

PUBLIC = {
    "vx-map-axis": ("delegate-failed", "VX delegate's layout inference", {}),
    "litert-dispatch-runtime-unusable": ("delegate-missing", "never started", {"undelegated": 1}),
    "qnn-context-binary-version": ("version-mismatch", "compiled context", {}),
    "litert-qnn-too-old": ("version-mismatch", "1.15.0", {}),
    "gpu-opencl-hidden": ("delegate-missing", "uses-native-library", {}),
    "gpu-wrong-thread": ("wrong-thread", "another thread", {}),
    "litert-gpu-partial": ("cpu-fallback", "1 of 12", {"LITERT_WEBGPU": 11, "undelegated": 1}),
    "litert-gpu-no-adapter": ("delegate-missing", "Vulkan", {}),
    "qnn-app-denied-dsp": ("permission-denied", "may not open", {}),
    "neutron-firmware-serror": ("npu-fault", "found and loaded", {}),
}


@pytest.mark.parametrize("name", PUBLIC)
def test_public_logs(public_logs, name):
    code, words, nodes = PUBLIC[name]
    found = explain((public_logs / f"{name}.log").read_text())
    root = (found.causes + found.notes)[0]
    assert (root.code, found.nodes_by_kernel, found.status == "harmless") == (code, nodes, code == "cpu-fallback")
    assert words in root.message + root.remedy
    assert any("bisect" in cause.remedy for cause in found.causes) == (name == "vx-map-axis")
    assert not any(re.search("Install (the skel|NeutronFirmware)", cause.remedy) for cause in found.causes)


def test_litert_counts_the_ops_that_its_compiler_took():
    compiled = "Partitioned subgraph<0>, selected 11 ops, from a total of 12 ops. resulted in 1 partitions."
    lines = (compiled, "INFO: Initialized TensorFlow Lite runtime.", replacing(1, 2, "DispatchDelegate"))
    found = explained(*lines, replacing(1, 2, XNNPACK))
    assert (found.nodes_by_kernel, found.interpreters) == ({"DispatchDelegate": 11, XNNPACK: 1, "undelegated": 0}, 1)
    assert explained(*lines, "ERROR: No usable Dispatch runtime found").nodes_by_kernel == {"undelegated": 12}
    assert explained("ERROR: Failed to initialize QNN backend", lines[-1]).nodes_by_kernel == {"undelegated": 2}


def test_a_delegate_that_failed_to_prepare_keeps_no_node():
    assert explained(replacing(9, 9, GPU), failed(9, GPU)).nodes_by_kernel == {"undelegated": 9}


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        (replacing(29, 65, GPU), "max_delegated_partitions"),
        (replacing(29, 65, "Vx Delegate"), "a large part"),
        (replacing(63, 65, GPU), "pre- and post-processing"),
        (announcing("NeutronDelegate", 1, 36), "counts as one node"),
    ],
)
def test_advice_on_a_fallback_depends_on_its_size(line, advice):
    assert advice in explain(line).notes[0].remedy


def test_the_remedy_for_ignored_threads_is_the_line_to_write():
    (cause,) = explained("XNNPACK is slow", "interpreter->SetNumThreads(6);").causes
    assert "builder(&interpreter, 6);" in cause.remedy


@pytest.mark.parametrize(
    "line",
    [
        "E [vip.c:run:9]the moon is in the way",
        "E0000 00:00:1.5 77 moon.cc:9] it is in the way",
        "01-02 03:04:05.678 77 78 E moon : it is in the way",
        "Unable to move the moon",
    ],
)
def test_the_first_errors_are_quoted_when_nothing_or_only_the_ending_is_known(line):
    later = [f"ERROR: consequence {number}" for number in range(20)]
    assert explained("INFO: starting", line, *later).causes[0].evidence[0] == line
    ended = explained(line, "Segmentation fault")
    assert (codes(ended), ended.causes[0].evidence) == (["crash"], (line, "Segmentation fault"))


@pytest.mark.parametrize(
    ("name", "fatal"),
    [("cdsp", True), ("a300000.remoteproc", True), ("adsp", False), ("3700000.remoteproc", False), ("modem", False)],
)
def test_only_a_crash_of_the_compute_dsp_fails_a_run(name, fatal):
    evidence = Evidence(kernel_log=f"remoteproc remoteproc1: crash detected in {name}: type fatal error")
    assert bool(fatal_warnings(evidence)) == fatal


@pytest.mark.parametrize("prefix", PREFIXES)
def test_each_reason_goes_with_its_own_op(prefix):
    lines = (
        "ERROR: Following operations are not supported by GPU delegate:",
        "CAST: Not supported Cast case.",
        "CUSTOM Mine: Mine",
        "5 operations will run on the GPU, and the remaining 2 operations will run on the CPU.",
        "ERROR: hybrid data type is not supported in DepthwiseConv2d.",
        "ERROR: Int64 input is not supported",
        "WARNING: Fallback unsupported op 48 to TfLite",
        "WARNING: Operator GATHER (v2) refused by NNAPI delegate: Input rank should be > 0",
        "ERROR: 'tfl.cumsum' (code=128) is not supported in Qualcomm Compiler.",
    )
    refused = refusals(SearchableLog("\n".join(prefix + line for line in lines)))
    ops = ("CAST", "Mine", "DEPTHWISE_CONV_2D", "CONV_2D", "TOPK_V2", "GATHER", "CUMSUM")
    assert [reason_for(op, refused) for op in ops] == [
        "Not supported Cast case",
        "the GPU has no kernel for this custom op",
        "hybrid data type is not supported in DepthwiseConv2d",
        "",
        "VX does not have this op",
        "Input rank should be > 0",
        "it is not supported in Qualcomm Compiler",
    ]
    assert [each.reason for each in refused if not each.ops] == ["Int64 input is not supported"]


def test_a_suite_names_reasons_beside_nodes_and_does_not_blame_a_neutron_that_converts(project):
    project.boards(a=simulated("imx8mp", "vx"), b=simulated("imx95", "neutron"))
    converted_there = {"delegates": ["neutron"], "env": {"STANDIN_FAULT": "converts,wrong"}}
    project.suite(
        detector={"model": model_path("detector"), "targets": {"imx8mp": {"expect": {"cpu_ops": []}}}},
        classifier={"model": model_path("classifier_int8"), "targets": {"imx95": converted_there}},
    )
    messages = project.pytest().messages
    refused = r"refused TFLite_Detection_PostProcess \(node \d+\): VX does not have this op"
    assert re.search(refused, messages["detector-imx8mp-delegation"])
    assert re.findall(r"hil explain (\S+)", messages["classifier-imx95-parity"]) == ["output-mismatch", "wrong-node"]


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("QnnDsp <E> Failed to find available PD for contextId 1 on deviceId 0", "out-of-memory"),
        ("usbpd: failed to find available pdo(0)", "unknown"),
        ("<E> Failed to map weights buffer to device!", "out-of-memory"),
        ("loader: failed to map weights: no such file", "unknown"),
        ("NPU crashed. SSR detected. Caused QNN graph execute error", "npu-fault"),
        ("baseband SSR detected", "unknown"),
        ("readBinHeader[12]: binary target: 0x9f, actually target: 0x88", "wrong-target"),
        ("plugin: binary version 3 does not match", "unknown"),
        ("Please check driver settings", "unknown"),
    ],
)
def test_a_vendors_line_is_told_from_another_programs_like_it(line, code):
    assert [cause.code for cause in explain(line).causes] == [code]


def test_a_refused_type_is_tied_to_the_nodes_that_have_it(hil, inventory, tmp_path):
    graph, steps = DraftGraph("main"), {"scale": 1 / 256}
    for name, dtype, details in (("a", "float32", {}), ("b", "int64", {}), ("c", "int16", steps)):
        x = graph.input(name, dtype, [1, 4], **details)
        graph.op("ADD", [x, x], [graph.output(f"{name}2", dtype, [1, 4], **details)], options("Add"))
    graph.op("ABS", [graph.outputs[2]], [graph.output("abs", "int16", [1, 4], **steps)])
    shape = graph.constant("to", np.int32([2, 1]))
    graph.op("RESHAPE", [graph.input("text", "string", [2]), shape], [graph.output("column", "string", [2, 1])])
    (file := tmp_path / "types.tflite").write_bytes(serialize(graph))
    said = hil("run", file, "--delegate", "vx", "--boards", inventory())
    assert re.findall("refused.*", said.text) == [
        "refused ADD (node 1): Int64 input is not supported",
        "refused ADD (node 2): Int16 output is not supported",
        "refused ABS (node 3): VX does not have this op",
        "refused RESHAPE (node 4): String input is not supported",
    ]


def test_a_refusal_that_fits_no_node_is_still_told():
    model = Model(model_path("classifier_int8").read_bytes(), "classifier")
    lines = refusal_lines([Node(0, 8, "SOFTMAX")], model, "ERROR: Int64 input is not supported")
    assert lines == ["refused, without naming the op: Int64 input is not supported"]
