import json
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hil.diagnosis.explanation import explain
from hil.diagnosis.log import SearchableLog, decode_log
from hil.diagnosis.log_causes import signature_findings
from hil.diagnosis.signatures import HARMLESS, SIGNATURES
from tests.diagnosis.lines import FAULTS, HEALTHY

XNNPACK, GPU, HEXAGON = "TfLiteXNNPackDelegate", "TfLiteGpuDelegateV2", "TfLiteHexagonDelegate"
RESTORED = "ERROR: Restored original execution plan after delegate application failure."


def replacing(nodes, plan, kernel, partitions=3, ending=" for the whole graph"):
    out_of = f"out of {plan} " if plan else ""
    return f"Replacing {nodes} {out_of}node(s) with delegate ({kernel}) node, yielding {partitions} partitions{ending}."


def announcing(kernel, nodes, plan, partitions=1):
    return f"INFO: {kernel} delegate: {nodes} nodes delegated out of {plan} nodes with {partitions} partitions.\n"


def failed(node, op, step="prepare"):
    return f"ERROR: Node number {node} ({op}) failed to {step}."


def explained(*lines):
    return explain("\n".join(lines))


def codes(found):
    return [cause.code for cause in found.causes]


ROLLBACK = (
    announcing("NeutronDelegate", 3, 11, 3),
    "INFO: Neutron delegate version: v1.0.0-0a1b2c3d, non-zerocp.",
    "INFO: Created TensorFlow Lite XNNPACK delegate for CPU.",
    "ERROR: failed to create XNNPACK runtime",
    failed(15, XNNPACK),
    "ERROR: Encountered unresolved custom op: NeutronGraph.",
    failed(2, "NeutronGraph"),
)


def test_an_op_left_unresolved_by_a_rollback_is_only_the_consequence():
    found = explained(*ROLLBACK)
    assert codes(found) == ["delegate-rollback", "delegate-failed"]
    assert re.search(f"{XNNPACK} failed first.*NeutronDelegate.*NeutronGraph.*consequence", found.causes[0].message)
    assert found.nodes_by_kernel == {"undelegated": 11}


def test_the_same_when_python_runs_the_messages_together():
    text = "RuntimeError: " + "".join(line.removeprefix("ERROR: ") for line in ROLLBACK[3:])
    assert codes(explain(text)) == ["delegate-rollback", "delegate-failed"]
    assert "That NeutronGraph is" in explain(text).causes[0].message


def test_without_a_rollback_the_failure_is_the_delegates_and_the_op_its_own():
    assert codes(explained(*ROLLBACK[:5])) == ["delegate-failed"]
    assert codes(explained(*ROLLBACK[5:])) == ["unresolved-custom-op"]
    two_runs = explained(*ROLLBACK[:5], *["frame done"] * 200, *ROLLBACK[5:])
    assert codes(two_runs) == ["delegate-failed", "unresolved-custom-op"]


def test_a_rollback_cancels_an_earlier_count():
    before = (
        replacing(40, 44, GPU),
        "ERROR: TfLiteGpuDelegate Init: Unrecognized Write selector",
        failed(44, GPU),
        RESTORED,
    )
    assert codes(explained(*before)) == ["delegate-failed", "delegate-rollback"]
    assert explained(*before).nodes_by_kernel == {"undelegated": 44}
    after = explained(*before, replacing(41, 44, XNNPACK))
    assert (after.nodes_by_kernel, after.interpreters) == ({XNNPACK: 41, "undelegated": 3}, 1)


@pytest.mark.parametrize("marker", ["Created interpreter.", ""])
def test_the_last_of_two_interpreters_counts(marker):
    lines = (replacing(70, 80, XNNPACK, 5), marker, replacing(31, 80, GPU), replacing(42, 50, XNNPACK, 2), marker)
    found = explained(*lines)
    assert found.nodes_by_kernel == {GPU: 31, XNNPACK: 42, "undelegated": 7}
    assert (found.interpreters, found.status, found.causes) == (2, "harmless", ())
    assert "49 of 80 nodes fell back" in found.notes[0].message


