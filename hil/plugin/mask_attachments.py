"""Masks secrets in the Allure attachments and JUnit suite properties that tests add, which bypass test reports."""

from functools import partial
from pathlib import Path

import allure_commons
import pytest

from hil.atomic import write_atomically
from hil.config.secrets import redact


class AttachmentMasking:
    def __init__(self, config: pytest.Config, own_folder: Path) -> None:
        given = config.getoption("allure_report_dir", None)
        self._folder = config.invocation_params.dir / given if given else own_folder
        allure_commons.plugin_manager.register(self)
        config.add_cleanup(partial(allure_commons.plugin_manager.unregister, self))

    @allure_commons.hookimpl(trylast=True)  # type: ignore[untyped-decorator]
    def report_attached_data(self, file_name: str) -> None:
        """A hook cannot change its arguments, so the file is masked once Allure has written it."""
        file = self._folder / file_name
        if file.is_file() and b"\0" not in (data := file.read_bytes()):  # skip binary files, such as pictures
            text = data.decode(errors="surrogateescape")
            if (masked := redact(text)) != text:
                write_atomically(file, masked.encode(errors="surrogateescape"))

    report_attached_file = report_attached_data

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """Mask what `record_testsuite_property` was given.

        pytest's JUnit writer holds those values. It has no public name, so it is found by its attribute.
        """
        for plugin in session.config.pluginmanager.get_plugins():
            if isinstance(properties := getattr(plugin, "global_properties", None), list):
                properties[:] = [(name, redact(value)) for name, value in properties]
