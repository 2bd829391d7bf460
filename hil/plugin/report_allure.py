"""Turns allure-pytest on for a run, and adds each item's entries to that item's Allure result."""

import json
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

import allure_commons
import pytest
from allure_commons.model2 import ExecutableItem, TestResult, TestResultContainer
from allure_pytest.listener import AllureListener

from hil.atomic import write_atomically
from hil.config.secrets import redact
from hil.release.entry import Header
from hil.release.pictures import pictures
from hil.report.allure_results import CATEGORIES, ENVIRONMENT, AllureDescriber, FileLogger, environment, properties
from hil.runner.result import Entry

Guard = Callable[[], AbstractContextManager[None]]


class _WriteGuard:
    """Catches errors while Allure writes. It writes inside pytest's hooks, where a full disk would crash pytest."""

    def __init__(self, guard: Guard) -> None:
        self._guard = guard

    @allure_commons.hookimpl(wrapper=True)  # type: ignore[untyped-decorator]
    def report_result(self) -> Generator[None, object, None]:
        with self._guard():
            yield

    report_container = report_attached_data = report_attached_file = report_result


class AllureBridge:
    def __init__(self, config: pytest.Config, own_folder: Path, run: Header, guard: Guard) -> None:
        given = config.getoption("allure_report_dir", None)
        self._folder = config.invocation_params.dir / given if given else own_folder
        self._describer = AllureDescriber(run.id, self._folder, lambda entry: pictures(entry.result))
        self._entries: list[Entry] = []
        self._boards: set[str] = set()
        if not (self._folder / "categories.json").exists():
            write_atomically(self._folder / "categories.json", json.dumps(CATEGORIES).encode())
        self._add_to_environment({"label": run.label})
        plugins: list[object] = [self, _WriteGuard(guard)]
        if not given and config.pluginmanager.has_plugin("allure_pytest"):
            listener = AllureListener(config)
            config.pluginmanager.register(listener, "allure_listener")
            plugins += [listener, FileLogger(own_folder)]
        for plugin in plugins:
            allure_commons.plugin_manager.register(plugin)
            config.add_cleanup(partial(allure_commons.plugin_manager.unregister, plugin))

    def add(self, entries: list[Entry]) -> None:
        self._entries = entries
        first = entries[0]
        if first.board not in self._boards:
            self._boards.add(first.board)
            self._add_to_environment({f"{first.board} {name}": value for name, value in environment(first).items()})

    @allure_commons.hookimpl(tryfirst=True)  # type: ignore[untyped-decorator]
    def report_result(self, result: TestResult) -> None:
        """Mask the result and add hil's entries to it, before Allure writes it."""
        _mask(result)
        for label in result.labels:  # the labels include the test's markers, with their reasons
            label.value = label.value and redact(str(label.value))
        entries, self._entries = self._entries, []
        if entries:
            self._describer.describe(result, entries)

    @allure_commons.hookimpl(tryfirst=True)  # type: ignore[untyped-decorator]
    def report_container(self, container: TestResultContainer) -> None:
        for fixture in (*container.befores, *container.afters):
            _mask(fixture)

    def _add_to_environment(self, facts: dict[str, str]) -> None:
        # Append, because every worker writes to this file and the user may have put lines in it too.
        with (self._folder / ENVIRONMENT).open("a") as file:
            file.write(properties(facts.items()))


def _mask(part: ExecutableItem) -> None:
    """Mask the text that allure-pytest gathered from a test, a step or a fixture."""
    part.name = part.name and redact(part.name)
    if details := part.statusDetails:
        details.message, details.trace = redact(details.message or ""), redact(details.trace or "")
    for parameter in part.parameters:
        parameter.value = parameter.value and redact(str(parameter.value))
    for step in part.steps:
        _mask(step)
