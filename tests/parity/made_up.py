"""Parity's verdict on outputs that a test makes up."""

import numpy as np
from flatbuffers import flexbuffers

from fixtures.models.graph import Graph, serialize
from hil.checks import Observation, parity
from hil.config import read
from hil.inputs.arrays import to_buffer, to_input
from hil.model import Model
from hil.protocol.evidence import Evidence
from hil.protocol.files import Blob, OutputTensor
from hil.protocol.job import Job

SCALE = 0.125


def model(dtype="int8", *, names=("y",), layers=3, last="ADD", scale=SCALE, zero_point=0, dequantized=False):
    """Never run: parity only reads how many ops of which kind lead to each output."""
    graph = Graph()
    details = {"scale": scale, "zero_point": zero_point} if dtype in ("int8", "uint8", "int16") else {}
    inner = {"scale": SCALE} if details else {}
    trunk = graph.input("x", dtype, (1,), **inner)
    for layer in range(layers - 1):
        before, trunk = trunk, graph.tensor(f"t{layer}", dtype, (1,), **inner)
        graph.op("ADD", [before, before], [trunk])
    for name in names:
        head = (graph.tensor if dequantized else graph.output)(name, dtype, (1,), **details)
        graph.op(last, [trunk], [head])
        if dequantized:
            graph.op("DEQUANTIZE", [head], [graph.output(name, "float32", (1,))])
    return Model.from_bytes(serialize(graph))


def post_process_model(threshold=0.3):
    graph = Graph()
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


def judge(of, reference, got, compiled=None, /, **expect):
    samples = tuple((to_input(np.array(number), "int32"),) for number in range(len(reference)))
    seen = Observation(Job(Blob.of_bytes(b""), samples), Evidence(outputs=got), compiled or of, of, reference)
    return parity.judge(parity.Expectation(**expect), seen)


def judge_one(of, expected, got, **expect):
    return judge(of, outputs(of, expected), outputs(of, got), **expect)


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
