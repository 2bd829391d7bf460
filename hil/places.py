"""Where the harness keeps things on the host."""

import os
from pathlib import Path


def cache_dir() -> Path:
    """Safe to delete."""
    return _folder("HIL_CACHE_DIR", "XDG_CACHE_HOME", ".cache")


def state_dir() -> Path:
    """This user's own state, such as host keys."""
    return _folder("HIL_STATE_DIR", "XDG_STATE_HOME", ".local/state")


def _folder(override: str, xdg: str, under_home: str) -> Path:
    return Path(os.environ.get(override) or Path(os.environ.get(xdg) or Path.home() / under_home) / "tflite-hil")
