"""How often parity's defaults fail a healthy run, and how often they catch a faulty one.

    HIL_PUBLIC_MODELS=FOLDER python -m benchmarks.parity_calibration [SEEDS]

Healthy runs are real XNNPACK against the plain kernels, for float models in half precision too. Faulty ones are the
VX stand-in, told to spoil its outputs.
"""

import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fixtures.models import model_path
from fixtures.standins import build
from fixtures.tools import c_library
from hil.checks import Observation, parity
from hil.checks.verdict import Verdict
from hil.inputs import InputsConfig, make_samples
from hil.inputs.models import open_model
from hil.lab.lab import host_session
from hil.protocol.job import DelegateSpec, Job
from hil.runner.reference import host_reference
from hil.text import table

SEEDS = 20
OWN_MODELS = ("classifier_int8", "classifier_twin_float", "classifier_float16", "detector")
FAULTS = (
    "zeros",
    "zeros=real",
    "zeros=part",
    "wrong",
    "nan",
    "frozen",
    "frozen=0",
    "frozen=2",
    "first-run-only",
    "drift",
)
HEALTHY = "healthy"
HALF = "half precision"


@dataclass(frozen=True)
class Trial:
    model: str
    seed: int
    kind: str  # HEALTHY, HALF or a fault
    verdict: Verdict

    @property
    def passed(self) -> bool:
        return self.verdict.outcome == "pass"

    @property
    def is_blind(self) -> bool:
        """The model ignores its input, so parity refuses it whatever the delegate does."""
        return any(cause.code == "reference-constant" for cause in self.verdict.causes)


def trials(path: Path, seed: int, kinds: Iterable[str] = (HEALTHY, HALF, *FAULTS)) -> Iterator[Trial]:
    """Leaves out what is no test of parity: a run that fails, and a fault that changes no output of this model."""
    file, model = open_model(path)
    job = Job(file, ())
    config = InputsConfig(seed=seed)
    samples = make_samples(config, model, run_reference=lambda each: host_reference(replace(job, samples=each)))
    job = replace(job, samples=samples)
    reference = host_reference(job)
    if reference.status != "ok":
        return
    for kind in kinds:
        if kind == HALF and any(tensor.scales or tensor.block_size for tensor in model.subgraphs[0].tensors):
            continue
        evidence = host_session().run(_with_delegate(job, kind))
        if evidence.status == "ok" and (kind == HEALTHY or evidence.outputs != reference.outputs):
            seen = Observation(job, evidence, model, model, reference.outputs)
            yield Trial(path.stem, seed, kind, parity.judge(parity.Expectation(), seen))


def _with_delegate(job: Job, kind: str) -> Job:
    if kind == HEALTHY:
        return replace(job, delegates=(DelegateSpec("xnnpack", "xnnpack"),))
    if kind == HALF:
        half = DelegateSpec("xnnpack", "xnnpack", options={"force_fp16": "true"})
        return replace(job, delegates=(half,), library=str(c_library("2.17.1")))
    return replace(job, delegates=(DelegateSpec("vx", library=str(build("vx")), options={"fault": kind}),))


def run_all(seed: int) -> list[Trial]:
    folder = os.environ.get("HIL_PUBLIC_MODELS")
    paths = [*map(model_path, OWN_MODELS), *(sorted(Path(folder).glob("*.tflite")) if folder else ())]
    return [trial for path in paths for trial in trials(path, seed)]


def _of(found: list[Trial], *kinds: str) -> list[Trial]:
    return [trial for trial in found if trial.kind in kinds and not trial.is_blind]


def _failed(found: list[Trial]) -> int:
    return sum(not trial.passed for trial in found)


def figures(found: list[Trial]) -> list[dict[str, Any]]:
    rates = [
        ("parity false alarms", _of(found, HEALTHY), 0),
        ("parity false alarms in half precision", _of(found, HALF), 0),
        ("parity faults caught", _of(found, *FAULTS), 100),
    ]
    return [
        {
            "what": f"{what} ({_failed(runs)} of {len(runs)} runs, {len({run.model for run in runs})} models)",
            "value": 100 * _failed(runs) / len(runs),
            "unit": "%",
            "target": f"{target} %",
            "met": 100 * _failed(runs) == target * len(runs),
        }
        for what, runs, target in rates
        if runs
    ]


def measure() -> list[dict[str, Any]]:
    return figures([trial for seed in range(SEEDS) for trial in run_all(seed)])


def _row(model: str, found: list[Trial]) -> tuple[object, ...]:
    healthy, half, faulty = _of(found, HEALTHY), _of(found, HALF), _of(found, *FAULTS)
    missed = Counter(trial.kind for trial in faulty if trial.passed)
    return (
        model,
        sum(trial.is_blind for trial in found if trial.kind == HEALTHY),
        *(f"{_failed(runs)}/{len(runs)}" for runs in (healthy, half, faulty)),
        *(
            f"{max((run.verdict.figures.get('error_over_limit', 0) for run in runs), default=0):.2f}"
            for runs in (healthy, half)
        ),
        ", ".join(f"{fault} x{times}" for fault, times in missed.items()),
    )


def _print(found: list[Trial]) -> None:
    models = dict.fromkeys(trial.model for trial in found)
    heading = ("model", "constant", "alarms", "fp16 alarms", "caught", "error/limit", "fp16 error/limit", "missed")
    print("\n".join(table([heading, *(_row(name, [each for each in found if each.model == name]) for name in models)])))
    for figure in figures(found):
        print(f"{figure['what']}: {figure['value']:.1f} %, target {figure['target']}", flush=True)


def main() -> None:
    found: list[Trial] = []
    for seed in range(int(sys.argv[1]) if sys.argv[1:] else SEEDS):
        found += run_all(seed)
        print(f"\nSeeds 0 to {seed}:")
        _print(found)


if __name__ == "__main__":
    main()
