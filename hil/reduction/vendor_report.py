"""A page of Markdown that tells a vendor of the fault."""

import math
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from hil import __version__
from hil.diagnosis.diagnose import describe_failure
from hil.diagnosis.fewest import working_nodes
from hil.diagnosis.quantisation import describe_tensor
from hil.inputs.arrays import Array, from_buffer, real_values, to_array
from hil.lab.inventory.android.delegates import delegate_flags
from hil.model import Operator
from hil.nodes import describe_node
from hil.protocol.board import BoardInfo
from hil.protocol.files import Blob, BoardFile, OutputTensor
from hil.protocol.job import DelegateSpec, Job
from hil.reduction.bench import FailingPiece
from hil.reduction.generating import is_structure
from hil.reduction.piece import STEM, ModelPiece
from hil.runner.snapshots import setup
from hil.surgery.tables import tables_of
from hil.text import printable

_MOST_VALUES, _MOST_NODES, _MOST_LOG_LINES = 8, 8, 12
_ENUMS = {"padding": schema.Padding, "fusedActivationFunction": schema.ActivationFunctionType}


def summary_of(failure: FailingPiece) -> str:
    if not (wrong := failure.wrong):
        return describe_failure(failure.evidence)
    return f"{describe_node(failure.piece.model, 0, wrong.node)} on {wrong.delegate or 'the CPU'}: {wrong.text}"


def input_files(failure: FailingPiece) -> dict[str, Blob]:
    """They hold the sample that the report quotes."""
    return {f"{STEM}.input{at}.bin": each.data for at, each in enumerate(failure.job.samples[_worst(failure)[0]])}


def vendor_report(failure: FailingPiece, kept: Sequence[str], compile_command: str) -> str:
    """`kept` is what the piece has of the original."""
    piece, evidence = failure.piece, failure.evidence
    ops = [piece.graph.operators[node] for node in working_nodes(piece.graph)]
    ending = {"ok": "Wrong values from", "failed": "An error with", "crashed": "A crash with", "timeout": "A hang with"}
    names = ", ".join(dict.fromkeys(op.name for op in ops[:_MOST_NODES]))
    origin = f"It has the original's {' and '.join(kept)}." if kept else "Its weights, scales and inputs are generated."
    lines = [f"# {ending[evidence.status]} {names}", "", *_simulated(evidence.board)]
    lines += [
        f"`{STEM}.tflite` was cut out of a larger model. {origin}",
        "",
        f"Result: {summary_of(failure).rstrip('.')}.",
        "",
    ]
    lines += ["## Model", ""]
    for op in ops[:_MOST_NODES]:
        lines += [*_node(piece, op), ""]
    lines += [f"{len(ops) - _MOST_NODES} more nodes follow.", ""] * (len(ops) > _MOST_NODES)
    lines += ["## Expected and got", "", *(_values(failure) if failure.wrong else _log(failure)), ""]
    lines += ["## Software", "", *(f"- {name}: {value}" for name, value in _software(failure).items()), ""]
    lines += ["## To reproduce it", "", *_steps(failure, compile_command)]
    return printable("\n".join(lines)) + "\n"


def _simulated(board: BoardInfo | None) -> list[str]:
    if not (board and board.simulated):
        return []
    what = f"the software GPU {board.software_gpu}" if board.software_gpu else "a simulated board"
    return [f"**SIMULATED: this came from {what}, not from real hardware.**", ""]


def _node(piece: ModelPiece, op: Operator) -> Iterator[str]:
    graph, table = piece.graph, tables_of(piece.model).subgraphs[0].operators[op.index]
    options = table.builtinOptions or table.builtinOptions2
    told = ", ".join(_option(name, value) for name, value in vars(options).items()) if options else ""
    yield from (f"Node {op.index}: {op.name}, version {op.version}{f', with {told}' * bool(told)}.", "")
    for side, indices in (("in", op.inputs), ("out", op.outputs)):
        for tensor in graph.tensors_at(indices):
            role = "a constant" * tensor.is_constant or "an output of the model" * (tensor.index in graph.outputs)
            if tensor.is_constant and is_structure(graph, tensor):
                values = from_buffer(piece.model.constant(tensor) or b"", tensor.dtype, tensor.shape)
                role = f"the constant {values.tolist()}"
            yield f"- {side} `{tensor.name}`: {describe_tensor(tensor)}{f', {role}' * bool(role)}"


def _option(name: str, value: Any) -> str:
    if name in _ENUMS:
        value = next((word for word, number in vars(_ENUMS[name]).items() if number == value), value)
    shown = value.tolist() if isinstance(value, np.ndarray) else value
    return f"`{re.sub('[A-Z]', lambda found: f'_{found[0].lower()}', name)}={shown}`"


@np.errstate(all="ignore")  # Garbage from a board may overflow.
def _apart(got: OutputTensor, expected: OutputTensor) -> Array:
    if (got.shape, len(got.data)) != (expected.shape, len(expected.data)) or got.dtype in ("string", "complex64"):
        return np.zeros(0)
    ours, theirs = (real_values(to_array(each)) for each in (got, expected))
    same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    return np.where(same, 0, np.nan_to_num(np.abs(ours - theirs), nan=math.inf, posinf=math.inf))


