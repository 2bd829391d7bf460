"""One more case in a warm suite on one SSH board, beside a pytest file that does put, run and get.

"One more" is the difference between whole runs of two sizes, so it includes collection, Allure and the run record.
"""

import json
import os
import sys
import time
from itertools import cycle, islice
from pathlib import Path
from statistics import median

from benchmarks.rows import Row, at_least, figure
from benchmarks.workspace import ROOT, Workspace, case, public_model, workspace

MODELS = ("kws_int8", "resnet8_int8", "resnet8_float", "vww96_int8", "ds_cnn_s_int8")


def measure(small: bool = False) -> list[Row]:
    count = 15 if small else 100
    sizes = [list(islice(cycle(map(public_model, MODELS)), size)) for size in (len(MODELS), count)]
    with workspace() as space:
        space.inventory({"board": space.board()})
        suites = [space.suite(str(len(models)), list(map(case, models))) for models in sizes]
        space.hil(suites[0])
        rounds = [[space.hil(suite) for suite in suites] for _ in range(1 if small else 3)]
        ours = [median(seconds) for seconds in zip(*rounds, strict=True)]
        theirs = [_put_run_get(space, models) for models in sizes]
        empty = [_empty_tests(space, 3 * len(models)) for models in sizes]
        job_ms = _job_alone_ms(space, sizes[1])
    our_ms, their_ms, empty_ms = (1000 * (many - few) / (count - len(MODELS)) for few, many in (ours, theirs, empty))
    return [
        figure("One more case: three checks, Allure on, C library", our_ms, "ms"),
        figure("Of which the job: fork, load TFLite and the model, four invokes, one round trip", job_ms, "ms"),
        figure("Of which pytest and Allure, as three empty tests show", empty_ms, "ms"),
        figure("One more case with put, run and get (ai-edge-litert script)", their_ms, "ms"),
        at_least("One more case, faster by", their_ms / our_ms, "times", 10),
        figure(f"The whole run of {count} cases", ours[1], "s"),
        figure("The whole run with put, run and get", theirs[1], "s"),
    ]


def _empty_tests(space: Workspace, number: int) -> float:
    test_file = space.folder / "test_empty.py"
    test_file.write_text(f"import pytest\n@pytest.mark.parametrize('n', range({number}))\ndef test_empty(n): pass\n")
    return median(space.pytest("-p", "no:hil", "--alluredir=empty", test_file) for _ in range(3))


def _job_alone_ms(space: Workspace, models: list[Path]) -> float:
    with space.bench() as bench:
        jobs = [bench.job(model, ["xnnpack"]) for model in models]
        bench.run(jobs[0])
        began = time.perf_counter()
        if any(bench.run(job).status != "ok" for job in jobs):
            raise RuntimeError("a job failed")
        return 1000 * (time.perf_counter() - began) / len(jobs)


def _put_run_get(space: Workspace, models: list[Path]) -> float:
    settings = {"ssh": space.server.ssh, "python": sys.executable, "models": list(map(str, models))}
    os.environ["PUT_RUN_GET"] = json.dumps(settings)  # the workspace restores the environment
    test_file = space.folder / "test_put_run_get.py"
    test_file.write_text((ROOT / "benchmarks/rivals/put_run_get.py").read_text())
    return space.pytest("-p", "no:hil", test_file)
