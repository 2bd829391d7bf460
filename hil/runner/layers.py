"""Measures a model layer by layer: its time, its error on a board, or its quantisation error."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hil.checks import Observation, Verdict
from hil.checks.parity import CHECK as PARITY
from hil.checks.parity.expectation import NodeOptions
from hil.checks.parity.follow_up import why_no_nodes
from hil.checks.parity.measurement import ParityMeasurement
from hil.diagnosis.layer_errors import LayerError, LayerOutput, losses_db, pair_layers
from hil.errors import UsageError
from hil.inputs import adapt_samples
from hil.lab.session import Session
from hil.model import Model, Operator
from hil.nodes import NodeReport
from hil.protocol.board import BoardInfo
from hil.protocol.evidence import Evidence, OpTiming
from hil.protocol.files import OutputTensor, Sample
from hil.protocol.job import Job
from hil.protocol.tasks import InferTask
from hil.runner.adhoc import CommandCase, hold
from hil.runner.judge import job_failure
from hil.runner.prepared import PreparedCase
from hil.surgery import ModelCopy, tapped


@dataclass(frozen=True)
class LayerTimings:
    timings: Sequence[OpTiming]


@dataclass(frozen=True)
class BoardErrors:
    """How far each node's result on the board lies from that of the host's plain kernel."""

    report: NodeReport
    operators: Sequence[Operator]
    summary: str

    @property
    def covers_the_delegates(self) -> bool:
        """Correct nodes on the CPU prove nothing about a delegate whose own nodes could not be compared."""
        return bool(self.report.compared) and not any(each.delegate for each in self.report.not_compared)


@dataclass(frozen=True)
class QuantisationErrors:
    layers: Sequence[LayerError]
    losses_db: Sequence[float | None]  # For each layer, how much lower its SNR is than that of its inputs.


# A Verdict says why the model did not run.
LayerResult = LayerTimings | BoardErrors | QuantisationErrors | Verdict


class _RunFailed(Exception):
    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


def measure_layers(
    command: CommandCase, *, board_errors: bool, float_twin: Path | None
) -> tuple[LayerResult, BoardInfo]:
    """Time each op, unless `board_errors` or `float_twin` asks for errors. Also return the board as the run saw it."""
    case = command.case
    float_model = Model.open(float_twin).verified() if float_twin else None
    result: LayerResult
    with hold(command.inventory, command.board, f"hil layers {case.model_file.name}") as session:
        try:
            if board_errors:
                result = _board_errors(session, case)
            elif float_model:
                result = _quantisation_errors(session, case, float_model)
            else:
                result = _timings(session, case)
        except _RunFailed as failed:
            result = failed.verdict
        return result, session.info  # Read this last, since only a run shows that a GPU is emulated in software.


def _run(session: Session, prepared: PreparedCase, job: Job) -> Evidence:
    evidence = prepared.run(session, job)
    if verdict := job_failure(job, evidence, prepared.model):
        raise _RunFailed(replace(verdict, summary=f"{job.model.name} {verdict.summary}"))
    return evidence


def _timings(session: Session, prepared: PreparedCase) -> LayerTimings:
    timings = _run(session, prepared, replace(prepared.base_job, task=InferTask(profile=True))).op_timings
    if not timings:
        raise UsageError(
            f"the TFLite of board '{session.board.name}' has no profiler. Per-op timings need a C library that exports "
            "TfLiteInterpreterOptionsSetTelemetryProfiler: name one as its `library`, or in TFLITE_LIBRARY_PATH."
        )
    return LayerTimings(timings)


def _board_errors(session: Session, case: PreparedCase) -> BoardErrors:
    job, expectation = case.base_job, case.settings.expect.parity.model_copy(update={"nodes": NodeOptions()})
    if reason := why_no_nodes(expectation, case):
        raise UsageError(f"the nodes of {job.model.name} cannot be compared, since {reason}.")
    seen = Observation(job, _run(session, case, job), case.model, case.source, PARITY.prepare(expectation, case))
    measurement = ParityMeasurement(
        expectation, seen, session.run(case.source_job) if expectation.reference == "board-cpu" else None
    )
    if measurement.refusal:
        raise _RunFailed(measurement.refusal)
    measurement.follow_up(session.run)
    operators = case.uncompiled.graph(job.signature).operators
    return BoardErrors(measurement.nodes.follow_up.nodes, operators, measurement.nodes.summary())


def _quantisation_errors(session: Session, prepared: PreparedCase, float_model: Model) -> QuantisationErrors:
    """Run the quantised model and its float twin with every layer tapped, and add up how they differ."""
    model = prepared.model
    errors = [LayerError(*pair) for pair in _paired_layers(model, float_model)]
    samples = prepared.base_job.samples
    ours = tapped(model, model.entry(), (each.layer.tensor.index for each in errors))
    theirs = tapped(float_model, float_model.entry(), (each.twin.tensor.index for each in errors))

    def tensors(copy: ModelCopy, sample: Sample) -> dict[int, OutputTensor]:
        (outputs,) = _run(session, prepared, Job(copy.file, (sample,))).outputs
        return dict(zip(copy.outputs, outputs, strict=True))

    # One sample at a time, since every layer's output comes back.
    for sample, twin_sample in zip(samples, adapt_samples(samples, model, float_model), strict=True):
        got, wanted = tensors(ours, sample), tensors(theirs, twin_sample)
        for error in errors:
            error.add(got[error.layer.tensor.index], wanted[error.twin.tensor.index])
    errors = [each for each in errors if each.values]
    return QuantisationErrors(errors, losses_db(errors, model.subgraphs[0]))


def _paired_layers(model: Model, float_model: Model) -> list[tuple[LayerOutput, LayerOutput]]:
    graph = model.subgraphs[0]
    if not any(tensor.scales or tensor.block_size or tensor.dtype == "float16" for tensor in graph.tensors):
        raise UsageError(f"{model.name} is not quantised. Name the quantised model first, and its twin with --float.")
    if any(tensor.scales for tensor in float_model.subgraphs[0].tensors):
        raise UsageError(f"{float_model.name} is quantised too. Give --float the model from before quantisation.")
    pairs = pair_layers(graph, float_model.subgraphs[0])
    if not pairs or not graph.outputs or not float_model.subgraphs[0].outputs:
        raise UsageError(f"{model.name} and {float_model.name} have no layer in common. Name twins of one network.")
    return pairs
