"""The errors that users see. Their text is the whole message: it names the place and the fix."""

from collections.abc import Iterator
from contextlib import contextmanager


class HilError(Exception):
    """Shown without a traceback."""


class UsageError(HilError):
    """A file, option or argument is wrong. Retrying cannot help."""


class NotHere(UsageError):
    """This machine lacks a file or an environment variable that another one may have."""


class LabFault(HilError):
    """A board could not give evidence. The model is not to blame, and another board may do."""

    def __init__(self, problem: str, board: str = "") -> None:
        super().__init__(problem)
        self.problem, self.board = problem, board  # The code that finds a problem often does not know the board's name.

    def __str__(self) -> str:
        return f"board '{self.board}': {self.problem}" if self.board else self.problem


@contextmanager
def file_errors(path: object, action: str = "read", remedy: str = "Check the path.") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"{path}: cannot be {action} ({error.strerror}). {remedy}") from None
