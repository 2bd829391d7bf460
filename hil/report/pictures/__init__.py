"""Pictures of a result, as SVG text: cheap enough to draw while a run goes on."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from hil.drawing.graph import graph
from hil.errors import UsageError
from hil.protocol.evidence import Evidence
from hil.protocol.job import Job
from hil.protocol.timing import LatencyMeasurement, ThreadScalingMeasurement
from hil.release.entry import hardware
from hil.release.nodes import cpu_delegates, model_of
from hil.report.pictures import parity, timings
from hil.runner.result import Result


class Picture(NamedTuple):
    title: str
    svg: str


def pictures(result: Result) -> list[Picture]:
    drawn = []
    if result.job and result.evidence:
        # A file that has changed since the job ran, or a board's malformed tensor, costs a picture and not the run.
        with suppress(UsageError, OSError, IndexError, ValueError):
            for picture in _draw(result, result.job, result.evidence):
                drawn.append(picture)
    return drawn


def _draw(result: Result, job: Job, evidence: Evidence) -> Iterator[Picture]:
    kind, name, measured = hardware(result.board), job.model.name, evidence.measurement
    stamp = "" if kind in (None, "real") else str(kind)
    if isinstance(measured, ThreadScalingMeasurement) and measured.rounds:
        yield Picture("thread scaling", timings.thread_scaling(f"Thread scaling of {name}", stamp, measured))
    if isinstance(measured, LatencyMeasurement) and measured.samples_ms:
        yield Picture("latency", timings.latency(f"Latency of {name}", stamp, measured))
    if worst := parity.worst_difference(result.reference, evidence.outputs):
        sample, difference = worst
        yield Picture("parity error", parity.error_plot(stamp, sample, difference))
        sides = result.reference[sample], evidence.outputs[sample]
        if boxes := parity.boxes(stamp, sample, job.samples[sample][0], *sides):
            yield Picture("detections", boxes)
    if evidence.placement and result.subject.check in ("delegation", "test"):
        yield Picture("graph", graph(name, stamp, model_of(job.model), evidence.placement, cpu_delegates(job)))
