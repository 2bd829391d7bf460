"""Reads the user's own ~/.ssh/config."""

import glob
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hil.errors import UsageError

_MAX_DEPTH = 8
_INCLUDE = re.compile(r"\s*include[\s=]+(.*)", re.IGNORECASE)
_BLOCK = re.compile(r"\s*(host|match)[\s=]", re.IGNORECASE)


def options_for(host: str, port: int | None, user: str | None) -> Mapping[str, Any]:
    path = Path.home() / ".ssh" / "config"
    if not path.is_file():
        return {}
    import paramiko  # slow to import, and many hosts have no such file

    try:
        # The first value wins, so that %p and %r stand for what the inventory says.
        given = [f"{key} {value}" for key, value in (("Port", port), ("User", user)) if value]
        options = paramiko.SSHConfig.from_text("\n".join([*given, *_lines(path, path.parent, 0)])).lookup(host)
        int(options.get("port", 22))
    except (paramiko.SSHException, OSError, ValueError) as error:
        raise UsageError(f"{path}: cannot be used ({error}). Correct it.") from None
    return options


def _lines(path: Path, folder: Path, depth: int) -> list[str]:
    """With each `Include` spelt out, which paramiko would pass over."""
    if depth > _MAX_DEPTH:
        raise ValueError("files include each other")
    lines, block = [], "Host *"
    for line in path.read_text(encoding="utf-8-sig", errors="replace").splitlines():
        block = line if _BLOCK.match(line) else block
        if include := _INCLUDE.match(line):
            patterns = [str(folder / Path(word).expanduser()) for word in shlex.split(include[1], comments=True)]
            for name in (name for pattern in patterns for name in sorted(glob.glob(pattern))):
                lines += [*_lines(Path(name), folder, depth + 1), block]
        else:
            lines.append(line)
    return lines
