"""The folder in which all users of this machine meet, for leases and quarantine."""

import getpass
import json
import os
import socket
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from hil.errors import UsageError

_DEFAULT = Path("/var/tmp/tflite-hil")
_FORMAT = "v1"


def shared_dir(name: str) -> Path:
    root = Path(os.environ.get("HIL_STATE_DIR") or _DEFAULT).absolute()
    folder = root / f"{name}.{_FORMAT}"
    if not folder.is_dir():
        try:
            if root == _DEFAULT:
                _make_for_everyone(root)
            root.mkdir(parents=True, exist_ok=True)
            _make_for_everyone(folder)
        except OSError as error:
            raise unusable(folder, error) from None
    return folder


def unusable(folder: Path, error: OSError) -> UsageError:
    return UsageError(f"{folder}: cannot keep the lab's state here ({error.strerror}). Set HIL_STATE_DIR to a folder.")


def open_for_everyone(path: Path) -> int:
    """It follows no symbolic link, since any user may have put one there."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    with suppress(PermissionError):  # another user's file, who has done this already
        os.fchmod(descriptor, 0o666)
    return descriptor


def write_json(path: Path, data: object) -> None:
    new = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}")
    try:
        with open(open_for_everyone(new), "w", encoding="utf-8") as file:
            json.dump(data, file)
        new.replace(path)
    except OSError as error:
        raise unusable(path.parent, error) from None


def read_json(path: Path) -> Any:
    """None when the file is missing or half written."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None


@cache
def whoami() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        user = str(os.getuid())
    return f"{user}@{socket.gethostname()}"


def _make_for_everyone(folder: Path) -> None:
    with suppress(FileExistsError):
        folder.mkdir()
        folder.chmod(0o777)  # not sticky: anybody may clear away what a dead process left
