"""Samples that are streamed through one interpreter."""

import io
import zlib
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from hil.agent.stream import Compressor, SampleRing
from hil.inputs import InputsConfig
from hil.inputs.arrays import to_input
from hil.inputs.images import fit_image
from hil.inputs.tensor_specs import TensorSpec
from hil.protocol.codec import encode
from hil.protocol.stream import StreamedInput, StreamTask
from hil.protocol.wire import BinaryParts, Message, MessageReader
from tests.lab.helpers import faulty_job


class ListFeed:
    def __init__(self, samples):
        self.waiting, self.outputs, self.most_ahead, self.sent = list(samples), [], 0, 0
        self.opening, self.has_stopped = None, False

    def next_sample(self):
        if not self.waiting:
            return None
        self.sent += 1
        self.most_ahead = max(self.most_ahead, self.sent - len(self.outputs))
        return [StreamedInput(tensor.data.read()) for tensor in self.waiting.pop(0)]

    def loaded(self, evidence):
        self.opening = evidence

    def answered(self, streamed):
        self.outputs.append(streamed.outputs)

    def stopped(self):
        self.has_stopped = True


def samples_like(job, number):
    random = np.random.default_rng(0)
    return tuple(
        tuple(to_input(random.integers(-50, 50, like.shape), like.dtype) for like in job.samples[0])
        for _ in range(number)
    )


def streamed(job):
    return replace(job, samples=job.samples[:1], task=StreamTask(slots=4))


def test_a_stream_gives_the_outputs_of_an_ordinary_job_with_few_samples_on_the_board(session):
    job = faulty_job(session.board, "")
    feed = ListFeed(samples := samples_like(job, 50))
    evidence = session.run(streamed(job), feed)
    assert (evidence.status, evidence.outputs, feed.most_ahead) == ("ok", (), 4)
    assert feed.opening.placement == evidence.placement is not None
    assert tuple(feed.outputs) == session.run(replace(job, samples=samples)).outputs
    assert len(set(feed.outputs)) > 10


@pytest.mark.parametrize(("fault", "status"), [("segfault", "crashed"), ("hang", "timeout"), ("fail", "failed")])
def test_a_fault_in_mid_stream_ends_the_job_and_spares_the_next(session, fault, status):
    job = faulty_job(session.board, f"after=6,{fault}", timeout_s=1 if fault == "hang" else 60)
    feed = ListFeed(samples_like(job, 50))
    evidence = session.run(streamed(job), feed)
    assert (evidence.status, evidence.phase, len(feed.outputs), feed.has_stopped) == (status, "invoke", 5, True)
    assert session.run(faulty_job(session.board, "")).status == "ok"


def test_only_outputs_that_shrink_go_on_being_compressed():
    scores, prototypes, compressor = bytes(10_000), np.random.default_rng(0).bytes(10_000), Compressor(True)
    reader, fields = MessageReader(), {"streamed": {"outputs": [{"name": "scores"}, {"name": "prototypes"}]}}
    for _ in range(2):
        reader.feed(compressor.pack(Message("outputs", fields, (scores, prototypes))))
    first, second = reader.next(), reader.next()
    assert (first["compressed"], second["compressed"]) == ([0, 1], [0])
    assert (zlib.decompress(second.parts[0]), second.parts[1]) == (scores, prototypes)


@pytest.mark.parametrize(
    ("shape", "mean", "sent"),
    [((1, 4, 6, 3), (9,), 72), ((1, 4, 6, 3), (1, 2, 3), 72), ((1, 3, 4, 6), (9,), 72), ((1, 3, 4, 6), (1, 2, 3), 288)],
)
def test_a_float_picture_travels_as_levels_and_arrives_as_floats(shape, mean, sent):
    pixels = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    spec = TensorSpec(0, ("image",), SimpleNamespace(dtype="float32"), shape, shape)
    given = fit_image(file.getvalue(), "a.png", spec, InputsConfig(mean=mean, std=(7,))).streamed()
    wanted = ((pixels - np.array(mean)) / 7).astype(np.float32)
    wanted, parts = wanted if shape[3] == 3 else wanted.transpose(2, 0, 1), BinaryParts()
    encoded = encode([given], parts.put)
    with closing(SampleRing(1, (to_input(wanted, "float32"),))) as ring:
        ring.put(Message("sample", {"inputs": encoded}, tuple(parts)))
        assert (len(given.data), ring.take()) == (sent, [wanted.tobytes()])
