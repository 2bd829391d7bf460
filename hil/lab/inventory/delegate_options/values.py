"""What an option's value may be. Each check returns the spelling that the delegate understands."""

import re
from collections.abc import Callable

ValueCheck = Callable[[str], str]  # raises ValueError with what was expected

_TRUE, _FALSE = ("true", "yes", "on", "1"), ("false", "no", "off", "0")


def text(value: str) -> str:
    if not value:
        raise ValueError("some text")
    return value


def boolean(value: str) -> str:
    if value.lower() not in (*_TRUE, *_FALSE):
        raise ValueError("true or false")
    return "true" if value.lower() in _TRUE else "false"


def whole(low: int, high: int = 2**31 - 1) -> ValueCheck:
    def check(value: str) -> str:
        if not re.fullmatch(r"-?[0-9]{1,10}", value) or not low <= int(value) <= high:
            raise ValueError(f"a whole number from {low} " + ("up" if high == 2**31 - 1 else f"to {high}"))
        return str(int(value))

    return check


def one_of(*words: str) -> ValueCheck:
    def check(value: str) -> str:
        if value.lower() not in words:
            raise ValueError(f"one of {', '.join(words)}")
        return value.lower()

    return check


def numbered(*names: str) -> ValueCheck:
    """An enumeration that the delegate takes only as a digit. Its names are accepted too."""
    numbers = {name: str(number) for number, name in enumerate(names)}

    def check(value: str) -> str:
        number = numbers.get(value.lower(), value)
        if number not in numbers.values():
            raise ValueError(f"one of {', '.join(f'{name} ({number})' for name, number in numbers.items())}")
        return number

    return check
