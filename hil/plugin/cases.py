"""Runs the items of suites, and starts the next case's job early when no test or hook could notice."""

import re
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise

import pytest
from allure_commons import plugin_manager as allure
from cachetools import LRUCache

from hil.cache import only_while_cached
from hil.checks import Verdict
from hil.lab.inventory.board import Board
from hil.lab.lookahead import LookaheadLab
from hil.plugin.board_needs import BOARD_NEED
from hil.plugin.items import CheckItem
from hil.runner.attempts import attempt
from hil.runner.every_signature import AllSignaturesRun
from hil.runner.result import Result
from hil.runner.siblings import Siblings

_MAY_NOT_RUN = ("skip", "skipif", "xfail")
_LOCKSTEP_OPTIONS = ("hil_lockstep", "maxfail", "usepdb", "trace", "stepwise")
# Matches the name of every hook that pytest can call during a suite's item, or between two items.
_HOOKS_AMONG_TESTS = re.compile(
    "pytest_(runtest|exception_interact|warning_recorded|timeout_|report_(teststatus|to_serializable)|keyboard_int)"
)
# The hooks of these plugins use no board, change no file of a case, and skip only tests with a _MAY_NOT_RUN marker.
_PASSIVE_PLUGINS = {"_pytest", "hil", "allure_commons", "allure_pytest", "pytest_timeout", "_hypothesis_pytestplugin"}
_PASSIVE_PLUGINS |= {"xdist", "__channelexec__"}  # xdist's code in a worker runs as __channelexec__


class CaseRunner:
    def __init__(
        self, session: pytest.Session, lab: LookaheadLab, assigned_first: Callable[[Sequence[Board]], list[Board]]
    ):
        self._lab, self._assigned_first = lab, assigned_first
        # Only the current case and the next are kept, because evidence can be large.
        self._runs: LRUCache[str, AllSignaturesRun] = LRUCache(2)
        self._judged: set[CheckItem] = set()
        self._sent_ahead_for: CheckItem | None = None
        # Maps each item to the one after it. An xdist worker does not know that order, only its next item.
        self._following = {} if hasattr(session.config, "workerinput") else dict(pairwise(session.items))

    def check(self, item: CheckItem) -> Callable[[], Result]:
        """Return a function that runs the item's check and gives its result."""
        if item in self._judged:  # a plugin is rerunning the item, so discard the old evidence
            self._runs.clear()
            self._judged.clear()
        self._judged.add(item)
        return partial(self._run_of(item).result, item.subject, self._boards_of(item))

    def retime(self, item: CheckItem, result: Result) -> Verdict | None:
        return self._run_of(item).retime(result)

    @pytest.hookimpl(wrapper=True, tryfirst=True)  # tryfirst keeps this work outside the item's timeout
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None, object, object]:
        if isinstance(item, CheckItem) and self._sent_ahead_for in (None, item):
            checks_left, next_item = self._rest_of_case(item, nextitem)
            with suppress(Exception):  # the item that the error belongs to will hit it again, and report it
                if next_item and self._sent_ahead_for is item:
                    self._prepare_meanwhile(item, checks_left, next_item)
                elif next_item:
                    self._send_ahead(item, checks_left, next_item)
        try:
            return (yield)
        finally:
            if self._sent_ahead_for is item:
                self._sent_ahead_for = None
                self._lab.withdraw()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self) -> Generator[None, None, None]:
        # If the run was stopped, a job sent ahead still holds a board that a project's own hook may want.
        self._lab.withdraw()
        return (yield)

    def _run_of(self, item: CheckItem) -> AllSignaturesRun:
        group = item.stash[BOARD_NEED].group
        # Sibling boards share a case's work only under xdist. A plain run uses one board at a time.
        siblings = Siblings(self._lab.inventory, f"a share of {group}") if hasattr(item.config, "workerinput") else None
        return self._runs.setdefault(
            group, AllSignaturesRun(item.target, partial(attempt, self._lab), siblings=siblings)
        )

    def _rest_of_case(self, item: CheckItem, next_item: pytest.Item | None) -> tuple[list[str], CheckItem | None]:
        """Return this case's checks from `item` on, and the next case's first item if that is sure to run."""
        group, checks_left = item.stash[BOARD_NEED].group, [item.subject.check]
        while isinstance(next_item, CheckItem) and next_item.stash[BOARD_NEED].group == group:
            checks_left.append(next_item.subject.check)
            next_item = self._following.get(next_item)
        if isinstance(next_item, CheckItem) and not any(map(next_item.get_closest_marker, _MAY_NOT_RUN)):
            return checks_left, next_item
        return checks_left, None

    def _send_ahead(self, item: CheckItem, checks_left: list[str], next_item: CheckItem) -> None:
        """Start the next case's job now, if the rest of the current case needs no board."""
        if _may_send_ahead(item.config) and self._run_of(item).ready_to_judge(checks_left):
            self._sent_ahead_for, boards = next_item, self._boards_of(next_item)
            if job := self._run_of(next_item).untimed_job(next_item.subject.check, boards):
                self._lab.send_ahead(boards[0], next_item.subject.name, job)

    def _prepare_meanwhile(self, item: CheckItem, checks_left: list[str], next_item: CheckItem) -> None:
        """While the item's job is still running on its board, load what `_send_ahead` will need.

        Only cached results are loaded, because running a reference or a compiler can take minutes.
        """
        with only_while_cached():
            self._run_of(item).prepare(checks_left, self._boards_of(item)[0])
            self._run_of(next_item).untimed_job(next_item.subject.check, self._boards_of(next_item))

    def _boards_of(self, item: CheckItem) -> list[Board]:
        return self._assigned_first(item.stash[BOARD_NEED].boards)


def _may_send_ahead(config: pytest.Config) -> bool:
    """Whether a job can start before its test does, without anything noticing.

    It cannot if the run may stop at a failure, or if an unknown plugin has a hook that could skip the test or use its
    board.
    """
    callers = (caller for name, caller in vars(config.pluginmanager.hook).items() if _HOOKS_AMONG_TESTS.match(name))
    hooks = (hook for caller in (*callers, *vars(allure.hook).values()) for hook in caller.get_hookimpls())
    modules = (getattr(hook.function, "__module__", None) for hook in hooks)
    owners = {str(module).partition(".")[0] for module in modules}
    return owners <= _PASSIVE_PLUGINS and not any(config.getoption(name, None) for name in _LOCKSTEP_OPTIONS)
