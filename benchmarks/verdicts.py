"""How often the timed verdicts are wrong or withheld, with real XNNPACK and every setting at its default.

The slower model has eleven identical convolutions where the healthy one has ten. Each latency is compared with a
baseline from half the experiment away, since neighbouring runs would agree too well. The next run of the same
model serves as the second run that a regression gets.
"""

from collections.abc import Sequence
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.rows import Row, at_least, at_most, figure
from benchmarks.workspace import workspace
from hil.checks import Observation
from hil.checks.latency.change import latency_change
from hil.checks.registry import CHECKS
from hil.checks.verdict import Verdict
from hil.lab.session import Session
from hil.runner.adhoc import prepare
from hil.runner.judge import judge
from hil.surgery.graph import DraftGraph, options, serialize

_SHAPE = (1, 32, 32, 32)
_ONE_THREAD = {"name": "xnnpack", "options": {"num_threads": 1}}


def experiment(runs: int, quiet: bool) -> list[Row]:
    with workspace() as space, space.bench() as bench:
        model, slower = (_convolutions(space.folder, count) for count in (10, 11))
        trials = (
            _Trial(bench, model, "xnnpack", "thread_scaling", min_speedup=1.3),
            _Trial(bench, model, _ONE_THREAD, "thread_scaling", min_speedup=1.3),
            _Trial(bench, model, "xnnpack", "latency"),
            _Trial(bench, slower, "xnnpack", "latency"),
        )
        scaling, ignored, healthy, slowed = zip(*([trial.run() for trial in trials] for _ in range(runs)), strict=True)
    baselines = healthy[runs // 2 :] + healthy[: runs // 2]
    unchanged, regressed = (list(map(_change, baselines, later, later[1:] + later[:1])) for later in (healthy, slowed))
    outcomes = [verdict.outcome for verdict in scaling]
    blamed = [verdict.causes[0].code if verdict.causes else "" for verdict in ignored]
    slowdown = median(
        slow.figures["median_ms"] / fast.figures["median_ms"] for slow, fast in zip(slowed, healthy, strict=True)
    )

    unit = f"% of {runs}"

    def share(results: Sequence[str], *counted: str) -> float:
        return 100 * sum(result in counted for result in results) / runs

    false_alarms = [
        at_most("`thread_scaling` fails a healthy model", share(outcomes, "fail"), unit, 1),
        at_most("A latency baseline fails a healthy model", share(unchanged, "regressed"), unit, 1),
    ]
    more_work = f"10% more work ({slowdown:.2f} times as slow)"
    power = [
        at_most("`thread_scaling` is inconclusive on a healthy model", share(outcomes, "inconclusive"), unit, 20),
        at_most("A latency baseline is inconclusive on a healthy model", share(unchanged, "inconclusive"), unit, 20),
        at_least("`thread_scaling` catches ignored threads", share(blamed, "threads-ignored"), unit, 95),
        at_least(f"A latency baseline catches {more_work}", share(regressed, "regressed"), unit, 95),
        figure("A latency baseline passes that slower model", share(regressed, "same", "improved"), unit),
    ]
    return false_alarms + (power if quiet else [figure(row["what"], row["value"], unit) for row in power])


def _change(baseline: Verdict, first: Verdict, second: Verdict) -> str:
    """As `hil.runner.finish` has it."""
    found, again = (latency_change(baseline.figures, run.figures) for run in (first, second))
    return again if found == "regressed" and second.outcome == "pass" and again in ("same", "improved") else found


class _Trial:
    def __init__(self, bench: Session, model: Path, delegate: object, check: str, **expected: float) -> None:
        self._bench, self._check = bench, check
        self._prepared = prepare(bench.board, model=model, delegates=[delegate], expect={check: expected})
        self._job = self._prepared.job(check)

    def run(self) -> Verdict:
        evidence = self._bench.run(self._job)
        if evidence.status != "ok":
            raise RuntimeError(evidence.error)
        seen = Observation(self._job, evidence, self._prepared.model, self._prepared.source)
        return judge(CHECKS[self._check], self._prepared.settings.expect.of(self._check), seen)


def _convolutions(folder: Path, count: int) -> Path:
    graph, channels, rng = DraftGraph(), _SHAPE[-1], np.random.default_rng(0)
    settings = options("Conv2D", strideW=1, strideH=1, dilationWFactor=1, dilationHFactor=1)
    x = graph.input("x", "float32", _SHAPE)
    for layer in range(count):
        weights = rng.normal(0, (9 * channels) ** -0.5, (channels, 3, 3, channels)).astype(np.float32)
        constants = [graph.constant(f"w{layer}", weights), graph.constant(f"b{layer}", np.zeros(channels, np.float32))]
        y = (graph.output if layer == count - 1 else graph.tensor)(f"y{layer}", "float32", _SHAPE)
        graph.op("CONV_2D", [x, *constants], [y], settings)
        x = y
    path = folder / f"convolutions{count}.tflite"
    path.write_bytes(serialize(graph))
    return path
