"""Collecting 10,000 items beside 1,000, as whole `pytest --collect-only` runs."""

from statistics import median

from benchmarks.rows import Row, at_most, figure
from benchmarks.workspace import case, workspace
from fixtures.models import model_path

ITEMS_PER_CASE = 4


def measure(small: bool = False) -> list[Row]:
    sizes = (200, 2000) if small else (1000, 10_000)
    four_checks = case(model_path("classifier_int8"), expect={"latency": {"max_median_ms": 50}})
    with workspace() as space:
        space.inventory({"board": space.board()})
        suites = [space.suite(str(size), [four_checks] * (size // ITEMS_PER_CASE)) for size in sizes]
        few, many = (median(space.hil(suite, "--collect-only") for _ in range(1 if small else 3)) for suite in suites)
    return [
        figure(f"Collecting {sizes[0]:,} items", few, "s"),
        at_most(f"Collecting {sizes[1]:,} items", many, "s", 10),
        at_most("Ten times the items take", many / few, "times", 12),
    ]
