import pytest

from hil.plugin.selection import wanted_markers
from tests.support.project import on_host, on_neutron

HOST = {"soc": "host", "local": True}


def evk(name, **keys):
    return {"soc": "imx95", "ssh": f"root@{name}.example", **keys}


def collected(project, *arguments):
    run = project.pytest("--collect-only", "-q", *arguments)
    assert run.status == 0, run
    return [line.partition("::")[2] for line in run.output.splitlines() if "::" in line]


@pytest.mark.parametrize(
    ("expression", "names"),
    [
        ("imx95", {"imx95"}),
        ("(imx95 or rb-5) and parity", {"imx95", "rb-5", "parity"}),
        ("not (imx95 or not host)", {"host"}),
        ("", set()),
        ("imx95 and", set()),
    ],
)
def test_what_a_marker_expression_asks_for(expression, names):
    assert set(wanted_markers(expression)) == names


def test_plain_pytest_leaves_out_targets_without_a_board_and_says_so(project):
    project.suite(a=on_host(), b=on_neutron())
    run = project.pytest()
    assert (run.status, set(run.outcomes.values()), len(run.outcomes)) == (0, {"passed"}, 3), run
    assert "left out 3 tests with no board to run on: imx95 (3)" in run.output


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["-m", "imx95"], "Add one under 'boards'"),
        (["-m", "imx95", "-n", "1"], "there is no imx95 board"),
        (["-m", "imx8mp or host"], "there is no imx8mp board"),
        (["-k", "imx95"], "there is no imx95 board"),
        (["-m", "IMX95"], "Write imx95 for IMX95"),
        (["--hil-board", "hots"], "Did you mean 'host'?"),
        (["--hil-tag", "evk"], "no board is tagged 'evk'"),
        (["--hil-boards", "nowhere.yaml"], "nowhere.yaml: cannot be read"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_asking_for_what_the_lab_lacks_is_an_error(project, arguments, words):
    project.boards(host=HOST)
    project.suite(a=on_host(), b=on_neutron())
    run = project.pytest(*arguments)
    assert (run.status, run.outcomes) == (4, {}), run
    assert run.output.count(words) == 1
    assert "Traceback" not in run.output


def test_boards_are_chosen_by_tag_and_name_and_each_can_run_every_case(project):
    project.boards(a=evk("a", tags=["evk", "new"]), b=evk("b", tags=["evk"]), c=evk("c"), host=HOST)
    project.suite(net=on_neutron())
    each = ("--hil-each-board", "-m", "parity")
    assert collected(project, *each, "--hil-tag", "evk") == ["net-imx95-parity@a", "net-imx95-parity@b"]
    assert collected(project, *each, "--hil-board", "c") == ["net-imx95-parity@c"]


def test_a_profile_answers_to_the_soc_that_it_extends(project):
    project.write("boards/profiles.yaml", {"version": 1, "profiles": {"verdin": {"extends": "imx95"}}})
    project.boards(a=evk("a", soc="verdin"))
    project.suite(any=on_neutron(), own=on_neutron(targets={"verdin": None}))
    strict = ("--strict-markers", "-k", "parity")
    assert collected(project, *strict, "-m", "imx95") == ["any-imx95-parity", "own-verdin-parity"]
    assert collected(project, *strict, "-m", "verdin") == ["own-verdin-parity"]


def test_an_inventory_outside_the_project_does_not_move_pytests_root(project):
    inventory = project.write("../elsewhere/lab.yaml", {"boards": {"a": evk("a")}})
    project.write("pytest.ini", "[pytest]\ntestpaths = suites")
    project.write("suites/test_net.yaml", {"cases": {"net": on_neutron()}})
    project.write("other/test_other.py", "def test_other(): pass")
    run = project.pytest("--collect-only", "-qq", "--hil-boards", inventory)
    assert run.output.split() == ["suites/test_net.yaml:", "3"]


def test_a_green_run_names_a_quarantined_sibling(project):
    project.boards(**{name: {**HOST, "workdir": project.folder / name} for name in ("a", "b")})
    project.suite(net=on_host())
    assert project.hil("boards", "quarantine", "a", "--reason", "loose cable").returncode == 0
    run = project.pytest()
    assert run.status == 0, run
    assert "hil: board 'a': loose cable. It is quarantined" in run.output


def test_an_invalid_suite_gives_one_message(project):
    project.suite(net=on_host(targets={"imx59": None}))
    run = project.pytest()
    assert run.status == 2
    assert "cases.net.targets.imx59: no profile is named 'imx59'. Did you mean 'imx95'?" in run.output
    assert ".py:" not in run.output


def test_being_installed_changes_nothing_and_imports_nothing_heavy(project):
    project.write("test_data.yaml", "version: 1\ncases: [1, 2]")
    project.write("boards/nrf52.yaml", "identifier: nrf52")
    project.write(
        "test_other.py",
        """
import sys, pytest

@pytest.fixture
def board():
    return "mine"

@pytest.mark.imx95
def test_other(board):
    assert board == "mine"
    assert not {"numpy", "pydantic", "paramiko", "ruamel", "hil.lab", "hil.config"} & set(sys.modules)
""",
    )
    run = project.pytest("-m", "imx95", "-p", "no:cacheprovider")
    assert (run.status, run.outcomes) == (0, {"test_other": "passed"}), run
    assert not (project.folder / "reports").exists()
    assert "LoadScheduling" in project.pytest("-n", "1", "-v").output
