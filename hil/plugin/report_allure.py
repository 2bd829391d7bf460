"""Turns allure-pytest on for a run, and adds each item's entries to the result that it makes."""

import json
from pathlib import Path

import allure_commons
import pytest
from allure_commons.model2 import TestResult
from allure_pytest.listener import AllureListener

from hil.config.secrets import redact
from hil.report.allure_results import CATEGORIES, ENVIRONMENT, Describer, FileLogger, environment, properties
from hil.report.entry import Entry
from hil.report.stored import write_atomically


class AllureBridge:
    def __init__(self, config: pytest.Config, own_folder: Path, run_id: str, label: str) -> None:
        self._describer = Describer(run_id, allure_commons.plugin_manager.hook.report_attached_data)
        self._entries: list[Entry] = []
        self._boards: set[str] = set()
        self._folder: Path | None = None
        if not hasattr(config.option, "allure_report_dir"):  # -p no:allure_pytest
            return
        given = config.option.allure_report_dir
        self._folder = config.invocation_params.dir / given if given else own_folder
        plugins: list[object] = [self]
        if not given:
            listener = AllureListener(config)
            config.pluginmanager.register(listener, "allure_listener")
            plugins += [listener, FileLogger(own_folder)]
        for plugin in plugins:
            allure_commons.plugin_manager.register(plugin)
            config.add_cleanup(lambda plugin=plugin: allure_commons.plugin_manager.unregister(plugin))  # type: ignore[misc]
        if not (self._folder / "categories.json").exists():
            write_atomically(self._folder / "categories.json", json.dumps(CATEGORIES).encode())
        self._note({"label": label})

    def add(self, entries: list[Entry]) -> None:
        self._entries = entries
        if entries[0].board not in self._boards:
            self._boards.add(entries[0].board)
            self._note(environment(entries[0]))

    @allure_commons.hookimpl(tryfirst=True)  # type: ignore[untyped-decorator]
    def report_result(self, result: TestResult) -> None:
        """Runs before the result is written."""
        if details := result.statusDetails:
            details.message, details.trace = redact(details.message or ""), redact(details.trace or "")
        entries, self._entries = self._entries, []
        if entries:
            self._describer.describe(result, entries)

    def _note(self, facts: dict[str, str]) -> None:
        # Appended, since every worker writes here and the file may be the user's own.
        if self._folder:
            with (self._folder / ENVIRONMENT).open("a") as file:
                file.write(properties(facts.items()))
