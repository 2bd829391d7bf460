"""Implements the `board` fixture: chooses the boards that a Python test may run on, and leases one."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
from _pytest.compat import NOTSET

from hil.checks.registry import PYTHON_TEST
from hil.errors import LabFault, UsageError
from hil.lab.inventory.board import Board
from hil.lab.session import Session
from hil.plugin.board_needs import BOARD_NEED, BoardNeed
from hil.plugin.detection import NEED_FIXTURE
from hil.plugin.leased_board import LeasedBoard
from hil.plugin.outcomes import FigureRegressed
from hil.plugin.python_outcome import LAB_FAULT, OUTCOME
from hil.plugin.python_results import Conclude, PythonTestResults
from hil.plugin.report_header import CollectedPlan
from hil.plugin.selection import Selection
from hil.runner.case import unreached_boards
from hil.runner.finish import Baseline
from hil.runner.judge import lab_fault
from hil.runner.message import explain_result
from hil.runner.result import Result
from hil.suite import Subject

LeaseFunction = Callable[[Sequence[Board]], AbstractContextManager[Session]]
_RESULTS = pytest.StashKey[PythonTestResults]()


def parametrize(metafunc: pytest.Metafunc, selection: Selection) -> None:
    """Repeat a test for each of its SoC markers, and under --hil-each-board for each board."""
    socs = _marked_socs(metafunc.definition, selection)
    needs = {soc: BoardNeed(soc, selection.serving(soc)) for soc in socs}
    if metafunc.config.option.hil_each_board:
        pinned = {f"{soc}@{board.name}": BoardNeed(soc, (board,)) for soc in socs for board in needs[soc].boards}
        needs = pinned | {soc: need for soc, need in needs.items() if not need.boards}
    if len(needs) > 1:
        metafunc.parametrize(NEED_FIXTURE, list(needs.values()), ids=list(needs), indirect=True)


def assign_needs(items: Sequence[pytest.Item], selection: Selection, collection: CollectedPlan) -> None:
    """Note on each Python board test which boards can run it, and add the test to the run's plan."""
    for item in (item for item in items if NEED_FIXTURE in getattr(item, "fixturenames", ())):
        params = getattr(getattr(item, "callspec", None), "params", {})
        if any(value is NOTSET for value in params.values()):
            collection.without_values.append(item.nodeid.partition("[")[0])
            continue
        if need := _need(item, selection):
            item.stash[BOARD_NEED] = need
            # pytest cannot repeat a unittest.TestCase for each SoC. All of its SoCs go into the plan anyway, so that
            # the gate reports the others as missing.
            socs = [need.soc] if NEED_FIXTURE in params else _marked_socs(item, selection)
            # Each repeat of a test keeps only its own SoC's markers, so `-m "not imx95"` still selects the others.
            item.own_markers[:] = [mark for mark in item.own_markers if mark.name not in selection.inventory.socs]
            for soc in selection.inventory.lineage(need.soc):
                item.add_marker(soc)
            if skip := item.get_closest_marker("skip"):
                collection.skipped[_subject(item)] = str(skip.kwargs.get("reason", next(iter(skip.args), "skipped")))
                continue
            for soc in socs:
                collection.ask(replace(_subject(item), target=soc, soc=soc), selection.serving(soc))
        elif not item.get_closest_marker("skip"):
            collection.unmarked.append(_subject(item))


def for_other_socs(items: Sequence[pytest.Item], selection: Selection) -> list[pytest.Item]:
    """Return the items that `-m` selected although they run on another SoC.

    Every repeat of a test inherits all the markers of its class or module, so `-m imx95` also matches the repeat for an
    imx8mp.
    """
    lineage = selection.inventory.lineage
    return [
        item
        for item in items
        if BOARD_NEED in item.stash
        and selection.asked & {mark.name for mark in item.iter_markers()}
        and not selection.asked & set(lineage(item.stash[BOARD_NEED].soc))
    ]


def judge_figures(item: pytest.Item) -> None:
    """Fail a test if a figure from `board.measure` has regressed.

    This runs after the test's body, so that a regression does not keep later figures from being recorded.
    """
    __tracebackhide__ = True
    result = item.stash[_RESULTS].record_figures(is_complete=True) if _RESULTS in item.stash else None
    if result and result.verdict.outcome == "fail":
        raise FigureRegressed(explain_result(result))


def lease(
    item: pytest.Item, selection: Selection, lease_one: LeaseFunction, conclude: Conclude, baseline: Baseline
) -> Iterator[LeasedBoard]:
    """Lease a board, yield it to the test, and record the test's results at teardown."""
    if BOARD_NEED not in item.stash:
        socs = ", ".join(selection.inventory.socs)
        raise UsageError(f"{item.name} takes `board`, so it needs a marker such as @pytest.mark.imx95. SoCs: {socs}.")
    subject, started = _subject(item), time.time()
    with ExitStack() as stack:
        try:
            session = stack.enter_context(lease_one(item.stash[BOARD_NEED].boards))
        except LabFault as fault:
            verdict, boards = lab_fault((str(fault),)), unreached_boards(item.stash[BOARD_NEED].boards)
            conclude(partial(Result, subject, verdict, started, time.time() - started, meant_for=boards))
            raise
        results = PythonTestResults(session, subject, conclude, baseline)
        item.stash[_RESULTS] = results
        stack.callback(item.stash.__delitem__, _RESULTS)  # frees the evidence, which can be large
        yield LeasedBoard(session, results, item)
        # The test's body did not run to an outcome: pytest was given --setup-only, or was interrupted.
        if not (own := item.stash.get(OUTCOME, None)):
            return
        if own.outcome == "lab-fault" or not results.checks_made or (own.outcome == "pass" and results.used_files):
            conclude(partial(results.own_result, own, started))
        results.record_runs()
        results.record_figures(is_complete=False)
        if error := item.stash[LAB_FAULT]:
            # pytest does not pass a test's exception to its fixtures, and the lab needs it to start recovery.
            stack.pop_all().__exit__(type(error), error, None)


def _need(item: pytest.Item, selection: Selection) -> BoardNeed | None:
    chosen: BoardNeed | None = getattr(getattr(item, "callspec", None), "params", {}).get(NEED_FIXTURE)
    socs = _marked_socs(item, selection)
    return chosen or (BoardNeed(socs[0], selection.serving(socs[0])) if socs else None)


def _marked_socs(node: pytest.Item, selection: Selection) -> list[str]:
    marks = {mark.name for mark in node.iter_markers()}
    return [soc for soc in selection.inventory.socs if soc in marks]


def _subject(item: pytest.Item) -> Subject:
    soc = item.stash[BOARD_NEED].soc if BOARD_NEED in item.stash else ""
    suite = Path(os.path.relpath(item.path, item.config.rootpath)).as_posix()
    case = item.nodeid.partition("::")[2]
    if NEED_FIXTURE in getattr(getattr(item, "callspec", None), "params", {}):
        # Strip the SoC and the board from the test's id, so that adding a marker or a board does not rename the case.
        boards = item.stash[BOARD_NEED].boards
        label = f"{soc}@{boards[0].name}" if boards and item.config.option.hil_each_board else soc
        case = case.replace(f"[{label}]", "").replace(f"[{label}-", "[").replace(f"-{label}]", "]")
    return Subject(suite, case, soc, soc, PYTHON_TEST)
