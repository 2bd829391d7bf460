"""The part of this package that travels to boards."""

from functools import cache
from pathlib import Path

import hil
from hil.agent.bootstrap import bundle_digest

_TRAVELS = ("__init__.py", "errors.py", "protocol/**/*.py", "model/**/*.py", "runtime/**/*.py", "agent/**/*.py")


@cache
def sources() -> dict[str, str]:
    package = Path(hil.__file__).parent
    paths = sorted(path for pattern in _TRAVELS for path in package.glob(pattern))
    return {path.relative_to(package.parent).as_posix(): path.read_text(encoding="utf-8") for path in paths}


@cache
def digest() -> str:
    return bundle_digest(sources())