@pytest.mark.parametrize("ending", [" for the whole graph", " for subgraph 0", " for subgraph 0 (main)"])
def test_each_wording_of_the_count(ending):
    assert explained(replacing(5, 9, XNNPACK, 2, ending)).nodes_by_kernel == {XNNPACK: 5, "undelegated": 4}


def test_counts_without_a_total_and_of_other_subgraphs():
    assert explained(replacing(5, None, GPU, 2, "")).nodes_by_kernel == {GPU: 5}
    lines = (replacing(5, 5, XNNPACK, 1, " for subgraph 0"), replacing(2, 3, XNNPACK, 1, " for subgraph 1 (body)"))
    assert explained(*lines).nodes_by_kernel == {XNNPACK: 5, "undelegated": 0}


def test_nested_counts_are_one_and_tflites_own_is_final():
    found = explained(announcing(HEXAGON, 58, 64, 6), replacing(55, None, HEXAGON, 9, ""))
    assert (found.nodes_by_kernel, found.interpreters) == ({HEXAGON: 55, "undelegated": 9}, 1)
    assert [(note.code, note.message) for note in found.notes] == [
        ("cpu-fallback", f"9 of 64 nodes fell back from {HEXAGON} to the CPU.")
    ]


@given(
    st.lists(
        st.lists(st.tuples(st.integers(2, 40), st.integers(1, 40)), min_size=1, max_size=3), min_size=1, max_size=3
    ),
    st.integers(0, 9),
)
def test_any_sequence_of_interpreters_gives_the_last_ones_counts(interpreters, rest):
    lines = []
    for chain in interpreters:
        plan = rest + sum(nodes for nodes, _ in chain)
        for kernel, (nodes, kernels) in zip(("Vx Delegate", GPU, XNNPACK), chain, strict=False):
            lines.append(replacing(nodes, plan, kernel, 2 * min(nodes, kernels)))
            plan += min(nodes, kernels) - nodes
    counts = dict(zip(("Vx Delegate", GPU, XNNPACK), (nodes for nodes, _ in interpreters[-1]), strict=False))
    found = explained(*lines)
    assert (found.nodes_by_kernel, found.interpreters) == ({**counts, "undelegated": rest}, len(interpreters))


def test_the_state_dump_of_benchmark_model():
    dump = (
        "-----------Subgraph-0 has 90 tensors and 33 nodes------------",
        "  Node 30 is a Vx Delegate node (0x55d0), which has delegated 20 nodes: [0-19]",
        "  Node 31 is a Vx Delegate node (0x55d0), which has delegated 5 nodes: [21-25]",
        f"  Node 32 is a {XNNPACK} node (0x77e0), which has delegated 3 nodes: [26-28]",
        "-----------Subgraph-1 has 4 tensors and 3 nodes------------",
        f"  Node 2 is a {XNNPACK} node (0x77e0), which has delegated 2 nodes: [0,1]",
    )
    assert explained(*dump, *dump).nodes_by_kernel == {"Vx Delegate": 25, XNNPACK: 3, "undelegated": 2}


def test_ops_that_a_delegate_turns_down_are_named_and_are_no_fault():
    found = explained(
        "ERROR: Following operations are not supported by GPU delegate:",
        "CUSTOM TFLite_Detection_PostProcess: TFLite_Detection_PostProcess",
        "GATHER: Only support 1D indices, check failed",
        "60 operations will run on the GPU, and the remaining 3 operations will run on the CPU.",
        "WARNING: Fallback unsupported op 32 to TfLite",
        "WARNING: Fallback unsupported op 48 to TfLite",
    )
    assert (found.status, found.nodes_by_kernel) == ("harmless", {GPU: 60, "undelegated": 3})
    assert re.search(r"PostProcess \(.*GATHER \(Only support 1D.*a custom op.*TOPK_V2", found.notes[0].message)


@pytest.mark.parametrize(
    "line",
    [
        announcing("NeutronDelegate", 0, 31, 0),
        "No operations will run on the GPU, and all 31 operations will run on the CPU.",
    ],
)
def test_a_count_of_nothing(line):
    assert (codes(explain(line)), explain(line).nodes_by_kernel) == (["nothing-delegated"], {"undelegated": 31})


