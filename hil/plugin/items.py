"""Collects a suite file as pytest items: one for each case, target and check."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import pytest

from hil.checks.registry import CHECKS
from hil.config.document import line_of
from hil.errors import HilError, UsageError
from hil.lab.inventory.board import Board
from hil.plugin.board_needs import BOARD_NEED, BoardNeed
from hil.plugin.outcomes import CheckFailed, raise_unless_passed
from hil.plugin.selection import Selection
from hil.runner.message import explain_result
from hil.runner.result import Result
from hil.suite import Subject, Target, load_suite
from hil.text import did_you_mean, printable


class ItemRunner(Protocol):
    selection: Selection

    def plan(self, subject: Subject, boards: Sequence[Board]) -> None: ...

    def run(self, item: "CheckItem") -> Result: ...


class SuiteFile(pytest.File):
    def __init__(self, *, runner: ItemRunner, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.runner = runner
        self.selection = runner.selection
        self.suite_name = ""

    def collect(self) -> Iterator[pytest.Item]:
        try:
            suite = load_suite(self.path)
            for target in suite.targets:
                self._check_soc(target)
        except UsageError as error:
            raise self.CollectError(printable(str(error))) from None
        self.suite_name = suite.name(self.config.rootpath)
        for target in suite.targets:
            boards = self.selection.serving(target.soc, target.tags)
            if self.config.option.hil_each_board and boards:
                for board in boards:
                    yield from self._items(target, (board,), f"@{board.name}")
            else:
                yield from self._items(target, boards, "")

    def _check_soc(self, target: Target) -> None:
        socs = self.selection.inventory.socs
        if target.soc not in socs:
            message = f"no profile is named '{target.soc}'. {did_you_mean(target.soc, socs)}"
            hint = " A target with a name of its own needs 'soc'." if target.soc == target.name else ""
            raise target.document.error(target.target_layers[-1].at, message + hint)

    def _items(self, target: Target, boards: tuple[Board, ...], suffix: str) -> Iterator[pytest.Item]:
        need = BoardNeed(target.soc, boards, target.tags, f"{self.nodeid}::{target.case}-{target.name}{suffix}")
        for check in target.checks:
            name = f"{target.case}-{target.name}-{check}{suffix}"
            item = CheckItem.from_parent(self, name=name, suite=self, target=target, check=check)
            for marker in (*self.selection.inventory.lineage(target.soc), check):
                item.add_marker(marker)
            if reason := target.skip_reason(check):
                item.add_marker(pytest.mark.skip(reason=printable(reason)))
            item.stash[BOARD_NEED] = need if reason else _narrowed_to_able_boards(target, check, need)
            if not reason:
                self.runner.plan(item.subject, item.stash[BOARD_NEED].boards)
            yield item


def _narrowed_to_able_boards(target: Target, check: str, need: BoardNeed) -> BoardNeed:
    """Narrow `need` to the boards that can run the check, and then to those that the check prefers."""
    able = tuple(board for board in need.boards if board.has_agent or not target.android_refusal(check))
    if need.boards and not able:
        return replace(need, boards=(), refusal=f"board {need.boards[0].name}: {target.android_refusal(check)}")
    # If the check prefers none of the boards, it runs on any of them and reports what that board lacks.
    return replace(need, boards=tuple(filter(CHECKS[check].prefers, able)) or able)


class CheckItem(pytest.Item):
    def __init__(self, *, suite: SuiteFile, target: Target, check: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._runner = suite.runner
        self.target = target
        self.subject = target.subject(suite.suite_name, check)
        # The failure's message without the check's name, so that `shorten_repeats` can spot repeats.
        self.explanation = ""

    def runtest(self) -> None:
        result = self._runner.run(self)
        if result.verdict.outcome != "pass":
            self.explanation = explain_result(replace(result, subject=replace(result.subject, check="")))
        raise_unless_passed(result, self.config.option.hil_strict)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, CheckFailed | HilError | pytest.fail.Exception):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, (line_of(self.target.document.data, self.target.case_layers[-1].at) or 1) - 1, self.name
