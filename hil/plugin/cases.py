"""The case that is running, and the next one, whose job goes to its board while this one is judged and reported."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path

import pytest

from hil.lab.inventory.board import Board
from hil.lab.lab import Lab
from hil.plugin.board_needs import BOARD_NEED
from hil.plugin.items import CheckItem
from hil.runner.attempts import attempt
from hil.runner.case import CaseRun
from hil.runner.result import Result

_MAY_NOT_RUN = ("skip", "skipif", "xfail")
_PHASES = ("protocol", "logstart", "setup", "call", "teardown", "makereport", "logreport", "logfinish")
_AROUND_A_TEST = (*(f"runtest_{phase}" for phase in _PHASES), "exception_interact")
_LOCKSTEP_OPTIONS = ("hil_lockstep", "maxfail", "usepdb", "trace", "stepwise")


class Cases:
    """Keeps no more than those two, since evidence can be large. The items of a case follow one another."""

    def __init__(self, session: pytest.Session, lab: Lab, in_order: Callable[[Sequence[Board]], list[Board]]) -> None:
        self._lab, self._in_order = lab, in_order
        self._may_look_ahead = _runs_straight_through(session.config)
        self._current: tuple[str, CaseRun] | None = None
        self._judged: set[CheckItem] = set()  # by the current one
        self._next: tuple[CheckItem, CaseRun] | None = None
        # An xdist worker is told only one item ahead.
        self._following = {} if hasattr(session.config, "workerinput") else dict(pairwise(session.items))

    def check(self, item: CheckItem) -> Callable[[], Result]:
        need = item.stash[BOARD_NEED]
        if item in self._judged:  # a plugin runs it again, for which the same evidence would be no use
            self._current, self._judged = (need.group, self._new(item)), set()
        elif self._current is None or self._current[0] != need.group:
            run = self._next[1] if self._next and self._next[0] is item else self._new(item)
            self._current, self._judged = (need.group, run), set()
        self._judged.add(item)
        return partial(self._current[1].result, item.subject, self._in_order(need.boards))

    @pytest.hookimpl(wrapper=True, tryfirst=True)  # outside the item's own timeout
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None, object, object]:
        if self._next is None and self._may_look_ahead:
            with suppress(Exception):  # the item that it belongs to will meet it again, and report it
                self._look_ahead(item, nextitem)
        try:
            return (yield)
        finally:
            if self._next and self._next[0] is item:
                self._next = None
                self._lab.withdraw()

    def _new(self, item: CheckItem) -> CaseRun:
        return CaseRun(item.target, partial(attempt, self._lab))

    def _look_ahead(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        if self._current is None:
            return
        group, current = self._current
        unjudged: list[str] = []
        for coming in self._from(item, nextitem):
            if not isinstance(coming, CheckItem):
                return
            if coming.stash[BOARD_NEED].group != group:
                if unjudged and not any(map(coming.get_closest_marker, _MAY_NOT_RUN)):
                    current.settle(unjudged)
                    self._send(coming)
                return
            if not current.has_evidence_for(coming.subject.check):
                return
            unjudged.append(coming.subject.check)

    def _send(self, item: CheckItem) -> None:
        self._next = item, self._new(item)
        boards = self._in_order(item.stash[BOARD_NEED].boards)
        if job := self._next[1].untimed_job(item.subject.check, boards):
            self._lab.send_ahead(boards[0], item.subject.name, job)

    def _from(self, item: pytest.Item, nextitem: pytest.Item | None) -> Iterator[pytest.Item]:
        yield item
        while nextitem:
            yield nextitem
            nextitem = self._following.get(nextitem)


def _runs_straight_through(config: pytest.Config) -> bool:
    """Not if it may stop at a failure, or has hooks of its own that may skip a test or want its board."""
    if any(config.getoption(name, None) for name in _LOCKSTEP_OPTIONS):
        return False
    hooks = (hook for name in _AROUND_A_TEST for hook in getattr(config.hook, f"pytest_{name}").get_hookimpls())
    codes = (getattr(hook.function, "__code__", None) for hook in hooks)
    return not any(code and _is_the_projects(Path(code.co_filename), config.rootpath) for code in codes)


def _is_the_projects(file: Path, root: Path) -> bool:
    is_installed = {"site-packages", "dist-packages"} & set(file.parts) or file.parent == Path(__file__).parent
    return file.name == "conftest.py" or (file.is_relative_to(root) and not is_installed)
