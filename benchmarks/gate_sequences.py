"""Random sequences of runs, selections, faults, edits and damaged records, held to a model of a good release."""

import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from benchmarks.rows import Row, at_most, figure
from tests.gate.runs import through_pytest, without_pytest
from tests.gate.sequences import play


def measure(small: bool = False) -> list[Row]:
    quick, whole = (20, 2) if small else (10_000, 200)
    return [
        *rows(f"{quick:,} sequences", range(quick), without_pytest),
        *rows(f"{whole} more through pytest", range(quick, quick + whole), through_pytest),
    ]


def rows(what: str, seeds: range, record: Callable[..., None]) -> list[Row]:
    answers: Counter[str] = Counter()
    disagreements = 0
    with tempfile.TemporaryDirectory() as folder:
        for seed in seeds:
            try:
                answers += play(seed, Path(folder, str(seed)), record)
            except AssertionError as error:
                disagreements += 1
                print(error, file=sys.stderr)
            shutil.rmtree(Path(folder, str(seed)))
    return [
        at_most(f"{what}: the gate and the model disagree", disagreements, "sequences", 0),
        figure(f"{what}: the gate passed", answers["passed"], f"of {answers.total()} times"),
    ]