def test_a_missing_skel_is_the_root_of_the_rollback_that_follows():
    lines = ("<E> Failed to load skel, error: 1002", "Failed to create device, error=14001", RESTORED)
    assert codes(explained(*lines, "ERROR: Failed to apply EXTERNAL delegate.")) == [
        "dsp-unavailable",
        "delegate-rollback",
        "delegate-failed",
    ]
    assert codes(explained(*lines, "open /dev/fastrpc-cdsp: Permission denied"))[0] == "permission-denied"


def test_a_microcode_mismatch_is_a_fault_although_the_model_ran():
    found = explained(
        announcing("NeutronDelegate", 1, 4),
        "Microcode version mismatch! Neutron Driver is 3.2.0-0X1234abcd but model converted with 3.0.1-0Xfeed.",
        "INFO: Inference timings in us: Init: 900, First inference: 80, Warmup (avg): 70, Inference (avg): 60",
    )
    assert (codes(found), found.nodes_by_kernel["NeutronDelegate"]) == (["version-mismatch"], 1)
    assert re.search(r"3\.0\.1-0Xfeed and .* 3\.2\.0-0X1234abcd", found.causes[0].message)


@pytest.mark.parametrize(("microseconds", "expected"), [("1.21e+06", ["threads-ignored"]), ("400000", [])])
def test_threads_that_change_nothing(microseconds, expected):
    def run(threads, average):
        return (
            f"STARTING!\nNum threads: [{threads}]\nINFO: Created TensorFlow Lite XNNPACK delegate for CPU.\n"
            f"INFO: Inference timings in us: Init: 5, First inference: 7, Warmup (avg): 7, Inference (avg): {average}"
        )

    assert codes(explained(run(1, "1.2e+06"), run(4, microseconds))) == expected


def test_a_kernels_own_words_are_evidence():
    lines = ("ERROR: tensorflow/lite/kernels/add.cc:100 a != b (1 != 2)", failed(1, "ADD"))
    (cause,) = explained(*lines).causes
    assert (cause.message, cause.evidence) == ("The CPU kernel of node 1 (ADD) failed to prepare.", lines)


def test_every_unresolved_op_is_named():
    found = explained(*(f"Encountered unresolved custom op: {op}." for op in ("My.Op", "edgetpu-custom-op", "My.Op")))
    assert found.causes[0].message == "No kernel or delegate runs My.Op, edgetpu-custom-op."
    assert "Edge TPU" in found.causes[0].remedy
    flex = explained(FAULTS["flex-op"][-1], failed(7, "FlexRoll"))
    assert (codes(flex), "FlexRoll" in flex.causes[0].message) == (["flex-op"], True)


@pytest.mark.parametrize(("code", "line"), [(code, line) for code, lines in FAULTS.items() for line in lines])
def test_each_known_line_has_its_cause(code, line):
    found = explain(line)
    root = (found.causes + found.notes)[0]
    assert (root.code, "{" in root.message) == (code, False)


def test_every_pattern_has_a_line_and_is_in_lower_case():
    log = SearchableLog("\n".join([*HEALTHY, *(line for lines in FAULTS.values() for line in lines)]))
    for pattern in (*HARMLESS, *(signature.pattern for signature in SIGNATURES)):
        assert log.has(pattern), pattern
        assert not re.search("[A-Z]", re.sub(r"\\[A-Z]|\(\?P<", "", pattern)), pattern


@pytest.mark.parametrize("text", [*HEALTHY, "\n".join(HEALTHY)], ids=range(len(HEALTHY) + 1))
def test_harmless_lines_stay_harmless(text):
    assert (explain(text).status, explain(text).causes) == ("harmless", ())


@pytest.mark.parametrize("text", ["", "the quick brown fox", f"{HEALTHY[0]}\nERROR: the flux capacitor is cold"])
def test_an_unknown_log_is_called_unknown(text):
    found = explain(text)
    assert (found.status, codes(found)) == ("unknown", ["unknown"])
    assert found.causes[0].evidence == tuple(line for line in text.splitlines() if "flux" in line)


