"""The host's part in a job whose samples or outputs travel one by one."""

import os
import tempfile
import weakref
import zlib
from collections.abc import Callable
from dataclasses import replace

from hil.errors import LabFault
from hil.lab.drivers import SampleFeed
from hil.protocol.codec import DecodeError, decode
from hil.protocol.evidence import Evidence
from hil.protocol.files import LazyOutputs, Outputs
from hil.protocol.job import Job
from hil.protocol.stream import Streamed, StreamTask
from hil.protocol.tasks import InferTask
from hil.protocol.wire import Message, pack, pack_values

# The work to keep queued on the board. It covers a round trip, and any more would keep samples from a sibling board.
_AHEAD_MS = 100.0
_FEWEST_AHEAD = 3
_LARGE_BYTES = 8 << 20


class SamplePump:
    """Keeps just enough samples on their way for the board never to wait.

    Without a feed, as when a recorded job is run again, the job ends once it has run its own sample.
    """

    def __init__(self, task: StreamTask, feed: SampleFeed | None, write: Callable[[bytes], None]) -> None:
        self._task, self._feed, self._write = task, feed, write
        self._unanswered = 0
        self._is_loaded = False

    def take(self, message: Message, so_far: Callable[[], Evidence]) -> None:
        streamed = streamed_in(message)
        if self._feed and self._is_loaded:
            self._unanswered -= 1
            self._feed.answered(streamed)
        elif self._feed:
            self._is_loaded = True
            self._feed.loaded(so_far())
        self._fill(min(self._task.slots, _FEWEST_AHEAD + int(_AHEAD_MS / max(streamed.invoke_ms, 1))))

    def _fill(self, wanted: int) -> None:
        while self._feed and self._unanswered < wanted and (sample := self._feed.next_sample()):
            self._write(pack_values("sample", inputs=sample))
            self._unanswered += 1
        if not self._unanswered:
            self._write(pack("sample"))


def streamed_in(message: Message) -> Streamed:
    try:
        parts = list(message.parts)
        for position in message["compressed"]:
            parts[position] = zlib.decompress(parts[position])
        return decode(Streamed, message["streamed"], parts.__getitem__)
    except (DecodeError, zlib.error, LookupError) as error:
        raise LabFault(f"the agent's reply makes no sense: {error}") from None


def is_large(job: Job) -> bool:
    inputs = (tensor.data.size for sample in job.samples for tensor in sample)
    return isinstance(job.task, InferTask) and len(job.samples) > 1 and sum(inputs) > _LARGE_BYTES


class OutputSpool(LazyOutputs):
    """The outputs of a job with many large samples wait in a file, not in memory."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._samples: list[tuple[Outputs, list[tuple[int, int]]]] = []  # without data, and each size and offset

    def add(self, outputs: Outputs) -> None:
        places = []
        for tensor in outputs:
            places.append((len(tensor.data), self._file.tell()))
            self._file.write(tensor.data)
        self._samples.append((tuple(replace(tensor, data=b"") for tensor in outputs), places))

    def __len__(self) -> int:
        return len(self._samples)

    def of_sample(self, index: int) -> Outputs:
        outputs, places = self._samples[index]
        read = (os.pread(self._file.fileno(), *place) for place in places)
        return tuple(replace(tensor, data=data) for tensor, data in zip(outputs, read, strict=True))
