"""Runs the job on stdin with pretended dma-bufs, in a process that has not loaded the wheel's own libLiteRt.so."""

import fcntl
import pickle
import sys
from pathlib import Path

from hil.agent.tasks import execute
from hil.runtime.dmabuf import buffer, heaps
from tests.zero_copy.conftest import PretendKernel


class Progress:
    def phase(self, *_):
        pass

    def report(self, **evidence):
        vars(self).update(evidence)


if __name__ == "__main__":
    heaps.HEAPS = sys.argv[1]
    kernel = PretendKernel(Path(heaps.HEAPS))
    kernel.add_heap("system")
    fcntl.ioctl, buffer.exporter_of = kernel.ioctl, kernel.exporter_of
    execute(pickle.load(sys.stdin.buffer), progress := Progress())
    pickle.dump(progress.measurement, sys.stdout.buffer)
