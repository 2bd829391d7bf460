"""A created delegate."""

import weakref
from collections.abc import Callable, Mapping
from ctypes import CDLL, Structure, c_char_p

from hil.runtime.errors import InvalidArgumentError

Options = Mapping[str, str]
_BOOLEANS = {"true": 1, "false": 0}


class NativeDelegate:
    """Destroyed by `close`, or once nothing refers to it. An interpreter that it was applied to does."""

    def __init__(self, pointer: int, library: CDLL, destroy: Callable[[int], object], borrowed: object = None) -> None:
        """`borrowed` is memory that the delegate may go on reading, such as its options."""
        self.pointer = pointer
        self.library = library
        self._finalizer = weakref.finalize(self, _destroy, destroy, pointer, borrowed)
        self._finalizer.atexit = False

    def close(self) -> None:
        self.pointer = 0
        self._finalizer()


def _destroy(destroy: Callable[[int], object], pointer: int, _borrowed: object) -> None:
    destroy(pointer)


def number(key: str, value: str) -> int:
    try:
        return _BOOLEANS[value] if value in _BOOLEANS else int(value)
    except ValueError:
        raise InvalidArgumentError(f"The option {key} must be a whole number, true or false, not {value!r}.") from None


def fill(struct: Structure, options: Options) -> None:
    """Set the fields that the options name."""
    types = {field[0]: field[1] for field in struct._fields_ if not field[0].startswith("_")}
    for key, value in options.items():
        if key not in types:
            raise InvalidArgumentError(f"Unknown delegate option {key!r}. Choose from: {', '.join(types)}.")
        setattr(struct, key, value.encode() if types[key] is c_char_p else number(key, value))
