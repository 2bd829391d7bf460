"""`hil layers`: a model layer by layer, for time, for its error on a board, or for quantisation error."""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from hil.checks import Observation
from hil.checks.parity import CHECK as PARITY
from hil.checks.parity.expectation import NodeOptions
from hil.checks.parity.follow_up import why_no_nodes
from hil.checks.parity.measurement import ParityMeasurement
from hil.cli import case_options as options
from hil.cli.common import BoardName, Boards, Compile, Engine, Exit, Json, finish
from hil.cli.record_options import REPORTS, Reports
from hil.diagnosis.cause import cause_lines
from hil.diagnosis.layer_errors import LayerError, losses_db, pair_layers
from hil.errors import UsageError
from hil.inputs import adapt_samples
from hil.lab.session import Session
from hil.model import Model
from hil.nodes import NodeResult, UncomparedNode
from hil.protocol.evidence import Evidence
from hil.protocol.files import OutputTensor, Sample
from hil.protocol.job import Job
from hil.protocol.tasks import InferTask
from hil.release.failed_boards import failed_on
from hil.runner.adhoc import hold, names_a_file, other_signatures_note, prepare_for_command
from hil.runner.judge import job_failure
from hil.runner.message import board_label
from hil.runner.prepared import PreparedCase
from hil.surgery import ModelCopy, tapped
from hil.text import count, table

_Report = tuple[dict[str, Any], list[str]]


class _Failed(Exception):
    """A model did not run. The argument is the verdict."""


def command(
    model: Annotated[Path, typer.Argument(help="A .tflite file, or the name of a case or its test.")],
    twin: Annotated[Path | None, typer.Option("--float", help="The float model that it was quantised from.")] = None,
    errors: Annotated[bool, typer.Option("--errors", help="Show each node's error on the board.")] = False,
    delegate: Annotated[
        list[str] | None,
        typer.Option(help="The chain, in order. Default: the case's; for a file none, or with --errors the board's."),
    ] = None,
    threads: options.Threads = None,
    inputs: options.Inputs = None,
    signature: options.Signature = None,
    compile_command: Compile = None,
    boards: Boards = None,
    board: BoardName = None,
    reports: Reports = REPORTS,
    as_json: Json = False,
    engine: Engine = "tflite",
) -> None:
    """Show the time that each op takes, its error on the board, or with --float its quantisation error."""
    others = {"--delegate": delegate, "--errors": errors, "--engine": engine != "tflite", "--signature": signature}
    if twin and (extra := next((name for name, given in others.items() if given), None)):
        raise UsageError(f"--float compares two models on plain kernels. Leave out {extra}, or use `hil bisect`.")
    given = options.case_keys(
        delegate, inputs=inputs, threads=threads, signature=signature, compile_command=compile_command, engine=engine
    )
    if not (errors or delegate or compile_command) and names_a_file(model):
        given["delegates"] = []
    inventory, chosen, prepared, _ = prepare_for_command(model, boards, board, given, partial(failed_on, reports))
    exact = Model.open(twin).verified() if twin else None
    status, name = Exit.GOOD, prepared.model_file.name
    with hold(inventory, chosen, f"hil layers {name}") as session:
        try:
            if errors:
                status, (data, lines) = _node_errors(session, prepared)
            else:
                data, lines = _errors(session, prepared, exact) if exact else _timings(session, prepared)
        except _Failed as failed:
            (verdict,) = failed.args
            status, lines = Exit.FINDING, [verdict.summary, *cause_lines(verdict.causes)]
            data = {"causes": [cause.as_json() for cause in verdict.causes]}
        ran_on = session.info  # only a run shows that the GPU is a software one
    data |= {"board": chosen.name, "simulated": ran_on.simulated}
    finish(
        status,
        as_json=as_json,
        data=data,
        lines=[f"{name} on {board_label(ran_on)}", *lines, *other_signatures_note(prepared)],
    )


def _run(session: Session, prepared: PreparedCase, job: Job) -> Evidence:
    evidence = prepared.run(session, job)
    if verdict := job_failure(job, evidence, prepared.model):
        raise _Failed(replace(verdict, summary=f"{job.model.name} {verdict.summary}"))
    return evidence


def _timings(session: Session, prepared: PreparedCase) -> _Report:
    timings = _run(session, prepared, replace(prepared.base_job, task=InferTask(profile=True))).op_timings
    if not timings:
        raise UsageError(
            f"the TFLite of board '{session.board.name}' has no profiler. Per-op timings need a C library that exports "
            "TfLiteInterpreterOptionsSetTelemetryProfiler: name one as its `library`, or in TFLITE_LIBRARY_PATH."
        )
    rows: list[tuple[object, ...]] = [("node", "op", "ms", "share")]
    total = sum(each.mean_ms for each in timings if not each.subgraph) or 1.0
    for each in timings:
        node = f"{each.node} of subgraph {each.subgraph}" if each.subgraph else str(each.node)
        if each.node < 0:  # one of XNNPACK's own operators
            node = "-"
        rows.append((node, each.op, f"{each.mean_ms:.3f}", f"{each.mean_ms / total:.0%}"))
    return {"timings": [asdict(each) for each in timings]}, table(rows)


