"""How far timed verdicts can be trusted on a machine that has nothing else to do."""

from benchmarks.rows import Row
from benchmarks.verdicts import experiment


def measure(small: bool = False) -> list[Row]:
    return experiment(4 if small else 100, quiet=True)
