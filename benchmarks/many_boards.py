"""Sixteen SSH boards whose delegate sleeps, with ten 2 s cases each, beside one board with its ten."""

from typing import NamedTuple

from benchmarks.rows import Row, at_least, figure
from benchmarks.workspace import Workspace, case, workspace
from fixtures.models import model_path
from hil.release.runs import load_runs


class _Seconds(NamedTuple):
    """Each ends with the last verdict."""

    from_first_job: float
    from_first_item: float  # which has yet to connect and start its agent


def measure(small: bool = False) -> list[Row]:
    boards, cases = (3, 2) if small else (16, 10)
    with workspace() as space:
        one, many = (_timed(space, count, cases) for count in (1, boards))
    share, with_connecting = (100 * alone / together for alone, together in zip(one, many, strict=True))
    return [
        figure(f"One board, {cases} cases, from the first job", one.from_first_job, "s"),
        figure(f"{boards} boards, {boards * cases} cases", many.from_first_job, "s"),
        at_least(f"Throughput of {boards} boards, as a share of linear", share, "%", 90),
        figure("The same from the first item, with all of the connecting", with_connecting, "%"),
    ]


def _timed(space: Workspace, boards: int, cases: int) -> _Seconds:
    space.inventory({f"board{index}": space.board(f"board{index}") for index in range(boards)})
    model, inputs = model_path("classifier_int8"), {"random": 4}
    # Boards in a lab have run before, and so have the harness in their caches.
    space.hil(space.suite("warm", [case(model, "vx", inputs=inputs)]), "--hil-each-board")
    sleeping = case(model, "vx", inputs=inputs, env={"STANDIN_FAULT": "sleep=500"})
    space.hil(space.suite("timed", [sleeping] * (boards * cases)), "-n", "auto")
    *_, run = load_runs([], space.folder / "reports")
    results = [entry.result for entry in run.entries]
    first_job = min(
        result.started + result.duration_s - sum(result.evidence.phase_ms.values()) / 1000
        for result in results
        if result.evidence
    )
    end = max(result.started + result.duration_s for result in results)
    return _Seconds(end - first_job, end - min(result.started for result in results))
