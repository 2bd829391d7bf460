"""The manual's YAML loads, its commands parse, and its links lead somewhere."""

import re
import shlex
from pathlib import Path
from textwrap import dedent

import pytest
import typer
from _pytest.config import get_config

from hil import plugin
from hil.check_sources import check_sources
from hil.checks.registry import CHECKS
from hil.cli import _app
from hil.lab.inventory import load_inventory
from hil.lab.inventory.profiles import built_in
from hil.suite import load_suite

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *ROOT.glob("fixtures/README.md")]
PAGES += [*ROOT.glob("examples/*/README.md"), ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def blocks(language):
    return [
        pytest.param(dedent(match[2]), id=f"{page.name}:{match.string.count(chr(10), 0, match.start()) + 1}")
        for page in PAGES
        for match in FENCE.finditer(page.read_text())
        # The CI recipes are other services' YAML, and have a test of their own.
        if match[1] == language and (page.name, language) != ("ci.md", "yaml")
    ]


def as_whole_file(text):
    """Pages often show only the part of a file that they are about."""
    first = re.search(r"^(\w+):", text, re.MULTILINE)[1]
    indented = "".join(f"    {line}\n" for line in text.splitlines())
    if first in ("version", "boards", "profiles", "cases", "defaults"):
        return text
    if first in ("ssh", "adb", "labgrid", "serial", "power", "soc"):
        needs = {"soc": "soc", "local": "ssh|adb|labgrid|local"}
        added = [
            f"    {key}: {'host' if key == 'soc' else 'true'}\n"
            for key, given in needs.items()
            if not re.search(rf"^({given}):", text, re.MULTILINE)
        ]
        return "boards:\n  shown:\n" + "".join(added) + indented
    return "defaults: {model: m.tflite, targets: {host: }}\ncases:\n  shown:\n" + indented


@pytest.mark.parametrize("text", blocks("yaml"))
def test_yaml_loads(text, project, monkeypatch):
    for name in re.findall(r"\$\{(\w+)\}", text):
        monkeypatch.setenv(name, "from-the-environment")
    file = project.write("shown.yaml", as_whole_file(text))
    is_suite = re.search("^cases:", file.read_text(), re.MULTILINE)
    assert load_suite(file).targets if is_suite else load_inventory(file).boards


def parses(line):
    words = shlex.shlex(line, posix=True, punctuation_chars="|&;<>")
    words.whitespace_split = True
    program, *arguments = [*words, "|"]
    arguments = arguments[: next(index for index, word in enumerate(arguments) if word[0] in "|&;<>")]
    if program == "hil":
        command = typer.main.get_command(_app(arguments)).commands[arguments.pop(0)]
        if arguments and arguments[0] in getattr(command, "commands", {}):
            command = command.commands[arguments.pop(0)]
        return command.make_context("hil", arguments)
    config = get_config()
    for name in ("hil.plugin", "xdist.plugin", "allure_pytest.plugin"):
        config.pluginmanager.import_plugin(name)
    return config._parser.parse(arguments)


@pytest.mark.parametrize("text", blocks("sh"))
def test_commands_parse(text):
    for line in re.split(r"\n| && ", text.replace("\\\n", " ")):
        line = re.sub(r"^(\w+=\S+ )*(\.venv/bin/)?", "", line.strip())
        if line.startswith("scripts/"):
            assert (ROOT / line.split()[0]).is_file()
        elif line.startswith(("hil ", "pytest")):
            assert parses(line)


@pytest.mark.parametrize("text", blocks("python"))
def test_python_compiles_and_imports_what_exists(text):
    assert compile(text, "shown", "exec")
    exec("\n".join(re.findall(r"^from hil\b.*", text, re.MULTILINE)), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", FENCE.sub("", page.read_text())):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_pages_that_the_code_names_exist():
    sources = (file.read_text() for pattern in ("hil/**/*.py", "hil/**/*.yaml") for file in ROOT.glob(pattern))
    named = {name for text in sources for name in re.findall(r"docs/[\w-]+\.md", text)}
    assert {name for name in named if not (ROOT / name).exists()} == set()


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_the_plugin_registers_a_marker_for_each_check_and_soc():
    assert ({source.name for source in check_sources()}, set(plugin._SOCS)) == (set(CHECKS), set(built_in()))
