"""How far timed verdicts can be trusted beside a load that comes and goes on every core."""

import os
import subprocess
import sys
from contextlib import ExitStack

from benchmarks.rows import Row
from benchmarks.verdicts import experiment

# Bursts are harder than a steady load, which slows a baseline and its successor alike. It ends with its parent.
_LOAD = """
import os, random, sys, time
random.seed(sys.argv[1])
memory = bytearray(32 << 20)
while os.getppid() == int(sys.argv[2]):
    end = time.monotonic() + random.uniform(0.05, 2)
    while time.monotonic() < end:
        bytes(memory)
    time.sleep(random.uniform(0, 0.7))
"""


def measure(small: bool = False) -> list[Row]:
    with ExitStack() as stack:
        for core in os.sched_getaffinity(0):
            load = stack.enter_context(subprocess.Popen([sys.executable, "-c", _LOAD, str(core), str(os.getpid())]))
            stack.callback(load.kill)
        return experiment(4 if small else 100, quiet=False)
