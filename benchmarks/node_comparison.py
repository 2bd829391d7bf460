"""What comparing the nodes adds to a cold case on an SSH board: jobs, the host's CPU, and memory on both sides."""

import os
import re
import resource
import tempfile
import threading
import time
import tracemalloc
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from benchmarks.rows import Row, at_most, figure
from benchmarks.workspace import public_model, workspace
from fixtures.models.layers import Net
from hil.checks import Observation
from hil.checks.parity import CHECK, ParityExpectation
from hil.checks.parity.measurement import ParityMeasurement
from hil.lab.lab import host_session
from hil.lab.session import Session
from hil.protocol.evidence import Evidence
from hil.protocol.job import Job
from hil.runner.adhoc import prepare
from hil.surgery.graph import serialize

MB = 2**20


class Cost(NamedTuple):
    jobs: list[Job]
    host_cpu_s: float
    host_bytes: int
    board_bytes: int


def measure() -> list[Row]:
    yolo = public_model("yolov8n_int8").parent.with_name("vision") / "yolov8n_int8.tflite"
    with workspace() as space, space.bench() as bench, tempfile.TemporaryDirectory() as folder:
        cost = _cost(bench, yolo)
        shallow, deep = (_cost(bench, _deep_model(Path(folder), depth), trace_memory=True) for depth in (12, 96))
    return [
        at_most("YOLOv8n: more loads on the board", len(cost.jobs), "", 1),
        at_most("YOLOv8n: more invokes", sum(len(job.samples) for job in cost.jobs), "", 2),
        at_most("YOLOv8n: the host's CPU, with SSH and the plain kernels", cost.host_cpu_s, "s", 3),
        at_most("YOLOv8n: more memory on the board", cost.board_bytes / MB, "MB", 256),
        figure("768 MB of tensors: stages", len(deep.jobs), ""),
        at_most("768 MB of tensors: more memory on the board", deep.board_bytes / MB, "MB", 256),
        at_most("The host's memory for them, over that for 96 MB", deep.host_bytes / shallow.host_bytes, "times", 1.1),
    ]


def _deep_model(folder: Path, depth: int) -> Path:
    """Each layer gives 8 MB."""
    net = Net("float32", seed=1)
    x = net.image(512, 512)
    for layer in range(depth):
        x = net.conv(f"layer{layer}", x, 8, relu=False)
    net.graph.outputs.append(net.max_pool("pooled", x, 64))
    (file := folder / f"deep{depth}.tflite").write_bytes(serialize(net.graph))
    return file


def _cost(bench: Session, model: Path, trace_memory: bool = False) -> Cost:
    case, jobs = prepare(bench.board, model=model, delegates=["xnnpack"], inputs={"random": 2}), list[Job]()
    agent, reference = (int(each.shell("echo $PPID").stdout) for each in (bench, host_session()))

    def run(job: Job) -> Evidence:
        jobs.append(job)
        return bench.run(job)

    with _peak_bytes(agent) as plain:
        evidence = bench.run(case.base_job)
    seen = Observation(case.base_job, evidence, case.model, case.source, CHECK.prepare(ParityExpectation(), case))
    measurement = ParityMeasurement(ParityExpectation(), seen)
    _ = measurement.compared  # The outputs were always compared.
    if trace_memory:
        tracemalloc.start()
    began = _cpu_s(reference)
    with _peak_bytes(agent) as tapped:
        measurement.follow_up(run)
    cpu_s, host_bytes = _cpu_s(reference) - began - tapped.cpu_s, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    if not measurement.nodes.are_all_right:
        raise RuntimeError(measurement.nodes.details())
    return Cost(jobs, cpu_s, host_bytes, tapped.peak - plain.peak)


def _cpu_s(reference_agent: int) -> float:
    """Of this process, and of the agent that runs the plain kernels with its children."""
    ticks = Path(f"/proc/{reference_agent}/stat").read_text().rpartition(")")[2].split()[11:15]
    return sum(resource.getrusage(resource.RUSAGE_SELF)[:2]) + sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


class _Watched:
    peak = 0
    cpu_s = 0.0  # what the watching itself took


@contextmanager
def _peak_bytes(agent: int) -> Iterator[_Watched]:
    """The agent's size and the high-water mark of its job, together."""
    watched, done = _Watched(), threading.Event()

    def size(pid: object, key: str) -> int:
        return 1024 * int(re.findall(rf"{key}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])

    def watch() -> None:
        while not done.wait(0.005):
            with suppress(OSError, IndexError):  # The job has just ended.
                children = Path(f"/proc/{agent}/task/{agent}/children").read_text().split()
                watched.peak = max(watched.peak, size(agent, "VmRSS") + sum(size(each, "VmHWM") for each in children))
        watched.cpu_s = time.thread_time()

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield watched
    finally:
        done.set()
        thread.join()
