"""Tells whether a pytest run uses hil at all, and imports nothing heavy to do so."""

from pathlib import Path

import pytest

from hil.suite_files import looks_like_inventory, suites_under

NEED_FIXTURE = "_hil_board_need"


def default_inventory(config: pytest.Config) -> Path | None:
    folders = (config.invocation_params.dir / "boards", config.rootpath / "boards")
    return next((folder for folder in folders if folder.is_dir()), None)


def has_inventory(config: pytest.Config) -> bool:
    # `config.option` is still empty when the first conftest.py is loaded.
    options = (config.option, config.known_args_namespace)
    if any(getattr(each, name, None) for each in options for name in ("hil_boards", "hil_board", "hil_tag")):
        return True
    folder = default_inventory(config)
    return folder is not None and looks_like_inventory(folder)


def has_host_tests(file: Path) -> bool:
    try:
        return b"mark.host" in file.read_bytes()
    except OSError:
        return False


def uses_hil(config: pytest.Config) -> bool:
    paths = (config.invocation_params.dir / argument.partition("::")[0] for argument in config.args)
    return has_inventory(config) or any(next(suites_under(path), None) for path in paths)
