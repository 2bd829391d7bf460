"""Writes the limits of `hil pin` into the users' suite files."""

import os
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from difflib import unified_diff
from pathlib import Path
from typing import Any

from hil.atomic import replacing
from hil.config.editing import NotEditable, with_values
from hil.encoding import decode_verbatim, encode_like
from hil.errors import UsageError, file_errors
from hil.release.merge import Release
from hil.release.pins import TargetPin, pins_of
from hil.text import yaml_flow


@dataclass(frozen=True)
class SuiteEdit:
    file: Path
    saved: bytes  # The file as it is on disk.
    before: str
    after: str

    def diff(self) -> list[str]:
        name = os.path.relpath(self.file)
        return list(unified_diff(self.before.splitlines(), self.after.splitlines(), name, name, lineterm=""))


@dataclass(frozen=True)
class PinOutcome:
    pins: list[TargetPin]
    edits: list[SuiteEdit]
    is_dry_run: bool

    @property
    def pinned(self) -> list[TargetPin]:
        return [pin for pin in self.pins if pin.expect and not pin.refusal]

    @property
    def left_out(self) -> list[TargetPin]:
        return [pin for pin in self.pins if pin.refusal]

    @property
    def written(self) -> list[Path]:
        return [] if self.is_dry_run else [edit.file for edit in self.edits]


def pin_suites(release: Release, headroom_percent: float, *, dry_run: bool) -> PinOutcome:
    pins = list(pins_of(release, headroom_percent))
    edits = _edits_for(pins, release.root)
    if not dry_run:
        write(edits)
    return PinOutcome(pins, edits, dry_run)


def _edits_for(pins: Sequence[TargetPin], root: Path) -> list[SuiteEdit]:
    """Return each suite's new text. A pin that cannot be inserted safely gets a refusal with the keys to add."""
    edits = []
    for suite in dict.fromkeys(pin.subject.suite for pin in pins if pin.expect):
        with file_errors(root / suite):
            saved = (root / suite).read_bytes()
        text = before = decode_verbatim(saved).rstrip("\x1a")
        for pin in (pin for pin in pins if pin.expect and pin.subject.suite == suite):
            values: dict[str, Any] = {"expect": pin.expect}
            for key in reversed(pin.at):
                values = {key: values}
            try:
                text = with_values(text, values, pin.comments)
            except NotEditable as error:
                pin.refusal = f"{error}. Add this to its `expect` by hand: {yaml_flow(pin.expect)}"
        if text != before:
            edits.append(SuiteEdit(root / suite, saved, before, text))
    return edits


def write(edits: Sequence[SuiteEdit]) -> None:
    """No suite is replaced until all are written in full."""
    with ExitStack() as stack:
        for edit in edits:
            file = edit.file.resolve()  # A link stays a link.
            if not (os.access(file, os.W_OK) and file.stat().st_mode & 0o222):  # Root may write any file.
                raise UsageError(f"{edit.file} is read-only, so nothing was pinned. --dry-run shows the change.")
            partial = stack.enter_context(replacing(file))
            partial.write_bytes(encode_like(edit.saved, edit.after))
            shutil.copymode(file, partial)
