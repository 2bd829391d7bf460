"""Samples that are streamed through one interpreter."""

import zlib
from dataclasses import replace

import numpy as np
import pytest

from hil.agent.stream import Compressor
from hil.inputs.arrays import to_input
from hil.protocol.stream import StreamTask
from hil.protocol.wire import Message, Reader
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
        return self.waiting.pop(0)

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
    reader = Reader()
    for _ in range(2):
        reader.feed(compressor.pack(Message("outputs", {}, (scores, prototypes))))
    first, second = reader.next(), reader.next()
    assert (first["compressed"], second["compressed"]) == ([0, 1], [0])
    assert (zlib.decompress(second.parts[0]), second.parts[1]) == (scores, prototypes)
