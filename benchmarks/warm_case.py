"""One more case in a warm suite on one SSH board, beside a pytest file that does put, run and get.

Each case has a seed of its own, so no two share their inputs or their reference. "One more" is the difference between
whole runs of two sizes, so it includes collection, Allure and the run record. The contenders take turns, since a shared
machine's speed drifts.
"""

import json
import os
import sys
from collections.abc import Callable
from functools import partial
from statistics import median

from benchmarks.rows import Row, at_least, figure
from benchmarks.workspace import ROOT, Workspace, case, public_model, workspace

_FEW = 5


def measure(small: bool = False) -> list[Row]:
    # The slow contenders need fewer cases to take as long, and so to stand out as far from the noise of starting.
    many, fewer, rounds = (15, 8, 1) if small else (100, 20, 3)
    with workspace() as space:
        space.inventory({"board": space.board()})
        _hil(space, many)
        contenders: dict[str, tuple[Callable[[int], float], int]] = {
            "hil": (partial(_hil, space), many),
            "rival": (partial(_put_run_get, space), fewer),
            "tuned rival": (partial(_put_run_get, space, no_delay=True), fewer),
            "lockstep": (lambda cases: _hil(space, cases, "--hil-lockstep"), many),
            "empty": (partial(_empty_tests, space), many),
        }
        timed = [{name: _one_more_ms(*contender) for name, contender in contenders.items()} for _ in range(rounds)]
    case_ms = {name: median(turn[name] for turn in timed) for name in contenders}
    ratios = sorted(turn["rival"] / turn["hil"] for turn in timed)
    return [
        figure("One more case of vww96_float: three checks, Allure on, C library", case_ms["hil"], "ms"),
        figure("The same with put, run and get (ai-edge-litert script)", case_ms["rival"], "ms"),
        at_least(f"Faster by (single rounds: {ratios[0]:.1f} to {ratios[-1]:.1f})", median(ratios), "times", 10),
        figure("Put, run and get with TCP_NODELAY, which hil sets and fabric does not", case_ms["tuned rival"], "ms"),
        figure("Faster than that by", median(turn["tuned rival"] / turn["hil"] for turn in timed), "times"),
        figure("One more case under --hil-lockstep", case_ms["lockstep"], "ms"),
        figure("pytest and Allure alone, as three empty tests show", case_ms["empty"], "ms"),
    ]


def _one_more_ms(seconds_for: Callable[[int], float], cases: int) -> float:
    few = seconds_for(_FEW)
    return 1000 * (seconds_for(cases) - few) / (cases - _FEW)


def _hil(space: Workspace, cases: int, *options: str) -> float:
    suite = space.suite("seeds", [case(public_model("vww96_float"), inputs={"seed": seed}) for seed in range(cases)])
    return space.hil(suite, *options)


def _empty_tests(space: Workspace, cases: int) -> float:
    test_file = space.folder / f"test_empty{cases}.py"
    test_file.write_text(f"import pytest\n@pytest.mark.parametrize('n', range({3 * cases}))\ndef test_empty(n): pass\n")
    return space.pytest("-p", "no:hil", "--alluredir=empty", test_file)


def _put_run_get(space: Workspace, cases: int, no_delay: bool = False) -> float:
    settings = {
        "ssh": space.server.ssh,
        "python": sys.executable,
        "cases": [(str(public_model("vww96_float")), seed) for seed in range(cases)],
        "no_delay": no_delay,
    }
    os.environ["PUT_RUN_GET"] = json.dumps(settings)  # the workspace restores the environment
    test_file = space.folder / "test_put_run_get.py"
    test_file.write_text((ROOT / "benchmarks/rivals/put_run_get.py").read_text())
    return space.pytest("-p", "no:hil", test_file)
