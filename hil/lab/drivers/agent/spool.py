"""The outputs of a job with many large samples. They arrive one by one and wait in a file, not in memory."""

import os
import tempfile
import weakref
from dataclasses import replace

from hil.protocol.files import LazyOutputs, Outputs
from hil.protocol.job import Job
from hil.protocol.tasks import InferTask

_LARGE_BYTES = 8 << 20


def is_large(job: Job) -> bool:
    inputs = (tensor.data.size for sample in job.samples for tensor in sample)
    return isinstance(job.task, InferTask) and len(job.samples) > 1 and sum(inputs) > _LARGE_BYTES


class Spool(LazyOutputs):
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