PREFIXES = (
    "",
    "03-14 09:26:53.589  4242  4271 E tflite  : ",
    "E/tflite  ( 4242): ",
    "2031-03-14 09:26:53.589 4242-4271 tflite   com.example.app   E  ",
    "Mar 14 09:26:53 evk app[77]: ",
    "[  812.004417] ",
    "> \x1b[31m",
    "İ\t",
)


@pytest.mark.parametrize("prefix", PREFIXES)
def test_healthy_lines_are_harmless_at_any_log_level(prefix):
    lines = "\n".join([*HEALTHY, replacing(5, 9, XNNPACK)]).splitlines()
    assert explained(*(prefix + line for line in lines)).causes == ()


@pytest.mark.parametrize(
    "statement",
    [
        'std::cerr << "[ERROR]: Fail to apply XNNPACK." << std::endl;',
        'fprintf(stderr, "Failed to apply Hexagon delegate to graph.\\n");',
        'Log.e("Debug", "Failed to create GPU delegate.", e);',
        "print(f'Failed to load delegate: {error}')",
    ],
)
def test_a_message_in_pasted_code_is_not_one_that_was_printed(statement):
    assert explained(statement, HEALTHY[0]).causes == ()
    assert [cause.evidence for cause in explained(statement, *ROLLBACK).causes] == [
        cause.evidence for cause in explained(*ROLLBACK).causes
    ]


@given(
    st.sampled_from(PREFIXES),
    st.sampled_from(["\n", "\r\n", "\r", "\x1b[0m\r\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1254"]),
)
def test_prefixes_line_ends_and_encodings_change_nothing(prefix, end, encoding):
    found = explain(decode_log("".join(prefix + line + end for line in ROLLBACK).encode(encoding)))
    clean = explained(*ROLLBACK)
    assert [cause.message for cause in found.causes] == [cause.message for cause in clean.causes]
    assert found.nodes_by_kernel == clean.nodes_by_kernel


@given(st.lists(st.sampled_from([*ROLLBACK, RESTORED, replacing(9, 4, GPU), *HEALTHY]) | st.text(), max_size=12))
def test_any_text_gets_a_consistent_answer(lines):
    found = explained(*lines)
    assert (found.status == "harmless") == (not found.causes)
    assert all(nodes >= 0 for nodes in found.nodes_by_kernel.values())


@pytest.mark.parametrize("piece", ["a", "1", "/dev/", "node number 1 (delegate", "Replacing 1 node(s) with delegate ("])
def test_one_endless_line_takes_no_endless_time(piece):
    assert explain(piece * (300_000 // len(piece))).status == "unknown"


def hil_explain(*arguments, stdin=b""):
    return subprocess.run(
        [sys.executable, "-m", "hil.cli", "explain", *arguments], input=stdin, capture_output=True, timeout=60
    )


def test_the_command_reads_files_and_stdin(tmp_path):
    file = tmp_path / "mon journal é.log"
    file.write_text("\r\n".join(ROLLBACK), "utf-16")
    text = hil_explain(file)
    assert (text.returncode, text.stdout.split(b":")[0]) == (1, b"delegate-rollback")
    assert b"hil explain delegate-rollback" in text.stdout
    piped = hil_explain("-", "--json", stdin=replacing(5, 9, XNNPACK).encode())
    assert (piped.returncode, json.loads(piped.stdout)["nodes_by_kernel"]) == (0, {XNNPACK: 5, "undelegated": 4})
    assert hil_explain(stdin=b"\xff\x00 noise").returncode == 4


@pytest.mark.parametrize(("path", "expected"), [("absent.log", b"cannot be read"), ("/dev/zero", b"over the limit")])
def test_the_command_refuses_what_it_cannot_read(path, expected):
    result = hil_explain(path)
    assert (result.returncode, expected in result.stderr, b"Traceback" in result.stderr) == (2, True, False)


def test_lines_that_differ_only_in_a_number_get_one_sentence():
    log = SearchableLog(
        "".join(f"ERROR: Tensor {number} has invalid quantization parameters.\n" for number in (33, 36, 40))
    )
    (found,) = signature_findings(log)
    assert (found.cause.message, len(found.cause.evidence)) == ("TFLite rejects how the file describes tensor 33.", 3)
