"""Runs the samples that the host streams through one interpreter, and keeps nothing."""

from typing import Optional, Protocol

from hil.agent.tasks import ProgressReporter
from hil.agent.tasks.loaded import LoadedModel
from hil.protocol.job import Job
from hil.protocol.stream import Streamed

# A slow host is not the model's fault, and the agent notices a dead one by itself.
_WAIT_FOR_HOST_S = 86400.0


class StreamProgress(ProgressReporter, Protocol):
    def next_sample(self) -> Optional[list[bytes]]:
        """The data of each input, or None at the end."""

    def reply(self, streamed: Streamed) -> None: ...


def run(job: Job, progress: StreamProgress) -> None:
    with LoadedModel(job, progress) as loaded:
        progress.reply(Streamed((), loaded.first_invoke(job.samples[0])))
        while True:
            progress.phase("wait", _WAIT_FOR_HOST_S)
            if (inputs := progress.next_sample()) is None:
                return
            progress.phase("invoke")
            loaded.reset_variables()  # An answer must not depend on which samples this board happened to get.
            loaded.write_data(inputs)
            invoke_ms = loaded.timed_invoke()
            progress.reply(Streamed(loaded.read(), invoke_ms))