def _worst(failure: FailingPiece) -> tuple[int, int]:
    """The sample and the output that show the fault best."""
    if not failure.wrong:
        return 0, 0
    graph, got, expected = failure.piece.graph, failure.got, failure.expected
    ports = [at for at, index in enumerate(graph.outputs) if index in graph.operators[failure.wrong.node].outputs]
    places = ((sample, at) for sample in range(len(got)) for at in ports)
    return max(places, key=lambda at: float(_apart(got[at[0]][at[1]], expected[at[0]][at[1]]).sum()))


def _values(failure: FailingPiece) -> list[str]:
    sample, port = _worst(failure)
    got, expected = failure.got[sample][port], failure.expected[sample][port]
    apart = _apart(got, expected)
    source = f"Expected is what TFLite's plain CPU kernels give for `{expected.name}`, as stored."
    if not apart.size:
        return [f"{source} It has the shape {list(expected.shape)}, and the board's has {list(got.shape)}."]
    lines = [f"{source} {np.count_nonzero(apart)} of {apart.size} values differ. The worst:", ""]
    lines += ["| Index | Expected | Got |", "|---|---|---|"]
    for flat in np.argsort(-apart.ravel(), kind="stable")[: min(_MOST_VALUES, np.count_nonzero(apart))]:
        index = list(map(int, np.unravel_index(flat, apart.shape)))
        lines.append(f"| {index} | {to_array(expected).flat[flat]:.7g} | {to_array(got).flat[flat]:.7g} |")
    return lines


def _log(failure: FailingPiece) -> list[str]:
    evidence = failure.evidence
    said = evidence.log.strip().splitlines()[-_MOST_LOG_LINES:]
    wanted = "compile" if evidence.phase == "compile" else "run"
    lines = [f"It should {wanted}, and it {describe_failure(evidence).rstrip('.')}."]
    return lines + ["", "```text", *(f"{line:.300}" for line in said), "```"] * bool(said)


def _software(failure: FailingPiece) -> dict[str, str]:
    job, board = failure.job, failure.evidence.board
    facts = {}
    if board:
        chain = ", ".join(map(_delegate, job.delegates)) or "none"
        facts = {"SoC": board.soc, "engine": job.engine, "delegates": chain, "threads": str(job.threads)}
        facts |= {"BSP": "not collected"} | setup(board, failure.evidence)
        facts = {f"{name}, SHA-256" if name in board.fingerprint.hashes else name: fact for name, fact in facts.items()}
    return facts | {"hil": __version__}


def _delegate(spec: DelegateSpec) -> str:
    facts = [f"{key}={value}" for key, value in spec.options.items()]
    facts += [f"kept off nodes {list(spec.exclude_nodes)}"] * bool(spec.exclude_nodes)
    return spec.name + f" ({', '.join(facts)})" * bool(facts)


def _steps(failure: FailingPiece, compile_command: str) -> list[str]:
    job, lines = failure.job, []
    if compile_command:
        lines += ["Compile it:", "", "```sh", compile_command, "```", ""]
    if failure.evidence.phase == "compile":
        return lines
    lines += [
        f"Unpack `{STEM}.tar.gz` on the board and run `python3 replay.py`, which exits with 1 while the fault is there."
    ]
    tool = "LiteRT" if job.engine == "litert" else "TFLite"
    lines += [f"This is the nearest line for {tool}'s own tool, which compares no values. hil has not run it.", ""]
    return [*lines, "```sh", _benchmark_line(failure), "```"]


def _benchmark_line(failure: FailingPiece) -> str:
    job = failure.job
    flags = {"graph": job.model.name, "num_threads": str(job.threads)} | _chain_flags(job)
    if job.engine != "litert" and (files := input_files(failure)):
        names = [f"in{at}" for at in range(len(files))]  # The tool matches inputs by position.
        flags["input_layer"] = ",".join(names)
        flags["input_layer_shape"] = ":".join(",".join(map(str, each.shape)) for each in job.samples[0])
        flags["input_layer_value_files"] = ",".join(f"{name}:{file}" for name, file in zip(names, files, strict=True))
        flags["output_filepath"] = "got.bin"
    words = [f"{name}={_quoted(value)}" for name, value in job.env.items()]
    return " ".join([*words, "benchmark_model", *(f"--{name}={_quoted(value)}" for name, value in flags.items())])


def _chain_flags(job: Job) -> dict[str, str]:
    if job.engine == "litert":
        flags = {f"use_{spec.kind}": "true" for spec in job.delegates if spec.kind in ("gpu", "npu")}
        npu = next((spec for spec in job.delegates if spec.kind == "npu"), None)
        if npu:
            flags["dispatch_library_path"] = os.path.dirname(_path(npu.library)) or "."
        if npu and "plugin_dir" in npu.options:
            flags["compiler_plugin_library_path"] = npu.options["plugin_dir"]
        return flags
    flags = {"use_xnnpack": "false"}
    for spec in reversed(job.delegates):  # The tool takes one external delegate, so the first one wins.
        with suppress(ValueError):  # The report lists the options that have no flag.
            flags |= delegate_flags(DelegateSpec(spec.name, spec.kind), _path(spec.library))
            flags |= delegate_flags(spec, _path(spec.library))
    return flags


def _path(library: BoardFile | None) -> str:
    return library.name if isinstance(library, Blob) else library or ""


def _quoted(value: str) -> str:
    """The shell is to fill in a placeholder for a folder."""
    return f'"{value}"' if re.fullmatch(r"(\$\{\w+\}|[\w./:;,=@+ -])*", value) and "$" in value else shlex.quote(value)
