"""Two ways to leave a run's record from a script of outcomes: through pytest, or quickly without it."""

import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from datetime import date
from typing import NamedTuple

import pytest

from hil.checks import Verdict
from hil.plugin.account import Accountant
from hil.plugin.board_needs import BOARD_NEED
from hil.plugin.harness import Harness
from hil.protocol.board import BoardInfo
from hil.release import stored
from hil.release.checkout import Checkout
from hil.release.entry import Account, Header
from hil.release.folders import HEADER, next_run
from hil.release.recorder import Recorder, close_record
from hil.release.staleness import under_root
from hil.runner.case import CaseRun
from hil.runner.finish import with_known_failures
from hil.runner.result import Entry, Result
from hil.runner.used import Used, file_hash, listing, names_hash, of_board, of_variables, used
from hil.suite import Subject
from tests.gate.model import BOARDS, FALSE_STARTS, PYTHON_TEST

PLAIN_TEST = "test_plain.py::test_plain"
OWN_TEST = """
import pathlib, pytest
@pytest.mark.host
def test_own(board):
    assert list(pathlib.Path().glob("*.card"))
    pathlib.Path("own.log").write_text(pathlib.Path("limits.txt").read_text())
    assert pathlib.Path("own.log").read_text()
"""
_OWN = Subject(PYTHON_TEST.suite, PYTHON_TEST.case, "host", "host", PYTHON_TEST.check)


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
    if subject.is_python:
        depends_on = Used(of_variables(board).digest, of_board(board, []).digest, ())
    else:
        depends_on = used(target, target.settings(board), board, subject.check, ["npu"])
    return Result(
        subject, Verdict(outcome, "scripted"), board=BoardInfo(board.name, "host", identified=True), used=depends_on
    )


def without_pytest(root, script):
    run_id, order = next_run(root / "reports", script.clock)
    folder, empty = root / "reports" / run_id, Header(run_id, started=script.clock, order=order)
    failures = {PLAIN_TEST: "scripted"} if script.plain_test_fails else {}
    if script.ending in FALSE_STARTS:
        status = {"usage error": 4, "no board test": 1}.get(script.ending)
        return stored.save(folder / HEADER, replace(empty, account=Account(status, failures=failures)))
    checkout = Checkout(root)
    plan = (*checkout.suite(root / script.suite).subjects(root), _OWN)
    by_board = dict.fromkeys(BOARDS, plan) if script.each_board else {}
    header = replace(empty, root=str(root), suite_paths=(".",), plan=plan, plan_by_board=by_board, inventory="boards")
    recorder = Recorder(folder, replace(header, account=Account()))
    for item, (question, board, outcome) in script.items.items():
        target = checkout.targets(script.suite).get((question.case, "host"))
        subject = target.subject(script.suite, question.check) if target else _OWN
        result = under_root(_result(target, subject, checkout.board("boards", board), outcome), root)
        result = with_known_failures(result, target.known_failures if target else (), date.today())
        entry = Entry(item, result, pinned_to=board if script.each_board else "")
        recorder.append([entry])
        if entry.state in ("fail", "lab-fault"):
            failures[item] = "scripted"
    recorder.close()
    if script.ending != "killed":
        status = 2 if script.ending == "interrupted" else int(bool(failures))
        read, listed = {"limits.txt": file_hash(root / "limits.txt")}, {"*.card": names_hash(listing("*.card", root))}
        close_record(folder, Account(status, dict.fromkeys(script.items, 1), failures, read, listed), script.clock)
    return None


class _Director:
    def __init__(self, script):
        self._script = script
        self.item = None

    def pytest_collection_modifyitems(self, items):
        if self._script.ending == "killed in collection":
            raise KeyboardInterrupt
        if self._script.ending == "no board test":
            return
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
        if self._script.ending in ("interrupted", "killed"):
            raise KeyboardInterrupt
        return done


def through_pytest(root, script):
    """All of the plugin is real. Only the boards' answers, the clock and the kill are scripted."""
    director = _Director(script)

    def result(case, subject, boards):
        _, name, outcome = script.items[director.item]
        return _result(case.target, subject, next(board for board in boards if board.name == name), outcome)

    def leased_board(harness, item):
        (board,) = (board for board in item.stash[BOARD_NEED].boards if board.name == script.items[item.nodeid][1])
        yield harness.conclude(item, lambda: _result(None, _OWN, board, "pass"))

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
    options += ["test_plain.py"] * (script.ending == "no board test")
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        patch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
        patch.setattr(CaseRun, "result", result)
        patch.setattr("hil.plugin.account.next_run", lambda reports, _now: next_run(reports, script.clock))
        patch.setattr(Harness, "leased_board", leased_board)
        patch.delenv("PYTEST_XDIST_WORKER", raising=False)
        if script.ending.startswith("killed"):
            patch.setattr(Accountant, "_close", lambda accountant: accountant.reads.stop())
        pytest.main(options, [director])
    for module in ("test_own", "test_plain"):  # or the next project would be given this one's
        sys.modules.pop(module, None)
