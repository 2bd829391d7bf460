"""Runs the items of suites, and sends the next case's job ahead when nobody could tell the difference."""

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
from hil.runner.every_signature import EverySignature
from hil.runner.result import Result
from hil.runner.siblings import Siblings

_MAY_NOT_RUN = ("skip", "skipif", "xfail")
_LOCKSTEP_OPTIONS = ("hil_lockstep", "maxfail", "usepdb", "trace", "stepwise")
# By prefix, every hook that can be called between two items of a suite or during one.
_HOOKS_AMONG_TESTS = re.compile(
    "pytest_(runtest|exception_interact|warning_recorded|timeout_|report_(teststatus|to_serializable)|keyboard_int)"
)
# Their hooks use no board, change no file of a case, and skip only tests with one of the markers above.
_PASSIVE_PLUGINS = {"_pytest", "hil", "allure_commons", "allure_pytest", "pytest_timeout", "_hypothesis_pytestplugin"}
_PASSIVE_PLUGINS |= {"xdist", "__channelexec__"}  # the second is the name of xdist's code in a worker


class CaseRunner:
    def __init__(self, session: pytest.Session, lab: LookaheadLab, in_order: Callable[[Sequence[Board]], list[Board]]):
        self._lab, self._in_order = lab, in_order
        self._runs: LRUCache[str, EverySignature] = LRUCache(2)  # this case and the next, since evidence can be large
        self._judged: set[CheckItem] = set()
        self._sent_for: CheckItem | None = None
        # An xdist worker is told only one item ahead.
        self._following = {} if hasattr(session.config, "workerinput") else dict(pairwise(session.items))

    def check(self, item: CheckItem) -> Callable[[], Result]:
        if item in self._judged:  # a plugin runs it again, for which the same evidence would be no use
            self._runs.clear()
            self._judged.clear()
        self._judged.add(item)
        return partial(self._run_of(item).result, item.subject, self._boards_of(item))

    def retime(self, item: CheckItem, result: Result) -> Verdict | None:
        return self._run_of(item).retime(result)

    @pytest.hookimpl(wrapper=True, tryfirst=True)  # outside the item's own timeout
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None, object, object]:
        if isinstance(item, CheckItem) and self._sent_for in (None, item):
            checks_left, coming = self._rest_of_case(item, nextitem)
            with suppress(Exception):  # the item that it belongs to will meet it again, and report it
                if coming and self._sent_for is item:
                    self._prepare_meanwhile(item, checks_left, coming)
                elif coming:
                    self._send_ahead(item, checks_left, coming)
        try:
            return (yield)
        finally:
            if self._sent_for is item:
                self._sent_for = None
                self._lab.withdraw()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self) -> Generator[None, None, None]:
        self._lab.withdraw()  # The run may have been stopped, and a project's own hook may want the board.
        return (yield)

    def _run_of(self, item: CheckItem) -> EverySignature:
        group = item.stash[BOARD_NEED].group
        # Whoever runs without xdist has asked for one board at a time.
        siblings = Siblings(self._lab.inventory, f"a share of {group}") if hasattr(item.config, "workerinput") else None
        return self._runs.setdefault(group, EverySignature(item.target, partial(attempt, self._lab), siblings=siblings))

    def _rest_of_case(self, item: CheckItem, coming: pytest.Item | None) -> tuple[list[str], CheckItem | None]:
        """This case's checks from the item on, and the next case's first item if that is sure to run."""
        group, checks_left = item.stash[BOARD_NEED].group, [item.subject.check]
        while isinstance(coming, CheckItem) and coming.stash[BOARD_NEED].group == group:
            checks_left.append(coming.subject.check)
            coming = self._following.get(coming)
        if isinstance(coming, CheckItem) and not any(map(coming.get_closest_marker, _MAY_NOT_RUN)):
            return checks_left, coming
        return checks_left, None

    def _send_ahead(self, item: CheckItem, checks_left: list[str], coming: CheckItem) -> None:
        if _is_unobserved(item.config) and self._run_of(item).ready_to_judge(checks_left):
            self._sent_for, boards = coming, self._boards_of(coming)
            if job := self._run_of(coming).untimed_job(coming.subject.check, boards):
                self._lab.send_ahead(boards[0], coming.subject.name, job)

    def _prepare_meanwhile(self, item: CheckItem, checks_left: list[str], coming: CheckItem) -> None:
        """The item's job is still on its board, so what `_send_ahead` will need is read now, but not computed."""
        with only_while_cached():
            self._run_of(item).prepare(checks_left, self._boards_of(item)[0])
            self._run_of(coming).untimed_job(coming.subject.check, self._boards_of(coming))

    def _boards_of(self, item: CheckItem) -> list[Board]:
        return self._in_order(item.stash[BOARD_NEED].boards)


def _is_unobserved(config: pytest.Config) -> bool:
    """False if the run may stop at a failure, or has a hook among its tests that may skip one or want its board."""
    callers = (caller for name, caller in vars(config.hook).items() if _HOOKS_AMONG_TESTS.match(name))
    hooks = (hook for caller in (*callers, *vars(allure.hook).values()) for hook in caller.get_hookimpls())
    modules = (getattr(hook.function, "__module__", None) for hook in hooks)
    owners = {str(module).partition(".")[0] for module in modules}
    return owners <= _PASSIVE_PLUGINS and not any(config.getoption(name, None) for name in _LOCKSTEP_OPTIONS)
