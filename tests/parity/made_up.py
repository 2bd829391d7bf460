"""Parity's verdict on outputs that a test makes up."""

from types import SimpleNamespace

import numpy as np
from flatbuffers import flexbuffers

from hil.answers import recognise
from hil.checks.parity import ParityExpectation, verdict
from hil.checks.parity.comparison import compare
from hil.checks.parity.distances import Metric
from hil.checks.parity.follow_up import FollowUp
from hil.checks.parity.noise import NOISE_RUNS, Noise, sample_noise
from hil.checks.parity.outputs import Pairing
from hil.checks.parity.runs import PairedRuns
from hil.checks.parity.wrong_nodes import NodeVerdict
from hil.config import read
from hil.inputs.arrays import to_buffer, to_input
from hil.model import Model
from hil.nodes import NodeReport, NodeResult
from hil.protocol.files import Blob, OutputTensor
from hil.protocol.job import Job
from hil.surgery.graph import DraftGraph, serialize

SCALE = 0.125
NO_NODES = FollowUp(why_no_nodes="a compiled graph cannot be tapped")
RIGHT_NODES = FollowUp(NodeReport((NodeResult(0, "npu", 0.3, "1 step off"),)))


def model(dtype="int8", *, names=("y",), last="ADD", scale=SCALE, zero_point=0, dequantized=False, shapes=None):
    """Never run: parity only reads the outputs' types and shapes, and which op each comes from."""
    graph = DraftGraph()
    details = {"scale": scale, "zero_point": zero_point} if dtype in ("int8", "uint8", "int16") else {}
    image = graph.input("x", "float32", (1, 640, 640, 3) if shapes else (1,))
    for name, shape in zip(names, shapes or [(1,)] * len(names), strict=True):
        head = (graph.tensor if dequantized else graph.output)(name, dtype, shape, **details)
        graph.op(last, [image], [head])
        if dequantized:
            graph.op("DEQUANTIZE", [head], [graph.output(name, "float32", shape)])
    return Model.from_bytes(serialize(graph))


def post_process_model(threshold=0.3):
    graph = DraftGraph()
    outputs = [graph.output(name, "float32", ()) for name in ("boxes", "classes", "scores", "count")]
    options = bytes(flexbuffers.Dumps({"nms_score_threshold": threshold}))
    graph.custom("TFLite_Detection_PostProcess", [graph.input("x", "float32", (1,))], outputs, options)
    return Model.from_bytes(serialize(graph))


def outputs(of, *columns):
    """One column of samples for each output, stored in the type that the model declares."""
    return tuple(
        tuple(
            OutputTensor(
                tensor.name,
                tensor.dtype,
                np.shape(values),
                to_buffer(np.asarray(values), tensor.dtype),
                *tensor.scales,
                *tensor.zero_points,
            )
            for tensor, values in zip(of.entry().outputs, sample, strict=True)
        )
        for sample in zip(*columns, strict=True)
    )


def judge(
    of,
    reference,
    got,
    compiled=None,
    /,
    *,
    noisy=None,
    first=None,
    task=None,
    photos=False,
    input_shape=(),
    found=NO_NODES,
    **expect,
):
    """`noisy` holds the outputs of each noise run. Without it, the model has no noise at all.

    `found` is what else the board showed. By default that is nothing, as for a compiled graph.
    """
    expectation = ParityExpectation(**expect)
    boxes = expectation.detections
    metric = Metric(recognise(of, task=task, box_format=boxes and boxes.format), boxes and boxes.min_score)

    def measure(samples):
        runs = noisy or [reference] * NOISE_RUNS
        return [sample_noise(metric, Pairing(of, of, None), reference[at], [run[at] for run in runs]) for at in samples]

    samples = [(to_input(np.full(input_shape, number), "int32", f"{number}.jpg"),) for number in range(len(reference))]
    with np.errstate(all="ignore"):
        noise = Noise(measure, range(len(reference)) if first is None else first)
    runs = PairedRuns(samples, reference, got, Pairing(of, compiled or of, None), metric, noise, photos)
    case, job = SimpleNamespace(model=of, source=of, uncompiled=of, compiler=None), Job(Blob.of_bytes(b""), ())
    return verdict.judge(expectation, compare(expectation, runs), NodeVerdict(expectation, case, job, found, ()))


def judge_one(of, expected, got, noisy=(), **keys):
    return judge(of, outputs(of, expected), outputs(of, got), noisy=[outputs(of, run) for run in noisy], **keys)


def codes(verdict):
    return [cause.code for cause in verdict.causes]


def pasted(verdict, folder):
    """The suggested line, as a suite file would read it."""
    line = verdict.causes[0].remedy.partition("this passes: ")[2]
    assert line, verdict
    file = folder / "pasted.yaml"
    file.write_text(f"version: 1\n{line}\n", encoding="utf-8")
    return read(file).data["parity"]


def signal(samples=4, shape=(1, 40), seed=0):
    """Whole numbers that an int8 can hold with room to spare."""
    return np.random.default_rng(seed).integers(-70, 70, (samples, *shape))
