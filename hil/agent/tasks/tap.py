"""Runs every sample in order, and sends the outputs one at a time, so that the board never holds a copy of them all."""

from hil.agent.tasks.heap import fill_heap
from hil.agent.tasks.loaded import LoadedModel
from hil.agent.tasks.stream import StreamProgress
from hil.protocol.heap import POISONED
from hil.protocol.job import Job
from hil.protocol.stream import Streamed


def run(job: Job, progress: StreamProgress) -> None:
    fill_heap(POISONED)  # A node that reads unwritten memory must not be right by luck.
    with LoadedModel(job, progress) as loaded:
        for number, sample in enumerate(job.samples):
            if loaded.write(sample) or not number:
                loaded.first_invoke()
            else:
                progress.phase("invoke")
                loaded.invoke()
            for tensor in loaded.each_output():
                progress.phase("read")
                progress.reply(Streamed((tensor,), 0.0))
