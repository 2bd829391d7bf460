"""Sixteen SSH boards whose delegate sleeps, with ten 2 s cases each, beside one board with its ten."""

import json
from itertools import pairwise
from statistics import mean

from benchmarks import timeline
from benchmarks.rows import Row, at_least, figure
from benchmarks.workspace import Workspace, case, workspace
from fixtures.models import model_path


def measure(small: bool = False) -> list[Row]:
    boards, cases = (3, 2) if small else (16, 10)
    with workspace() as space:
        (one, one_pace), (many, many_pace) = (_timed(space, count, cases) for count in (1, boards))
    return [
        figure(f"One board, {cases} cases", one, "s"),
        figure(f"{boards} boards, {boards * cases} cases, connecting included", many, "s"),
        at_least(f"Throughput of {boards} boards, as a share of linear", 100 * one / many, "%", 90),
        figure("The same after each board's first case", 100 * one_pace / many_pace, "%"),
    ]


def _timed(space: Workspace, boards: int, cases: int) -> tuple[float, float]:
    """The seconds from the first job to the last, and the mean for one case on a board that is connected."""
    space.inventory({f"board{index}": space.board(f"board{index}") for index in range(boards)})
    model, inputs = model_path("classifier_int8"), {"random": 4}
    # Boards in a lab have run before, and so have the harness in their caches.
    space.hil(space.suite("warm", [case(model, "vx", inputs=inputs)]), "--hil-each-board")
    sleeping = case(model, "vx", inputs=inputs, env={"STANDIN_FAULT": "sleep=500"})
    space.hil(space.suite("timed", [sleeping] * (boards * cases)), "-n", "auto", "-p", timeline.__name__)
    seen = json.loads((space.folder / timeline.FILE).read_text())
    return seen["busy_s"], mean(after - before for times in seen["finished"] for before, after in pairwise(times))
