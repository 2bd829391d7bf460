"""Tells suites from other YAML. The plugin asks before it knows that it is wanted, so this imports nothing heavy."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from hil.encoding import decode_text

_HEAD_BYTES = 256 * 1024
_SKIPPED_FOLDERS = re.compile(r"\..*|build|dist|node_modules|venv|__pycache__|.*\.egg")


def has_suite_name(path: Path) -> bool:
    return path.name.startswith("test_") and path.suffix in (".yaml", ".yml")


def looks_like_suite(path: Path) -> bool:
    """Other tools have `test_*.yaml` files too. Asks for little, so that a suite with a typo still gets its error."""
    text = _head(path)
    return "tflite" in text or "delegates" in text or ("cases" in text and ("targets" in text or "model" in text))


def looks_like_inventory(folder: Path) -> bool:
    """Other tools have a `boards` folder too."""
    texts = (_head(file) for pattern in ("*.yaml", "*.yml") for file in folder.glob(pattern))
    return any(re.search(r"\bboards\W?\s*:", text) and "soc" in text for text in texts)


def find_suites(paths: Iterable[Path]) -> list[Path]:
    return sorted({found for path in paths for found in suites_under(path)})


def suites_under(path: Path) -> Iterator[Path]:
    if path.is_file() and path.suffix in (".yaml", ".yml") and looks_like_suite(path):
        yield path
    for folder, subfolders, names in os.walk(path):
        subfolders[:] = (
            [] if "pyvenv.cfg" in names else [name for name in subfolders if not _SKIPPED_FOLDERS.fullmatch(name)]
        )
        files = (Path(folder, name) for name in names if name.startswith("test_"))
        yield from (file for file in files if has_suite_name(file) and looks_like_suite(file))


def _head(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return decode_text(file.read(_HEAD_BYTES)).lower()
    except OSError:
        return ""
