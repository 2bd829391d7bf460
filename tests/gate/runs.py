"""Two ways to leave a run's record from a script of outcomes: through pytest, or quickly without it."""

import io
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from datetime import date
from typing import NamedTuple

import pytest

from hil.checks import Verdict
from hil.plugin.account import Accountant
from hil.protocol.board import BoardInfo
from hil.release.checkout import Checkout
from hil.release.entry import Account, Header
from hil.release.folders import next_run
from hil.release.recorder import Recorder, close_record
from hil.release.staleness import under_root
from hil.runner.case import CaseRun
from hil.runner.finish import with_known_failures
from hil.runner.result import Entry, Result
from hil.runner.used import used
from tests.gate.model import BOARDS

PLAIN_TEST = "test_plain.py::test_plain"


class Script(NamedTuple):
    suite: str
    items: dict  # by node id, in order: the question, the board that answers, and the outcome
    each_board: bool
    plain_test_fails: bool
    ending: str
    clock: float


def _result(target, subject, board, outcome):
    if outcome == "lab-fault":
        return Result(subject, Verdict(outcome, "scripted"))
    depends_on = used(target, target.settings(board), board, subject.check, ["npu"])
    return Result(
        subject, Verdict(outcome, "scripted"), board=BoardInfo(board.name, "host", identified=True), used=depends_on
    )


def without_pytest(root, script):
    run_id, order = next_run(root / "reports", script.clock)
    folder, empty = root / "reports" / run_id, Header(run_id, started=script.clock, order=order)
    if script.ending == "usage error":
        return close_record(folder, empty, Account(4), None)
    checkout = Checkout(root)
    plan = tuple(checkout.suite(root / script.suite).subjects(root))
    by_board = dict.fromkeys(BOARDS, plan) if script.each_board else {}
    header = replace(empty, root=str(root), suite_paths=(".",), plan=plan, plan_by_board=by_board, inventory="boards")
    recorder = Recorder(folder, replace(header, account=Account()))
    failures = {PLAIN_TEST: "scripted"} if script.plain_test_fails else {}
    for item, (question, board, outcome) in script.items.items():
        target = checkout.targets(script.suite)[question.case, "host"]
        result = _result(target, target.subject(script.suite, question.check), checkout.board("boards", board), outcome)
        result = with_known_failures(under_root(result, root), target.known_failures, date.today())
        entry = Entry(item, result, pinned_to=board if script.each_board else "")
        recorder.append([entry])
        if entry.state in ("fail", "lab-fault"):
            failures[item] = "scripted"
    recorder.close()
    if script.ending != "killed":
        status = 2 if script.ending == "interrupted" else int(bool(failures))
        close_record(folder, empty, Account(status, dict.fromkeys(script.items, 1), failures), script.clock)
    return None


class _Director:
    def __init__(self, script):
        self._script = script
        self.item = None

    def pytest_collection_modifyitems(self, items):
        by_id = {item.nodeid: item for item in items}
        items[:] = [by_id[item] for item in (PLAIN_TEST, *self._script.items)]
        if not self._script.items:  # an interruption comes before the first test that uses a board
            items.append(next(item for item in by_id.values() if item.nodeid != PLAIN_TEST))

    def pytest_runtest_protocol(self, item):
        if item.nodeid not in (PLAIN_TEST, *self._script.items):
            raise KeyboardInterrupt

    def pytest_runtest_call(self, item):
        self.item = item.nodeid
        assert not (item.nodeid == PLAIN_TEST and self._script.plain_test_fails)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self):
        done = yield
        if self._script.ending != "finished":
            raise KeyboardInterrupt
        return done


def through_pytest(root, script):
    """All of the plugin is real. Only the boards' answers, the clock and the kill are scripted."""
    director = _Director(script)

    def result(case, subject, boards):
        _, name, outcome = script.items[director.item]
        return _result(case.target, subject, next(board for board in boards if board.name == name), outcome)

    options = [
        "-p",
        "hil.plugin",
        "-p",
        "no:cacheprovider",
        "--import-mode=importlib",
        "--hil-lockstep",
        "-s",
        "--tb=no",
    ]
    options += ["--hil-each-board"] * script.each_board + ["--hil-lable"] * (script.ending == "usage error")
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        patch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
        patch.setattr(CaseRun, "result", result)
        patch.setattr("hil.plugin.account.next_run", lambda reports, _now: next_run(reports, script.clock))
        if script.ending == "killed":
            patch.setattr(Accountant, "_write", lambda *_: None)
        pytest.main(options, [director])
