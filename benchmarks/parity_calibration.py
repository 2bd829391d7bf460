"""How often parity's defaults fail a healthy run, and how often they catch a faulty one.

    HIL_PUBLIC_MODELS=FOLDER python -m benchmarks.parity_calibration [SEEDS]

Healthy runs are real XNNPACK against the plain kernels. Faulty ones are the VX stand-in, told to spoil its outputs.
"""

import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fixtures.models import model_path
from fixtures.standins import build
from hil.checks import parity
from hil.checks.observation import Observation
from hil.checks.verdict import Verdict
from hil.inputs import InputsConfig, make_samples
from hil.lab.lab import host_session
from hil.protocol.job import DelegateSpec, Job
from hil.runner.prepared import open_model
from hil.runner.reference import host_reference
from hil.text import table

SEEDS = 20
OWN_MODELS = ("classifier_int8", "classifier_twin_float", "classifier_float16", "detector")
FAULTS = ("zeros", "zeros=real", "zeros=part", "wrong", "nan", "frozen", "frozen=0", "frozen=2", "first-run-only")
FAULTS += ("drift",)
HEALTHY = "healthy"


@dataclass(frozen=True)
class Trial:
    model: str
    seed: int
    fault: str
    verdict: Verdict

    @property
    def passed(self) -> bool:
        return self.verdict.outcome == "pass"

    @property
    def is_blind(self) -> bool:
        """The model ignores its input, so parity refuses it whatever the delegate does."""
        return any(cause.code == "reference-constant" for cause in self.verdict.causes)


def trials(path: Path, seed: int, faults: Iterable[str] = FAULTS) -> Iterator[Trial]:
    """Leaves out what is no test of parity: a run that fails, and a fault that changes no output of this model."""
    file, model = open_model(path)
    job = Job(file, ())
    config = InputsConfig(seed=seed)
    samples = make_samples(config, model, run_reference=lambda each: host_reference(replace(job, samples=each)))
    job = replace(job, samples=samples)
    reference = host_reference(job)
    if reference.status != "ok":
        return
    chains = {HEALTHY: DelegateSpec("xnnpack", "xnnpack")}
    chains |= {fault: DelegateSpec("vx", library=str(build("vx")), options={"fault": fault}) for fault in faults}
    for fault, delegate in chains.items():
        evidence = host_session().run(replace(job, delegates=(delegate,)))
        if evidence.status == "ok" and (fault == HEALTHY or evidence.outputs != reference.outputs):
            seen = Observation(job, evidence, model, model, reference.outputs)
            yield Trial(path.stem, seed, fault, parity.judge(parity.Expectation(), seen))


def run_all(seeds: int) -> list[Trial]:
    folder = os.environ.get("HIL_PUBLIC_MODELS")
    paths = [*map(model_path, OWN_MODELS), *(sorted(Path(folder).glob("*.tflite")) if folder else ())]
    return [trial for path in paths for seed in range(seeds) for trial in trials(path, seed)]


def figures(found: list[Trial]) -> list[dict[str, Any]]:
    healthy = [trial for trial in found if trial.fault == HEALTHY and not trial.is_blind]
    faulty = [trial for trial in found if trial.fault != HEALTHY and not trial.is_blind]
    return [
        _rate("parity false alarms", sum(not trial.passed for trial in healthy), healthy, target=0),
        _rate("parity faults caught", sum(not trial.passed for trial in faulty), faulty, target=100),
    ]


def _rate(what: str, hits: int, among: list[Trial], target: int) -> dict[str, Any]:
    value = 100 * hits / len(among)
    what = f"{what} ({hits} of {len(among)} runs, {len({trial.model for trial in among})} models)"
    return {"what": what, "value": value, "unit": "%", "target": f"{target} %", "met": value == target}


def measure() -> list[dict[str, Any]]:
    return figures(run_all(SEEDS))


def _row(model: str, found: list[Trial]) -> tuple[object, ...]:
    healthy = [trial for trial in found if trial.fault == HEALTHY]
    faulty = [trial for trial in found if trial.fault != HEALTHY]
    missed = [trial.fault for trial in faulty if trial.passed]
    loads = [trial.verdict.figures.get("error_over_limit", 0) for trial in healthy]
    return (
        model,
        f"{sum(not trial.passed and not trial.is_blind for trial in healthy)}/{len(healthy)}",
        sum(trial.is_blind for trial in healthy),
        f"{max(loads, default=0):.2f}",
        f"{len(faulty) - len(missed)}/{len(faulty)}",
        ", ".join(f"{fault} x{missed.count(fault)}" for fault in dict.fromkeys(missed)),
    )


def main() -> None:
    found = run_all(int(sys.argv[1]) if sys.argv[1:] else SEEDS)
    models = dict.fromkeys(trial.model for trial in found)
    heading = ("model", "false alarms", "constant", "worst error/limit", "caught", "missed")
    print("\n".join(table([heading, *(_row(name, [each for each in found if each.model == name]) for name in models)])))
    for figure in figures(found):
        print(f"{figure['what']}: {figure['value']:.1f} %, target {figure['target']}")


if __name__ == "__main__":
    main()
