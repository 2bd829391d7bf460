"""One more case in a warm suite on one SSH board, beside a pytest file that does put, run and get.

"One more" is the difference between whole runs of two sizes, so it includes collection, Allure and the run record.
"""

import json
import os
import sys
from itertools import cycle, islice
from pathlib import Path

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
        ours = [sorted(seconds)[len(seconds) // 2] for seconds in zip(*rounds, strict=True)]
        theirs = [_put_run_get(space, models) for models in sizes]
    our_ms, their_ms = (1000 * (many - few) / (count - len(MODELS)) for few, many in (ours, theirs))
    return [
        figure("One more case: three checks, Allure on, C library", our_ms, "ms"),
        figure("One more case with put, run and get (ai-edge-litert script)", their_ms, "ms"),
        at_least("One more case, faster by", their_ms / our_ms, "times", 10),
        figure(f"The whole run of {count} cases", ours[1], "s"),
        figure("The whole run with put, run and get", theirs[1], "s"),
    ]


def _put_run_get(space: Workspace, models: list[Path]) -> float:
    settings = {"ssh": space.server.ssh, "python": sys.executable, "models": list(map(str, models))}
    os.environ["PUT_RUN_GET"] = json.dumps(settings)  # the workspace restores the environment
    test_file = space.folder / "test_put_run_get.py"
    test_file.write_text((ROOT / "benchmarks/rivals/put_run_get.py").read_text())
    return space.pytest("-p", "no:hil", test_file)
