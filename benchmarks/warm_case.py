"""One more case in a warm suite on one SSH board, beside a pytest file that does put, run and get.

"One more" is the difference between whole runs of two sizes, so it includes collection, Allure and the run record.
The contenders take turns, since a shared machine's speed drifts.
"""

import json
import os
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median

from benchmarks.rows import Row, at_least, figure
from benchmarks.workspace import ROOT, Workspace, case, public_model, workspace, xnnpack_job

MODELS = ("kws_int8", "resnet8_int8", "resnet8_float", "vww96_int8", "ds_cnn_s_int8")
Contender = Callable[[Sequence[Path]], float]  # the seconds for a whole run


def measure(small: bool = False) -> list[Row]:
    count, rounds = (30, 1) if small else (100, 7)
    with workspace() as space:
        space.inventory({"board": space.board()})
        repeated = list(islice(cycle(map(public_model, MODELS)), count))
        distinct = [_copy(model, space.folder / f"model{number}.tflite") for number, model in enumerate(repeated)]
        seeded = [public_model("vww96_float")] * count
        _hil(space, [*repeated, *distinct])
        _hil(space, seeded, seeds=True)
        contenders: dict[str, tuple[Contender, list[Path]]] = {
            "hil": (partial(_hil, space), repeated),
            "rival": (partial(_put_run_get, space), repeated),
            "seeded": (partial(_hil, space, seeds=True), seeded),
            "seeded rival": (partial(_put_run_get, space, seeds=True), seeded),
            "tuned rival": (partial(_put_run_get, space, no_delay=True), repeated),
            "distinct": (partial(_hil, space), distinct),
            "lockstep": (partial(_hil, space, options=["--hil-lockstep"]), repeated),
            "empty": (partial(_empty_tests, space), repeated),
        }
        timed = [{name: _one_more(*contender) for name, contender in contenders.items()} for _ in range(rounds)]
        job_ms = _job_alone_ms(space, repeated)
    case_ms, whole_s = ({name: median(turn[name][part] for turn in timed) for name in contenders} for part in (0, 1))
    ratios = sorted(turn["rival"][0] / turn["hil"][0] for turn in timed)
    seeded_ratios = sorted(turn["seeded rival"][0] / turn["seeded"][0] for turn in timed)
    return [
        figure("One more case of vww96_float, each with a seed of its own", case_ms["seeded"], "ms"),
        figure("The same with put, run and get", case_ms["seeded rival"], "ms"),
        at_least(
            f"Faster by (single rounds: {seeded_ratios[0]:.1f} to {seeded_ratios[-1]:.1f})",
            median(seeded_ratios),
            "times",
            10,
        ),
        figure("One more case: three checks, Allure on, C library", case_ms["hil"], "ms"),
        figure("One more case with put, run and get (ai-edge-litert script)", case_ms["rival"], "ms"),
        at_least(f"Faster by (single rounds: {ratios[0]:.1f} to {ratios[-1]:.1f})", median(ratios), "times", 10),
        figure("Put, run and get with TCP_NODELAY, which hil sets and fabric does not", case_ms["tuned rival"], "ms"),
        figure("Faster than that by", median(turn["tuned rival"][0] / turn["hil"][0] for turn in timed), "times"),
        figure(f"The whole run of {count} cases", whole_s["hil"], "s"),
        figure("The whole run with put, run and get", whole_s["rival"], "s"),
        figure("One more case when each has a model file of its own, cached too", case_ms["distinct"], "ms"),
        figure("One more case under --hil-lockstep", case_ms["lockstep"], "ms"),
        figure("The job alone: fork, load TFLite and the model, four invokes, one round trip", job_ms, "ms"),
        figure("pytest and Allure alone, as three empty tests show", case_ms["empty"], "ms"),
    ]


def _one_more(run: Contender, models: Sequence[Path]) -> tuple[float, float]:
    """The milliseconds for one more case, and the seconds for them all."""
    few, many = run(models[: len(MODELS)]), run(models)
    return 1000 * (many - few) / (len(models) - len(MODELS)), many


def _copy(model: Path, path: Path) -> Path:
    """The same model with another hash."""
    path.write_bytes(model.read_bytes() + path.name.encode())
    return path


def _hil(space: Workspace, models: Sequence[Path], options: Sequence[str] = (), seeds: bool = False) -> float:
    cases = [case(model, inputs={"seed": seed}) if seeds else case(model) for seed, model in enumerate(models)]
    return space.hil(space.suite("models", cases), *options)


def _empty_tests(space: Workspace, models: Sequence[Path]) -> float:
    test_file = space.folder / f"test_empty{len(models)}.py"
    marker = f"@pytest.mark.parametrize('n', range({3 * len(models)}))"
    test_file.write_text(f"import pytest\n{marker}\ndef test_empty(n): pass\n")
    return space.pytest("-p", "no:hil", "--alluredir=empty", test_file)


def _job_alone_ms(space: Workspace, models: Sequence[Path]) -> float:
    with space.bench() as bench:
        jobs = [xnnpack_job(bench, model) for model in models]
        bench.run(jobs[0])
        began = time.perf_counter()
        if any(bench.run(job).status != "ok" for job in jobs):
            raise RuntimeError("a job failed")
        return 1000 * (time.perf_counter() - began) / len(jobs)


def _put_run_get(space: Workspace, models: Sequence[Path], no_delay: bool = False, seeds: bool = False) -> float:
    settings = {
        "ssh": space.server.ssh,
        "python": sys.executable,
        "cases": [(str(model), number if seeds else 0) for number, model in enumerate(models)],
        "no_delay": no_delay,
    }
    os.environ["PUT_RUN_GET"] = json.dumps(settings)  # the workspace restores the environment
    test_file = space.folder / "test_put_run_get.py"
    test_file.write_text((ROOT / "benchmarks/rivals/put_run_get.py").read_text())
    return space.pytest("-p", "no:hil", test_file)