def _node_errors(session: Session, case: PreparedCase) -> tuple[Exit, _Report]:
    job, expectation = case.base_job, case.settings.expect.parity.model_copy(update={"nodes": NodeOptions()})
    if reason := why_no_nodes(expectation, case):
        raise UsageError(f"the nodes of {job.model.name} cannot be compared, since {reason}.")
    seen = Observation(job, _run(session, case, job), case.model, case.source, PARITY.prepare(expectation, case))
    measurement = ParityMeasurement(
        expectation, seen, session.run(case.source_job) if expectation.reference == "board-cpu" else None
    )
    if measurement.refusal:
        raise _Failed(measurement.refusal)
    measurement.follow_up(session.run)
    report = measurement.nodes.follow_up.nodes
    ops = case.uncompiled.graph(job.signature).operators
    found: list[NodeResult | UncomparedNode] = [*report.compared, *report.not_compared]
    nodes = [_node_json(each, ops[each.node].name) for each in sorted(found, key=lambda each: each.node)]
    rows = [(each["node"], each["op"], each["delegate"] or "plain", each["result"], each["error"]) for each in nodes]
    lines = [*table([("node", "op", "on", "result", "error"), *rows]), "", measurement.nodes.summary()]
    # Right nodes on the CPU say nothing of a delegate whose own nodes were left out.
    is_whole = report.compared and not any(each.delegate for each in report.not_compared)
    status = Exit.FINDING if report.wrong else Exit.GOOD if is_whole else Exit.INCONCLUSIVE
    return status, ({"nodes": nodes}, lines)


def _node_json(found: NodeResult | UncomparedNode, op: str) -> dict[str, Any]:
    node = {"node": found.node, "op": op, "delegate": found.delegate or None}
    if isinstance(found, UncomparedNode):
        return node | {"result": "not compared", "over_limit": None, "error": found.reason}
    return node | {
        "result": "wrong" if found.is_wrong else "right",
        "over_limit": found.over_limit,
        "error": found.text,
    }


def _errors(session: Session, prepared: PreparedCase, exact: Model) -> _Report:
    model, graph = prepared.model, prepared.model.subgraphs[0]
    if not any(tensor.scales or tensor.block_size or tensor.dtype == "float16" for tensor in graph.tensors):
        raise UsageError(f"{model.name} is not quantised. Name the quantised model first, and its twin with --float.")
    if any(tensor.scales for tensor in exact.subgraphs[0].tensors):
        raise UsageError(f"{exact.name} is quantised too. Give --float the model from before quantisation.")
    errors = [LayerError(*pair) for pair in pair_layers(graph, exact.subgraphs[0])]
    if not errors or not graph.outputs or not exact.subgraphs[0].outputs:
        raise UsageError(f"{model.name} and {exact.name} have no layer in common. Name twins of one network.")
    samples = prepared.base_job.samples
    ours = tapped(model, model.entry(), (each.layer.tensor.index for each in errors))
    theirs = tapped(exact, exact.entry(), (each.twin.tensor.index for each in errors))

    def tensors(copy: ModelCopy, sample: Sample) -> dict[int, OutputTensor]:
        (outputs,) = _run(session, prepared, Job(copy.file, (sample,))).outputs
        return dict(zip(copy.outputs, outputs, strict=True))

    # One sample at a time, since every layer's output comes back.
    for sample, twin_sample in zip(samples, adapt_samples(samples, model, exact), strict=True):
        got, wanted = tensors(ours, sample), tensors(theirs, twin_sample)
        for error in errors:
            error.add(got[error.layer.tensor.index], wanted[error.twin.tensor.index])
    errors = [each for each in errors if each.values]
    return _error_report([_layer_json(*pair) for pair in zip(errors, losses_db(errors, graph), strict=True)])


def _layer_json(error: LayerError, loss_db: float | None) -> dict[str, Any]:
    return {
        "node": error.layer.op.index,
        "op": error.layer.op.name,
        "tensor": error.layer.tensor.name,
        "float_node": error.twin.op.index,
        "rms_steps": error.rms_steps,
        "snr_db": error.snr_db,
        "loss_db": loss_db,
        "clipped": error.clipped / error.values,
    }


def _error_report(layers: list[dict[str, Any]]) -> _Report:
    def shown(value: float | None) -> str:
        return "" if value is None else f"{value:.2f}"

    rows: list[tuple[object, ...]] = [("node", "op", "rms steps", "SNR dB", "loss dB", "clipped", "tensor")]
    for each in layers:
        figures = (shown(each[key]) for key in ("rms_steps", "snr_db", "loss_db"))
        rows.append((each["node"], each["op"], *figures, f"{each['clipped']:.1%}", f"{each['tensor']:.50}"))
    lines = table(rows)
    worst = max(
        (each for each in layers if each["loss_db"] is not None), key=lambda each: each["loss_db"], default=None
    )
    if worst:
        node = f"node {worst['node']} ({worst['op']})"
        lines += ["", f"Of {count(len(layers), 'layer')}, {node} loses most: {worst['loss_db']:.1f} dB."]
    return {"layers": layers, "worst_node": worst and worst["node"]}, lines
