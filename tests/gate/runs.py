"""Two ways to leave a run's record from a script of outcomes: through pytest, or quickly without it."""

import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from datetime import date
from typing import NamedTuple

import pytest

from hil.checks import Verdict
from hil.config.hashes import file_hash, listing_hash
from hil.config.reading import Notes, note, reading_a_labelled_set
from hil.inputs.config import EVERY_INPUT
from hil.inputs.files import find_files
from hil.inputs.labelled import read_set
from hil.lab.inventory import load_inventory
from hil.plugin.board_needs import BOARD_NEED
from hil.plugin.harness import Harness
from hil.plugin.run_tracker import RunTracker
from hil.protocol.board import BoardInfo
from hil.release import stored
from hil.release.checkout import Checkout
from hil.release.entry import Header, PytestOutcome
from hil.release.file_names import under_root
from hil.release.folders import HEADER, RECORD_VERSION, next_run
from hil.release.recorder import Recorder, close_record
from hil.runner.case import CaseRun
from hil.runner.finish import with_known_failures
from hil.runner.manifest import BoardHashes, Manifest, hash_case_settings, hash_software, hash_variables
from hil.runner.result import Entry, Result
from hil.suite import Subject
from tests.gate.model import BOARDS, FALSE_STARTS, PYTHON_TEST

PLAIN_TEST = "test_plain.py::test_plain"
OWN_TEST = """
import pathlib, pytest
LIMITS, CARDS = pathlib.Path("limits.txt").read_text(), list(pathlib.Path().glob("*.card"))
@pytest.mark.host
def test_own(board):
    pathlib.Path("own.log").write_text(LIMITS)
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


def _result(target, subject, board, boards, outcome):
    if outcome == "lab-fault":
        return Result(subject, Verdict(outcome, "scripted"))
    if subject.is_python:
        manifest = Manifest({board.name: BoardHashes(hash_variables(board), hash_software(board, ()))})
    else:
        manifest = _read_as_a_check_would(target, subject.check, boards if subject.check == "accuracy" else [board])
    info = BoardInfo(board.name, "host", identified=True)
    return Result(subject, Verdict(outcome, "scripted"), board=info, manifest=manifest)


def _read_as_a_check_would(target, check, boards):
    """The models and samples are made up, so they are hashed and not opened."""
    notes, on_boards = Notes(), {}
    with notes.taking():
        for board in boards:
            settings = target.settings(board)
            on_boards[board.name] = BoardHashes(
                hash_case_settings(target, settings, check), hash_software(board, ["npu"]), ("npu",)
            )
            board.library_for("tflite")
            board.delegate("npu")
        note(settings.model)
        find_files(*settings.inputs.files[EVERY_INPUT])
        with reading_a_labelled_set():
            for example in read_set(settings.expect.accuracy.data).examples if check == "accuracy" else ():
                note(example.file)
    return Manifest(on_boards, files=notes.files, labelled_set=notes.labelled_set)


def without_pytest(root, script):
    run_id, order = next_run(root / "reports", script.clock)
    folder, empty = root / "reports" / run_id, Header(run_id, started=script.clock, order=order)
    failures = {PLAIN_TEST: "scripted"} if script.plain_test_fails else {}
    read = {"content": {"test_plain.py": file_hash(root / "test_plain.py")}}
    if script.ending in FALSE_STARTS:
        status = {"usage error": 4, "no board test": 1}.get(script.ending)
        return stored.save(
            folder / HEADER,
            replace(empty, account=PytestOutcome(status, {}, failures, (), read if failures else {})),
            RECORD_VERSION,
        )
    checkout = Checkout(root)
    boards = {name: checkout.board("boards", name) for name in BOARDS}
    plan = (*checkout.suite(root / script.suite).subjects(root), _OWN)
    by_board = dict.fromkeys(BOARDS, plan) if script.each_board else {}
    header = replace(empty, root=str(root), suite_paths=(".",), plan=plan, plan_by_board=by_board, inventory="boards")
    recorder = Recorder(folder, replace(header, account=PytestOutcome()))
    for item, (question, board, outcome) in script.items.items():
        target = checkout.targets(script.suite).get((question.case, "host"))
        subject = target.subject(script.suite, question.check) if target else _OWN
        result = _result(target, subject, boards[board], boards.values(), outcome)
        result = replace(result, manifest=under_root(result.manifest, root))
        result = with_known_failures(result, target.known_failures if target else (), date.today())
        entry = Entry(item, result, pinned_to=board if script.each_board else "")
        recorder.append([entry])
        if entry.state in ("fail", "lab-fault"):
            failures[item] = "scripted"
    recorder.close()
    if script.ending != "killed":
        status = 2 if script.ending == "interrupted" else int(bool(failures))
        read["content"]["limits.txt"] = file_hash(root / "limits.txt")
        passed = () if script.plain_test_fails else (PLAIN_TEST,)
        read["listing"] = {"*.card": listing_hash("*.card", root)}
        close_record(
            folder, PytestOutcome(status, dict.fromkeys(script.items, 1), failures, passed, read), script.clock
        )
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

    def result(case, subject, _boards):
        _, name, outcome = script.items[director.item]
        boards = load_inventory(root / "boards").boards
        return _result(case.target, subject, boards[name], boards.values(), outcome)

    def leased_board(harness, item):
        (board,) = (board for board in item.stash[BOARD_NEED].boards if board.name == script.items[item.nodeid][1])
        yield harness.conclude(item, lambda: _result(None, _OWN, board, (), "pass"))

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
        patch.setattr("hil.plugin.run_tracker.next_run", lambda reports, _now: next_run(reports, script.clock))
        patch.setattr(Harness, "leased_board", leased_board)
        patch.delenv("PYTEST_XDIST_WORKER", raising=False)
        if script.ending.startswith("killed"):
            patch.setattr(RunTracker, "_close", lambda tracker: tracker.reads.stop())
        pytest.main(options, [director])
    for module in ("test_own", "test_plain"):  # or the next project would be given this one's
        sys.modules.pop(module, None)
