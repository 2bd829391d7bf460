"""Ways to a green gate that must not work, through real pytest runs. This machine is a real `host`."""

import shutil

import pytest

from fixtures.models import model_path
from tests.report.project import hil
from tests.support.project import on_host

HEAD = f"import pytest\nMODEL = {str(model_path('classifier_int8'))!r}\npytestmark = pytest.mark.host\n"
TWO_TESTS = HEAD + "def test_a(board): pass\ndef test_b(board): assert False\n"
SECRET = "s3cr3t-of-the-lab"


def blockers(project, *arguments):
    done = hil(project.folder, "gate", "--json", *arguments)
    return [(blocker["reason"], blocker["name"]) for blocker in done.json["blockers"]]


def test_what_changed_or_was_added_since_a_green_run_blocks(project):
    model = shutil.copy(model_path("classifier_int8"), project.folder / "net.tflite")
    suite = project.suite(net={**on_host(), "model": "net.tflite"})
    project.write("test_fine.py", HEAD + "def test_a(board): pass\n")
    project.write(
        "unit/test_plain.py", "import pytest\n@pytest.mark.parametrize('board', [1])\ndef test_a(board): pass"
    )
    assert project.pytest("--ignore=unit").status == 0
    assert blockers(project) == []

    project.write("more/test_forgotten.py", "from pytest import mark\n@mark.rb5\ndef test_a(board): pass")
    project.write("build/test_copy.py", TWO_TESTS)
    suite.write_text(suite.read_text().replace('"model"', '"expect": {"parity": {"max_steps": 0}}, "model"'))
    shutil.copy(model_path("classifier_float"), model)
    changed = [("stale", "test_models.yaml"), ("stale", "net.tflite")]
    assert blockers(project) == [*changed, ("incomplete", "more/test_forgotten.py")]


def test_naming_one_test_does_not_excuse_the_rest_of_its_file(project):
    project.write("test_two.py", TWO_TESTS)
    assert project.pytest("test_two.py::test_a").status == 0
    assert blockers(project) == [("incomplete", "test_two.py")]


def test_a_test_whose_body_never_ran_is_not_recorded(project):
    project.write("test_two.py", TWO_TESTS)
    assert project.pytest("--setup-only").status == 0
    assert not (project.folder / "reports").exists()


@pytest.mark.slow
def test_python_tests_that_end_early_block_and_leak_no_secret(project):
    project.boards(host={"soc": "host", "local": True, "vars": {"key": "${LAB_TOKEN}"}})
    tests = """
import logging, sys

@pytest.mark.xfail
def test_xfail(board):
    board.check(MODEL, delegates=["xnnpack"])
    assert False

def test_skip(board):
    board.check(MODEL, delegates=["xnnpack"])
    pytest.skip("no camera for " + board.vars["key"])

@pytest.fixture
def leaky(board):
    yield board.vars["key"]
    raise OSError(board.vars["key"])

def test_teardown(leaky): pass

def test_leak(board):
    leaky = board.vars["key"]
    print(leaky), print(leaky, file=sys.stderr), logging.error(leaky)
    assert not leaky
"""
    project.write("test_early.py", HEAD + tests)
    project.write("test_skipped.py", HEAD + "pytest.importorskip('no_such_module')\ndef test_a(board): pass")
    done = project.pytest("-rA", env={"LAB_TOKEN": SECRET})
    assert blockers(project) == [
        ("fail", "test_xfail-host-test"),
        ("fail", "test_teardown-host-test"),
        ("fail", "test_leak-host-test"),
        ("inconclusive", "test_skip-host-test"),
        ("incomplete", "test_skipped.py"),
    ]
    written = [path for path in (*project.folder.glob("reports/**/*"), project.folder / "junit.xml") if path.is_file()]
    assert b"***\n" in [path.read_bytes() for path in written]
    assert [path for path in written if SECRET.encode() in path.read_bytes()] == []
    assert SECRET not in done.output
