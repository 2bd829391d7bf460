"""The median that `latency` reports, beside a C loop on the same library, input and core, in turns."""

import os
from dataclasses import replace
from pathlib import Path
from statistics import median

from benchmarks.rows import Row, figure
from benchmarks.workspace import ROOT, public_model, workspace, xnnpack_job
from fixtures.models import model_path
from fixtures.tools import c_library, run
from hil.checks.statistics import quantile_interval
from hil.lab.session import Session
from hil.protocol.timing import LatencyMeasurement, LatencyTask, Tuning

TURN_S = 0.1  # short, so that both sides of a pair meet the same machine


def measure(small: bool = False) -> list[Row]:
    with workspace() as space, space.bench() as bench:
        loop, library = space.folder / "loop", c_library()
        run("gcc", "-O2", ROOT / "benchmarks/rivals/loop.c", library, f"-Wl,-rpath,{library.parent}", "-o", loop)
        models = (public_model("mobilenet_v1_025_224_float_meta"), model_path("classifier_float"))
        return [_compare(bench, loop, model, 6 if small else 40) for model in models]


def _compare(bench: Session, loop: Path, model: Path, pairs: int) -> Row:
    core = max(os.sched_getaffinity(0))
    job = replace(xnnpack_job(bench, model), task=LatencyTask(10, duration_s=TURN_S), tuning=Tuning((core,)))
    sample = loop.with_name("input")
    sample.write_bytes(job.samples[0][0].data.read())
    ratios, in_c = [], []
    for _ in range(pairs):
        evidence = bench.run(job)
        if not isinstance(evidence.measurement, LatencyMeasurement):
            raise RuntimeError(evidence.error)
        in_c.append(median(map(float, run("taskset", "-c", str(core), loop, model, sample, str(TURN_S)).split())))
        ratios.append(median(evidence.measurement.samples_ms) / in_c[-1])
    ratio = quantile_interval(ratios)
    interval = f"95%: {ratio.low:.3f} to {ratio.high:.3f}"
    what = f"Reported median over a C loop's {median(in_c):.2f} ms, {model.stem} ({interval})"
    return figure(what, ratio.value, "times", "within 2%", abs(ratio.value - 1) <= 0.02)
