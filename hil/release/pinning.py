"""Writes pins into the suites that they belong to."""

import os
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from difflib import unified_diff
from json import detect_encoding
from pathlib import Path
from typing import Any

from hil.atomic import replacing
from hil.config.editing import NotEditable, with_values
from hil.encoding import decode_verbatim
from hil.errors import UsageError, file_errors
from hil.release.pins import Pin
from hil.text import yaml_flow


@dataclass(frozen=True)
class Edit:
    file: Path
    encoding: str
    before: str
    after: str

    def diff(self) -> list[str]:
        name = os.path.relpath(self.file)
        return list(unified_diff(self.before.splitlines(), self.after.splitlines(), name, name, lineterm=""))


def edits_for(pins: Sequence[Pin], root: Path) -> list[Edit]:
    """A pin that has no safe place in its suite gets a refusal, with the keys to add by hand."""
    edits = []
    for suite in dict.fromkeys(pin.subject.suite for pin in pins if pin.expect):
        before, encoding = _read(root / suite)
        text = before
        for pin in (pin for pin in pins if pin.expect and pin.subject.suite == suite):
            values: dict[str, Any] = {"expect": pin.expect}
            for key in reversed(pin.at):
                values = {key: values}
            try:
                text = with_values(text, values, pin.comments)
            except NotEditable as error:
                pin.refusal = f"{error}. Add this to its `expect` by hand: {yaml_flow(pin.expect)}"
        if text != before:
            edits.append(Edit(root / suite, encoding, before, text))
    return edits


def write(edits: Sequence[Edit]) -> None:
    """No suite is replaced until all are written in full."""
    with ExitStack() as stack:
        for edit in edits:
            file = edit.file.resolve()  # A link stays a link.
            if not (os.access(file, os.W_OK) and file.stat().st_mode & 0o222):  # Root may write any file.
                raise UsageError(f"{edit.file} is read-only, so nothing was pinned. --dry-run shows the change.")
            partial = stack.enter_context(replacing(file))
            partial.write_bytes(edit.after.encode(edit.encoding))
            shutil.copymode(file, partial)


def _read(file: Path) -> tuple[str, str]:
    """The text with its own line ends, and the encoding to write it in. Windows-1252 is written back as UTF-8."""
    with file_errors(file):
        data = file.read_bytes()
    return decode_verbatim(data), detect_encoding(data)
